"""The files of a run, which the commands and the partitioned runs share."""

"""Files and frames in; results and models out."""

"""Saving and loading fitted models, and reading new data as theirs was read."""

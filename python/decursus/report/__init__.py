"""Plots, and the reports that hold them."""

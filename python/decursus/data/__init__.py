"""Cohorts in memory: events and periods."""

"""Data quality checks from a job file."""

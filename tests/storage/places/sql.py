"""Places on SQL databases."""

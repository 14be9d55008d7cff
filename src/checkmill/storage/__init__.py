"""Results storage."""

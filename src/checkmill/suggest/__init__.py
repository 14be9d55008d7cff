"""Profile a source with the ordinary metrics, and write a job for it."""

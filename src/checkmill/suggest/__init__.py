"""Profile a source with the ordinary metrics, and write a job or a rules file for it."""

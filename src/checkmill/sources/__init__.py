"""What a job reads: source and schema entries, and what can be learnt of a file without an engine."""

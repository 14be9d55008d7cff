"""Find the segments of a source that explain a failed check."""

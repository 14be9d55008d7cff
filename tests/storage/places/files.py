"""Places for the file store and Hive."""

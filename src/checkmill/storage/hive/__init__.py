"""What Hive adds to the file store: its DDL, its catalog and its partitions."""

"""Results as Parquet files. `docs/storage-files.md` describes the layout and the commit."""

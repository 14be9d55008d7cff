"""Check tumbling windows of streams: records are spooled as they come, and a closed window is a batch run."""

"""Rules files: read, validated, and lowered to an ordinary job."""

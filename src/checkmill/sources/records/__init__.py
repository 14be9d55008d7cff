"""JSON, Avro and XML records, in files and in messages."""

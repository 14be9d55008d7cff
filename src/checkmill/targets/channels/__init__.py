"""Channels. Each class holds its keys of the job file, and loads its libraries only when used."""

__version__ = "0.6.0"

CONFIG_API_VERSION = "2.0"
"""The version of the job file format, as stored with each run."""

"""Storage in a SQL database, through SQLAlchemy."""

"""The small languages inside job files. Each parser raises `ValueError` with a message for the user."""

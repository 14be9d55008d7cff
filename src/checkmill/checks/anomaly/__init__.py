"""The `anomaly` check. Only `check` is imported at start-up; the rest needs NumPy."""

"""Checks. Each class is both the job file's entry and the rule that judges it."""

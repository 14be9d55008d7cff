"""Metrics: their definitions by family, and the planner that turns them into queries."""

# Importing a family registers its metrics.
from checkmill.metrics import across_sources, cardinality, cell_counts, failing_rows, row_counts, statistics  # noqa: F401

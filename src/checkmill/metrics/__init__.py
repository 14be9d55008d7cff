"""Metrics: their definitions by family, and the planner that turns them into queries."""

# Importing a family registers its metrics.
from checkmill.metrics import (  # noqa: F401
    across_sources,
    cardinality,
    cell_counts,
    distribution,
    failing_rows,
    row_counts,
    statistics,
)

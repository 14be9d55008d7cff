"""The `drift` check: whether a column's distribution departs from its own history."""

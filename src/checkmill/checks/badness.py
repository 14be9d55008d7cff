"""How bad a failure is, as a number that doubles when it gets twice as bad."""

import math


def badness(value: float, lower: float | None, upper: float | None) -> float | None:
    """For a value that is not within its bounds. None if that cannot be measured.

    Distance is taken from what is expected, and not from the bound, or 102 would be twice as bad as 101 under a limit
    of 100. A fall towards 0 is measured as a ratio, since it could never double its distance.
    """
    if lower is not None and upper is not None:
        found = _beside_a_range(value, lower, upper)
    elif upper is not None:
        found = value / upper if upper > 0 else value - upper
    elif lower is not None:
        found = _below(value, lower)
    else:
        return None
    return found if found > 0 else None


def is_twice_as_bad(now: float | None, before: float | None) -> bool:
    """Two ratios that are exactly double may round apart."""
    return now is not None and before is not None and now > before and now >= 2 * before * (1 - 1e-9)


def _beside_a_range(value: float, lower: float, upper: float) -> float:
    middle = lower / 2 + upper / 2
    if not lower < middle:
        return abs(value - middle)
    if 0 <= value < lower:
        return (middle / value - 1) * lower / (middle - lower) if value else math.inf
    return abs(value - middle) / (middle - lower)


def _below(value: float, lower: float) -> float:
    if lower <= 0 or value < 0:
        return (lower - value) / (lower if lower > 0 else 1)
    if value == 0:
        return math.inf
    lacking = (1 - value) / (1 - lower or 1) if lower <= 1 else 0  # of a share, such as a completeness
    return lacking if lower == 1 else max(lower / value, lacking)

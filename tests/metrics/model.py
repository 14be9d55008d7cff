"""Every metric in plain Python, written from its description. Each gives a result and the rows in error."""

import math
import re
import statistics
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

NAN = math.nan


def text(cell):
    if not isinstance(cell, float):
        return None if cell is None else str(cell)
    if not math.isfinite(cell):
        return "NaN" if math.isnan(cell) else "Infinity" if cell > 0 else "-Infinity"
    if cell == 0 or 1e-3 <= abs(cell) < 1e7:
        return repr(cell)
    mantissa, exponent = f"{Decimal(repr(cell)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"


def number(cell):
    if isinstance(cell, str):
        try:
            cell = float(cell) if cell.isascii() and "_" not in cell else None
        except ValueError:
            return None
    return None if cell is None or math.isnan(cell) else cell


def day(cell):
    try:
        parsed = date.fromisoformat(text(cell) or "")
    except ValueError:
        return None
    return parsed if parsed.isoformat() == cell else None


def digits(cell):
    """In all, and after the point."""
    if number(cell) is None:
        return None
    whole, _, fraction = f"{Decimal(text(cell).strip()):f}".lstrip("+-").partition(".")
    fraction = fraction.rstrip("0")
    return len((whole + fraction).lstrip("0")), len(fraction)


def distance(a, b):
    previous = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        current = [i]
        for j, right in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (left != right)))
        previous = current
    return previous[-1]


def cells(read, condition, finish=lambda met, total: met):
    def model(rows, reversed):
        met = [[read(cell) is not None and bool(condition(read(cell))) for cell in row] for row in rows]
        in_error = [any(row) if reversed else not all(row) for row in met]
        return finish(sum(map(sum, met)), sum(map(len, met))), in_error

    return model


def whole_rows(read, condition):
    def model(rows, reversed):
        read_rows = [[read(cell) for cell in row] for row in rows]
        met = [None if None in row else condition(*row) for row in read_rows]
        return met.count(True), [each is None or each == reversed for each in met]

    return model


def statistic(read, compute, in_error=any, of_nothing=NAN):
    def model(rows, reversed):
        values = [read(cell) for row in rows for cell in row if read(cell) is not None]
        errors = [in_error(read(cell) is None for cell in row) for row in rows]
        return compute(values) if values else of_nothing, errors

    return model


def length(cell):
    return None if cell is None else len(text(cell))


def quantile(share):
    def compute(values):
        ordered, rank = sorted(values), share * (len(values) - 1)
        low, high = ordered[math.floor(rank)], ordered[math.ceil(rank)]
        return low + (high - low) * (rank % 1)

    return statistic(number, compute)


def comoment(divisor):
    def model(rows, reversed):
        pairs = [(number(a), number(b)) for a, b in rows]
        usable = [pair for pair in pairs if None not in pair]
        errors = [None in pair for pair in pairs]
        if not usable or not divisor(len(usable)):
            return NAN, errors
        mean_a, mean_b = (statistics.fmean(side) for side in zip(*usable, strict=True))
        return math.fsum((a - mean_a) * (b - mean_b) for a, b in usable) / divisor(len(usable)), errors

    return model


def tuples(rows):
    return [tuple("NaN" if cell != cell else cell for cell in row) for row in rows]


def distinct(rows, reversed):
    all_null = [all(cell is None for cell in row) for row in rows]
    return len({row for row, null in zip(tuples(rows), all_null, strict=True) if not null}), all_null


def duplicates(rows, reversed):
    keys = tuples(rows)
    errors = [key in keys[:index] and any(cell is not None for cell in key) for index, key in enumerate(keys)]
    return sum(errors), errors


def top_share(rows, reversed):
    counts = Counter(key for key in tuples(rows) if key != (None,))
    return max(counts.values()) / counts.total() if counts else NAN, [row[0] is None for row in rows]


def sequence(values):
    whole = {int(value) for value in values}
    return len(whole) / ((max(whole) - min(whole)) / 2 + 1)


def share(met, total):
    return met / total if total else NAN


def is_null(cell):
    return cell is None


def age(days):
    return (datetime(2026, 1, 31, 12) - datetime.combine(max(days), datetime.min.time())).total_seconds()


BOUNDS = {"lowerCompareValue": -1, "upperCompareValue": 2.5}
ISO = {"dateFormat": "yyyy-MM-dd"}

# name: (numbers of columns to try, params, model)
MODELS = {
    "rowCount": ([0], {}, lambda rows, reversed: (len(rows), [False] * len(rows))),
    "nullValues": ([1, 2], {}, cells(is_null, bool)),
    "emptyValues": ([1, 2], {}, cells(text, lambda t: t == "")),
    "emptiness": ([1, 2], {"includeEmptyStrings": True}, cells(lambda c: c in (None, ""), bool, share)),
    "completeness": ([1, 2], {}, cells(is_null, bool, lambda met, total: 1 - share(met, total))),
    "stringLength": ([1, 2], {"length": 3, "compareRule": "lte"}, cells(text, lambda t: len(t) <= 3)),
    "stringInDomain": ([1, 2], {"domain": ["жук", "2", "NaN"]}, cells(text, lambda t: t in ("жук", "2", "NaN"))),
    "stringOutDomain": ([1, 2], {"domain": ["", "2.0"]}, cells(text, lambda t: t not in ("", "2.0"))),
    "stringValues": ([1, 2], {"compareValue": "1.0E7"}, cells(text, lambda t: t == "1.0E7")),
    "regexMatch": ([1, 2], {"regex": r"\w+"}, cells(text, lambda t: re.fullmatch(r"\w+", t, re.ASCII))),
    "regexMismatch": (
        [1, 2],
        {"regex": "(?<!-)[0-9]", "fullMatch": False},
        cells(text, lambda t: not re.search("(?<!-)[0-9]", t)),
    ),
    "formattedDate": ([1, 2], ISO, cells(day, bool)),
    "formattedNumber": ([1, 2], {"precision": 3, "scale": 1}, cells(digits, lambda d: d[0] <= 3 and d[1] <= 1)),
    "castedNumber": ([1, 2], {}, cells(number, lambda n: True)),
    "numberInDomain": ([1, 2], {"domain": [0, 2.5]}, cells(number, lambda n: n in (0, 2.5))),
    "numberOutDomain": ([1, 2], {"domain": [0, 2.5]}, cells(number, lambda n: n not in (0, 2.5))),
    "numberValues": ([1, 2], {"compareValue": 2}, cells(number, lambda n: n == 2)),
    "numberLessThan": ([1, 2], {"compareValue": 2.5}, cells(number, lambda n: n < 2.5)),
    "numberGreaterThan": ([1, 2], {"compareValue": 2, "includeBound": True}, cells(number, lambda n: n >= 2)),
    "numberBetween": ([1, 2], BOUNDS, cells(number, lambda n: -1 < n < 2.5)),
    "numberNotBetween": ([1, 2], BOUNDS | {"includeBound": True}, cells(number, lambda n: n <= -1 or n >= 2.5)),
    "columnEq": ([2, 3], {}, whole_rows(text, lambda *texts: len(set(texts)) == 1)),
    "dayDistance": ([2], ISO | {"threshold": 2}, whole_rows(day, lambda a, b: abs((a - b).days) < 2)),
    "levenshteinDistance": ([2], {"threshold": 3}, whole_rows(text, lambda a, b: distance(a.lower(), b.lower()) < 3)),
    "minString": ([1, 2], {}, statistic(length, min, all)),
    "maxString": ([1, 2], {}, statistic(length, max, all)),
    "avgString": ([1, 2], {}, statistic(length, statistics.fmean, all)),
    "minNumber": ([1, 2], {}, statistic(number, min, all)),
    "maxNumber": ([1, 2], {}, statistic(number, max, all)),
    "sumNumber": ([1, 2], {}, statistic(number, math.fsum, of_nothing=0)),
    "avgNumber": ([1], {}, statistic(number, statistics.fmean)),
    "stdNumber": ([1], {}, statistic(number, statistics.pstdev)),
    "medianValue": ([1], {}, quantile(0.5)),
    "firstQuantile": ([1], {}, quantile(0.25)),
    "thirdQuantile": ([1], {}, quantile(0.75)),
    "getQuantile": ([1], {"target": 0.3}, quantile(0.3)),
    "getPercentile": ([1], {"target": 2}, statistic(number, lambda ns: sum(n <= 2 for n in ns) / len(ns))),
    "coMoment": ([2], {}, comoment(lambda n: 1)),
    "covariance": ([2], {}, comoment(lambda n: n)),
    "covarianceBessel": ([2], {}, comoment(lambda n: n - 1)),
    "distinctValues": ([1, 2], {}, distinct),
    "approximateDistinctValues": ([1], {}, distinct),
    "duplicateValues": ([1, 2], {}, duplicates),
    "sequenceCompleteness": ([1], {"increment": 2}, statistic(number, sequence)),
    "approximateSequenceCompleteness": ([1], {"increment": 2}, statistic(number, sequence)),
    "freshness": ([1], ISO, statistic(day, age)),
    "profile": ([1], {}, lambda rows, _: (len(rows) or math.nan, [False] * len(rows))),
    "topN": ([1], {"targetNumber": 1}, top_share),
}

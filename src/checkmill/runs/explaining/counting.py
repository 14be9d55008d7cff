"""Count rows by the values of columns, where the rows are. Only counts are fetched, and only so many."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
from sqlglot import exp

from checkmill.compute.cells import Cell, compare, missing
from checkmill.compute.executor import ROWS, Executor, as_columns, key_columns, numbered_columns
from checkmill.compute.long_texts import cut_to
from checkmill.compute.questions import DeclinedError
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.runs.explaining.contrasts import Numbers
from checkmill.runs.explaining.search import Cells, Value, Values
from checkmill.runs.readings import Reading
from checkmill.syntax.sql import Expr, call, column, grouped, limited, literal, named, over, select, sql

_MOST_FETCHED = 1000
"""Of the values of one column."""
_MOST_GROUPS, _MOST_PACKED = 10_000, 30
"""The rows and the columns of one answer from a database."""
_FIRST_ROWS, _FIRST_CHARACTERS = 1000, 200

_Counts = dict[str | None, Numbers]


@dataclass(frozen=True)
class Rows:
    """Some rows, and what is counted of them."""

    executor: Executor
    is_in_database: bool
    scan: Scan
    cells: Mapping[str, Cell]
    """By the name of the column."""
    counts: Mapping[int, Reading]
    """By their place among those of a contrast."""
    rank: Expr = ROWS
    """Of a column with too many values, those with the most of this are kept."""

    def can_show(self, name: str) -> bool:
        """A database cannot print every type as the engines do."""
        if name not in self.cells:
            return False
        try:
            if self.is_in_database:
                text = self.cells[name].text
                self.executor.render(grouped(self.scan.select([text], compare(text, "=", literal(""))), [text]))
        except DeclinedError:
            return False
        return True

    @property
    def aggregates(self) -> list[Expr]:
        return [each for own in self.counts.values() for each in own.questions if isinstance(each, Expr)]


class Counting:
    """For one contrast, whose counts may come of several sets of rows. Raises `DataError` if a query fails."""

    def __init__(self, parts: Sequence[Rows], size: float) -> None:
        """`size` is about how many rows they have."""
        self._parts, self._size = parts, size
        self._width = 1 + max(place for each in parts for place in each.counts)

    def total(self) -> Numbers:
        return sum(map(self._total, self._parts), np.zeros(self._width))

    def values(self, most: int | None) -> tuple[dict[str, Values], Numbers]:
        """Those of the columns with at most so many, and the counts of all rows."""
        if not (names := [name for name in self._parts[0].cells if all(each.can_show(name) for each in self._parts)]):
            return {}, np.zeros(self._width)
        is_in_database = any(each.is_in_database for each in self._parts)
        is_worth_a_look = self._size > _MOST_GROUPS if is_in_database else most and self._size > _FIRST_ROWS
        fewest = self._among_first_rows(names) if is_worth_a_look else dict.fromkeys(names, 1)
        fewest = {name: count for name, count in fewest.items() if not most or count <= most}
        found: dict[str, _Counts] = {name: {} for name in fewest}
        cut, total, limit = set[str](), np.zeros(self._width), (most or _MOST_FETCHED) + 1
        for part in self._parts if fewest else ():
            own = (self._in_database if part.is_in_database else self._on_engine)(part, fewest, limit)
            for name, counts in own.items():
                cut |= {name} if len(counts) >= limit else set()
                for text, each in counts.items():
                    found[name][text] = found[name].get(text, 0) + each
            whole = next((each for each in own.values() if len(each) < limit), None)
            total += self._total(part) if whole is None else sum(whole.values())
        kept = {name: own for name, own in found.items() if own and not (most and len(own) > most)}
        return {name: Values([*own], np.array([*own.values()]), name not in cut) for name, own in kept.items()}, total

    def split(self, leads: Sequence[Value]) -> Cells:
        names = [*dict.fromkeys(name for name, _ in leads)]
        places, counts = [], []
        for part in self._parts:
            by = []
            for name in names:
                own = ((place, text) for place, (its, text) in enumerate(leads) if its == name)
                ifs = [exp.If(this=is_value(part.cells[name], text), true=literal(place)) for place, text in own]
                by.append(part.scan.share(exp.Case(ifs=ifs, default=literal(len(leads)))))
            answers = part.executor.answer(part.scan, part.aggregates, by)
            if isinstance(sizes := answers[ROWS], DataError):
                raise sizes
            keys = [*sizes]
            cells = np.zeros((len(keys), self._width))
            for place, reading in part.counts.items():
                cells[:, place] = [_as_number(each) for each in reading.over(answers, keys)]
            places += keys
            counts.append(cells)
        has = np.array([[lead in key for key in places] for lead in range(len(leads))], bool)
        return Cells(has, np.concatenate(counts))

    def _among_first_rows(self, names: Sequence[str]) -> dict[str, int]:
        """The number of each column's values there. It ends early, and spares the scan a column of ids."""
        part = self._parts[0]
        texts = [cut_to(_FIRST_CHARACTERS, part.cells[name].text) for name in names]
        rows = part.executor.fetch(limited(part.scan.select(texts), _FIRST_ROWS))
        return {name: len({row[place] for row in rows}) for place, name in enumerate(names)}

    def _on_engine(self, part: Rows, columns: Iterable[str], limit: int) -> dict[str, _Counts]:
        """One scan groups by each column in turn. Only the groups are printed, and not every row."""
        names = [*columns]
        cells = [part.cells[name] for name in names]
        values = [each.text if each.own_text else part.scan.share(each.value) for each in cells]
        keys, counts = key_columns(values), numbered_columns("count", part.aggregates)
        place, rank = column("place"), column("rank")
        ifs = [exp.If(this=compare(call("grouping", each), "=", 0), true=literal(n)) for n, each in enumerate(values)]
        outputs = [exp.Case(ifs=ifs), part.rank, *values, *part.aggregates]
        groups = part.scan.select(as_columns(outputs, [place, rank, *keys, *counts]))
        sets = exp.GroupingSets(expressions=[exp.Tuple(expressions=[each]) for each in values])
        groups.set("group", exp.Group(expressions=[sets]))
        order = over(sql("row_number()"), [place], [exp.Ordered(this=rank, desc=True)])
        ranked = select([exp.Star(), named(order, "order")], groups)
        texts = [
            key if each.own_text else each.primitives.text(key, each.type)
            for key, each in zip(keys, cells, strict=True)
        ]
        text = exp.Coalesce(this=texts[0], expressions=[*texts[1:], literal(None)])
        found: dict[str, _Counts] = {name: {} for name in names}
        for number, own, *answers in part.executor.fetch(
            select([place, text, *counts], ranked, compare(column("order"), "<=", limit))
        ):
            found[names[number]][own] = found[names[number]].get(own, 0) + self._read(part, answers)
        return found

    def _in_database(self, part: Rows, fewest: Mapping[str, int], limit: int) -> dict[str, _Counts]:
        """Few databases have grouping sets. So columns share a scan as far as their combinations are few."""
        found: dict[str, _Counts] = {name: {} for name in fewest}
        waiting = [*_packed(fewest)]
        for names in waiting:
            texts, most = [part.cells[name].text for name in names], _MOST_GROUPS + 1 if names[1:] else limit
            query = grouped(part.scan.select([*texts, *part.aggregates]), texts)
            rows = part.executor.fetch(
                limited(query.order_by(exp.Ordered(this=part.rank, desc=True), copy=False), most)
            )
            if len(rows) > _MOST_GROUPS:
                waiting += [names[: len(names) // 2], names[len(names) // 2 :]]
                continue
            for row in rows:
                counts = self._read(part, row[len(names) :])
                for name, text in zip(names, row, strict=False):
                    found[name][text] = found[name].get(text, 0) + counts
        return found

    def _total(self, part: Rows) -> Numbers:
        return self._read(part, part.executor.fetch(part.scan.select(part.aggregates))[0])

    def _read(self, part: Rows, answers: Sequence[Any]) -> Numbers:
        counts, rest = np.zeros(self._width), iter(answers)
        for place, reading in part.counts.items():
            counts[place] = _as_number(reading.combine(*islice(rest, len(reading.questions))))
        return counts


def is_value(cell: Cell, text: str | None) -> Expr:
    """True where the cell prints so. A number is compared as one, which spares printing each."""
    if text is None:
        return missing(cell.value)
    is_number = (cell.type.is_exact or cell.type.is_floating) and not cell.own_text
    if is_number and text[-1:].isdigit() and abs(number := Decimal(text)) < 2**53:
        return cell.number_in([number])
    return compare(cell.text, "=", literal(text))


def _as_number(answer: Any) -> float:
    return float(answer or 0)


def _packed(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """The names, in few lists whose sizes multiply to no more than a query may fetch."""
    names: list[str] = []
    groups = 1
    for name in sorted(sizes, key=sizes.__getitem__):
        if names and (groups * sizes[name] > _MOST_GROUPS or len(names) == _MOST_PACKED):
            yield names
            names, groups = [], 1
        names.append(name)
        groups *= sizes[name]
    yield names

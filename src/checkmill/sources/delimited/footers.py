"""Tell a row of totals at the end of a file, which would be counted with the rest."""

import re
from contextlib import closing

from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.tokenizer import Record, Tokenizer

# Spark uses these too, so they keep to what Java's regexes share with Python's.
TOTAL = (
    r"^[^\w]*(?:(?:grand|sub|overall|end)[ -]?)?"
    r"(?:tota(?:l|ls|le|les|li|is|lt|al|ux)|sum|sums|summe|summa|suma|soma|somme|(?:ins)?gesamt(?:summe|ergebnis)?"
    r"|razem|celkem|toplam|итого|всего|合計|合计|总计|総計|합계)(?![a-z])"
)
NOT_OF_NUMBER = {".": r"[^-(0-9.]", ",": r"[^-(0-9,]"}
"""For each decimal mark, what stands around an amount or between its thousands."""
ROUNDING, PRECISION = 0.01, 1e-9


def is_total(record: Record) -> bool:
    """A word may run over the edge of a field of fixed width."""
    return any(re.search(TOTAL, gap.join(record.fields), re.IGNORECASE) for gap in (" ", ""))


def about_total(file: str, line: int) -> str:
    return (
        f"{file}, line {line} holds the total of the rows above it, and is read as one more row; "
        "set the option skipFooter to the number of lines from there to the end, as in skipFooter=1"
    )


def could_be_total(record: Record) -> bool:
    """Notes of a single field may stand below a total."""
    return len(record.fields) - record.fields.count("") > 1


def line_of_total(layout: Layout, dialect: Dialect, total: Record) -> int | None:
    """If a field of this last row is the sum of its column. It takes a pass over the file."""
    sums = {(at, mark): 0.0 for at, text in enumerate(total.fields) for mark in NOT_OF_NUMBER if _amount(text, mark)}
    line = None
    with closing(layout.row_lines()) as lines:
        for record in Tokenizer(lines, dialect) if sums else ():
            if len(record.fields) == len(total.fields):
                line = record.line if record.fields == total.fields else line
                for at, mark in sums:
                    sums[at, mark] += _amount(record.fields[at], mark)
    halves = ((whole / 2, _amount(total.fields[at], mark)) for (at, mark), whole in sums.items())
    return line if any(abs(half - own) <= ROUNDING + abs(own) * PRECISION for half, own in halves) else None


def _amount(text: str, mark: str) -> float:
    try:
        return float(re.sub(NOT_OF_NUMBER[mark], "", text).replace(",", ".").replace("(", "-"))
    except ValueError:
        return 0

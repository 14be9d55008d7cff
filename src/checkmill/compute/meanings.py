"""Compare the cells of two columns by what they mean, whatever types hold them."""

from decimal import Decimal

from checkmill.compute.cells import Cell
from checkmill.syntax.numbers import PADDING
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, sql

TRUE_WORDS, FALSE_WORDS = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")


def is_spelt(cell: Cell, regex: str) -> Expr:
    return cell.primitives.matches(cell.text, parse_regex(regex), whole=True)


def truth(cell: Cell) -> Expr:
    """The cell as a boolean, or null."""
    if cell.type.kind == "boolean":
        return cell.value
    if cell.type.is_exact or cell.type.is_floating:
        is_true, is_false = (cell.number_in([Decimal(each)]) for each in (1, 0))
    else:
        regexes = (f"{PADDING}(?i:{'|'.join(each)}){PADDING}" for each in (TRUE_WORDS, FALSE_WORDS))
        is_true, is_false = (is_spelt(cell, each) for each in regexes)
    return cell.share(sql("case when $yes then true when $no then false end", yes=is_true, no=is_false))

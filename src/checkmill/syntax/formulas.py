"""The formula language of composed metrics and expression checks.

A formula is type-checked as it is parsed, and compiles to closures over the metrics' values.
"""

import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import cached_property
from typing import Any, NamedTuple

from checkmill.frozen import frozen
from checkmill.wording import did_you_mean, show_number

DEEPEST = 100

Lookup = Callable[[str], float]
Compute = Callable[[Lookup], Any]


class UndefinedError(Exception):
    """The formula has no value. The message says why."""


class TooDeepError(ValueError):
    pass


def _round_half_up(number: float) -> float:
    return math.floor(number) + (number - math.floor(number) >= 0.5)


def _rounding(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda number: function(number) if math.isfinite(number) else number


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 else math.inf


def _exp(exponent: float) -> float:
    try:
        return math.exp(exponent)
    except OverflowError:
        return math.inf


_FUNCTIONS: dict[str, tuple[int, Callable[..., float]]] = {
    "abs": (1, abs),
    "sqrt": (1, math.sqrt),
    "floor": (1, _rounding(math.floor)),
    "ceil": (1, _rounding(math.ceil)),
    "round": (1, _rounding(_round_half_up)),
    "ln": (1, math.log),
    "lg": (1, math.log10),
    "exp": (1, _exp),
    "min": (2, min),
    "max": (2, max),
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": _power}
_COMPARISONS = {"==": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LEVELS = {"||": 1, "&&": 2, **dict.fromkeys(_COMPARISONS, 3), "+": 4, "-": 4, "*": 5, "/": 5, "^": 6}
_HINTS = {"=": "==", "!=": "<>", "and": "&&", "or": "||", "&": "&&", "|": "||", "!": "not(...)", "**": "^"}
_SORTS = {False: "a number", True: "a condition"}
_TOKEN = re.compile(
    r"\{\{\s*(?P<metric>[\w.-]+)\s*\}\}"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<word>[^\W\d]\w*)"
    r"|(?P<symbol>\|\||&&|==|<>|<=|>=|!=|\*\*|\S)"
)


@frozen
class Formula:
    text: str
    metrics: tuple[str, ...]
    """The ids that it names, each once, in order."""
    evaluate: Compute = field(compare=False)
    """Gives a number or a truth value, or raises `UndefinedError`. Only the branch taken is looked up."""
    comparisons: tuple["Comparison", ...] = field(default=(), compare=False)
    """If it is one, or several with `&&` between them."""

    @property
    def constants(self) -> list[float]:
        return [float(token[0]) for token in _TOKEN.finditer(self.text) if token["number"]]

    @cached_property
    def plain_text(self) -> str:
        """On one line, and without the braces."""
        return " ".join(_TOKEN.sub(lambda token: token["metric"] or token[0], self.text).split())


class Comparison(NamedTuple):
    """As in `nulls / rows < 0.01`."""

    subject: Formula
    symbol: str
    limit: Formula

    def facing(self, yardsticks: Collection[str]) -> "Comparison":
        """Turned round if only the right side names a metric, or only that side one that is no yardstick."""
        left, right = (
            (any(name not in yardsticks for name in side.metrics), bool(side.metrics))
            for side in (self.subject, self.limit)
        )
        return Comparison(self.limit, _MIRRORED.get(self.symbol, self.symbol), self.subject) if right > left else self


@frozen
class Compared:
    """The values of the comparisons that have one subject."""

    subject: Formula
    metrics: tuple[str, ...]
    """On either side."""
    value: float
    lower: float | None
    upper: float | None
    holds: bool | None
    """None if a side has no value."""


def parse_formula(text: str, *, condition: bool) -> Formula:
    parser = _Parser(text)
    term = parser.whole(condition)
    return Formula(text, tuple(parser.metrics), term.compute, term.comparisons)


def compare_sides(formula: Formula, lookup: Lookup, yardsticks: Collection[str] = ()) -> tuple[Compared, ...]:
    """In order. `x > 1 && x < 5` has one subject, with two bounds.

    `yardsticks` are metrics that others are measured by, such as the row count in `rows * 0.01 > nulls`.
    """
    by_subject: dict[str, list[Comparison]] = {}
    for each in (each.facing(yardsticks) for each in formula.comparisons):
        by_subject.setdefault(each.subject.plain_text, []).append(each)
    return tuple(_compared(own, lookup) for own in by_subject.values())


def _compared(comparisons: Sequence[Comparison], lookup: Lookup) -> Compared:
    def number(side: Formula) -> float:
        try:
            return float(side.evaluate(lookup))
        except UndefinedError:
            return math.nan

    subject = comparisons[0].subject
    value, limits = number(subject), [(each.symbol, number(each.limit)) for each in comparisons]
    known = [(symbol, limit) for symbol, limit in limits if not math.isnan(limit)]
    is_defined = not math.isnan(value) and len(known) == len(limits)
    return Compared(
        subject,
        tuple(dict.fromkeys((*subject.metrics, *(name for each in comparisons for name in each.limit.metrics)))),
        value,
        max((limit for symbol, limit in known if symbol in (">", ">=", "==")), default=None),
        min((limit for symbol, limit in known if symbol in ("<", "<=", "==")), default=None),
        all(_COMPARISONS[symbol](value, limit) for symbol, limit in known) if is_defined else None,
    )


def metrics_named(text: str) -> list[str]:
    """The ids in a formula, even in one that does not parse."""
    return [token["metric"] for token in _TOKEN.finditer(text) if token["metric"]]


@frozen
class _Term:
    compute: Compute
    is_condition: bool
    comparisons: tuple[Comparison, ...] = ()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, _TOKEN.finditer(text)
        self._token = next(self._tokens, None)
        self._depth = 0
        self.metrics: dict[str, None] = {}

    def whole(self, condition: bool) -> _Term:
        term = self._expression()
        if self._token:
            raise self._unexpected("&&, || or the end" if term.is_condition else "an operator or the end")
        if term.is_condition != condition:
            raise ValueError(f"the formula gives {_SORTS[not condition]}, but {_SORTS[condition]} is needed")
        return term

    @property
    def _position(self) -> int:
        return self._token.start() if self._token else len(self._text)

    @property
    def _word(self) -> str:
        return self._token[0].lower() if self._token else ""

    def _advance(self) -> str:
        word, self._token = self._word, next(self._tokens, None)
        return word

    def _expect(self, word: str) -> None:
        if self._word != word:
            raise self._unexpected(f"'{word}'")
        self._advance()

    def _fault(self, message: str) -> ValueError:
        where = f"at character {self._token.start() + 1}" if self._token else "at its end"
        hint = f"; for {self._word}, write {_HINTS[self._word]}" if self._word in _HINTS else ""
        return ValueError(f"bad formula {where}: {message}{hint}")

    def _unexpected(self, expected: str) -> ValueError:
        if not self._token:
            return self._fault(f"expected {expected}")
        return self._fault(f"expected {expected} but found '{self._token[0]}'")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST:
            raise TooDeepError(f"the formula is nested deeper than the limit of {DEEPEST}")
        yield
        self._depth -= 1

    def _typed(self, term: _Term, condition: bool) -> Compute:
        if term.is_condition != condition:
            raise self._fault(f"{_SORTS[not condition]} stands where {_SORTS[condition]} is needed")
        return term.compute

    def _expression(self, above: int = 0) -> _Term:
        start = self._position
        term = self._operand(above)
        while (level := _LEVELS.get(self._word, 0)) > above:
            is_logical = level <= _LEVELS["&&"]
            if term.is_condition and not is_logical:
                break  # in `if (a > 0) -1 else 1`, the sign starts the next term
            first = self._typed(term, is_logical)
            steps: list[tuple[str, Compute]] = []
            operands, middle = [term], self._position
            while _LEVELS.get(self._word) == level and not (steps and self._word in _COMPARISONS):
                symbol = self._advance()
                operands.append(self._expression(level))
                steps.append((symbol, self._typed(operands[-1], is_logical)))
            comparisons: tuple[Comparison, ...] = ()
            if symbol in _COMPARISONS:
                texts = self._text[start:middle], self._text[middle + len(symbol) : self._position]
                comparisons = (Comparison(_side(texts[0], term), symbol, _side(texts[1], operands[1])),)
            elif symbol == "&&" and all(each.comparisons for each in operands):
                comparisons = tuple(each for operand in operands for each in operand.comparisons)
            term = _Term(_chain(first, steps), level <= _LEVELS["=="], comparisons)
        return term

    def _operand(self, above: int) -> _Term:
        token, word = self._token, self._word
        if token and token["metric"]:
            self._advance()
            self.metrics[token["metric"]] = None
            return _Term(lambda lookup: lookup(token["metric"]), False)
        if token and (token["number"] or word in ("true", "false")):
            self._advance()
            constant = float(word) if token["number"] else word == "true"
            return _Term(lambda _: constant, is_condition=not token["number"])
        if word not in ("(", "-", "+", "not", "if", "case", *_FUNCTIONS):
            raise self._unknown_operand()
        with self._nested():
            self._advance()
            return self._compound(word, above)

    def _unknown_operand(self) -> ValueError:
        if self._token and self._token["word"] and self._word not in ("when", "then", "else", "end"):
            name = self._token[0]
            hint = did_you_mean(name, _FUNCTIONS) or f"; the functions are {', '.join(_FUNCTIONS)}"
            return self._fault(f"unknown word '{name}' (a metric is written {{{{ {name} }}}}){hint}")
        return self._unexpected("a number, a {{ metric }} or '('")

    def _compound(self, word: str, above: int) -> _Term:
        if word == "(":
            term = self._expression()
            self._expect(")")
            return term
        if word in ("-", "+"):
            # After `^`, a sign takes one operand only, so that powers still go left to right.
            signed = self._typed(self._expression(max(above, _LEVELS["*"])), False)
            return _Term(signed if word == "+" else lambda lookup: -signed(lookup), False)
        if word in ("if", "case"):
            return _Term(self._choice(word), False)
        self._expect("(")
        arguments = [self._typed(self._expression(), condition=word == "not")]
        if word == "not":
            self._expect(")")
            return _Term(lambda lookup: not arguments[0](lookup), True)
        count, function = _FUNCTIONS[word]
        while len(arguments) < count:
            self._expect(",")
            arguments.append(self._typed(self._expression(), False))
        self._expect(")")
        return _Term(lambda lookup: _apply(word, function, *[each(lookup) for each in arguments]), False)

    def _choice(self, word: str) -> Compute:
        branches: list[tuple[Compute, Compute]] = []
        while not branches or (word == "case" and self._word == "when"):
            if word == "case":
                self._expect("when")
            test = self._typed(self._expression(), True)
            if word == "case":
                self._expect("then")
            branches.append((test, self._typed(self._expression(), False)))
        if word == "if" or self._word == "else":
            self._expect("else")
            branches.append((lambda _: True, self._typed(self._expression(_LEVELS["=="]), False)))
        if word == "case":
            self._expect("end")

        def choose(lookup: Lookup) -> Any:
            for test, value in branches:
                if test(lookup):
                    return value(lookup)
            return 0.0

        return choose


def _side(text: str, term: _Term) -> Formula:
    return Formula(text.strip(), tuple(dict.fromkeys(metrics_named(text))), term.compute)


def _chain(first: Compute, steps: list[tuple[str, Compute]]) -> Compute:
    """Operators of one level, left to right. A loop, so that a long sum does not nest."""

    def compute(lookup: Lookup) -> Any:
        value = first(lookup)
        for symbol, operand in steps:
            if symbol in _ARITHMETIC:
                value = _apply(symbol, _ARITHMETIC[symbol], value, operand(lookup))
            elif symbol in _COMPARISONS:
                value = _COMPARISONS[symbol](value, operand(lookup))
            elif value == (symbol == "&&"):
                value = operand(lookup)
        return value

    return compute


def _apply(name: str, function: Callable[..., float], *arguments: float) -> float:
    try:
        result = float(function(*arguments))
    except ZeroDivisionError:
        raise UndefinedError("the formula divides by zero") from None
    except ValueError:
        result = math.nan
    if math.isnan(result):
        shown = [show_number(argument) for argument in arguments]
        written = f" {name} ".join(shown) if name in _ARITHMETIC else f"{name}({shown[0]})"
        raise UndefinedError(f"{written} is undefined")
    return result

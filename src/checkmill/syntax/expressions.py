"""Conditions in Spark SQL, checked as far as they can be without knowing the columns."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

from sqlglot import Dialect, ParseError, Parser, TokenError, exp
from sqlglot.tokenizer_core import Token, TokenType

from checkmill.syntax.sql import Expr
from checkmill.wording import printable

MAX_NESTING = 100

_TOO_DEEP = f"the condition is nested deeper than the limit of {MAX_NESTING} levels"
_FEW_TOKENS, _RECURSION_LIMIT = 25, 10_000
_FORBIDDEN_CALLS = {
    "an aggregate": """any any_value approx_count_distinct approx_percentile array_agg avg bit_and bit_or
        bit_xor bool_and bool_or collect_list collect_set corr count count_if count_min_sketch covar_\\w+
        every first first_value grouping grouping_id histogram_numeric kurtosis last last_value max max_by
        mean median min min_by mode percentile percentile_\\w+ regr_\\w+ skewness some std stddev stddev_\\w+
        sum try_avg try_sum var_pop var_samp variance \\w+_agg""",
    "a window function": "cume_dist dense_rank lag lead nth_value ntile percent_rank rank row_number window",
    "a generator": "(variant_|pos)?explode(_outer)? inline inline_outer json_tuple stack unnest",
    "a table function": "range table glob query query_table read_\\w+ \\w+_scan",
    "a call by name": "identifier java_method reflect try_reflect",
}
_FORBIDDEN_NODES: dict[str, tuple[type[Expr], ...]] = {
    "a subquery": (exp.Query, exp.Table, exp.Values, exp.DDL, exp.DML, exp.Command),
    "a star": (exp.Star,),
    "a window function": (exp.Window,),
    "an aggregate": (exp.AggFunc, exp.Filter, exp.WithinGroup, exp.Distinct),
    "a generator": (exp.UDTF,),
    "a parameter": (exp.Placeholder, exp.Parameter),
    "an alias": (exp.Alias, exp.Aliases),
}
_BEFORE_OPERAND = re.compile(r"[-+*/%(\[,]|[<=>!|]+|and|or|not|between|case|when|then|else|div", re.I)
_EMPTY_ITEMS = (
    (TokenType.L_PAREN, TokenType.COMMA),
    (TokenType.COMMA, TokenType.COMMA),
    (TokenType.COMMA, TokenType.R_PAREN),
)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET)
_QUOTED = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER)


@dataclass(frozen=True)
class Condition:
    text: str
    tree: Expr = field(compare=False, repr=False)
    """Calls stay as written, in `exp.Anonymous`, unless they have their own syntax as `cast` does."""


def parse_condition(text: str) -> Condition:
    tokens = _tokens(text)
    if len(tokens) > _FEW_TOKENS and sys.getrecursionlimit() < _RECURSION_LIMIT:
        # SQLGlot takes some 25 frames for each level, here and again whenever it writes the query.
        sys.setrecursionlimit(_RECURSION_LIMIT)
    tree = _tree(text, tokens)
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise ValueError(_TOO_DEEP)
        _check_allowed(node)
        node.comments = None
        pending.extend((child, depth + _nests(node, child)) for child in node.iter_expressions())
    return Condition(text, tree)


def _tokens(text: str) -> list[Token]:
    if found := re.search("[\ud800-\udfff]", text):
        raise _bad_syntax(text, found.start(), found.end())
    try:
        tokens = Dialect.get_or_raise("spark").tokenize(text)
    except TokenError:
        raise ValueError("the condition has a quote or comment that is not closed or not valid") from None
    if not tokens:
        raise ValueError("the condition is empty")
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise ValueError(f"a condition is one expression, but ';' ends it {_place(text, token.start)}")
        if token.token_type == TokenType.SELECT:
            raise ValueError("a condition cannot hold a subquery")
    for before, token in pairwise(tokens):
        if (before.token_type, token.token_type) in _EMPTY_ITEMS:  # SQLGlot would skip the item
            raise _bad_syntax(text, token.start, token.end + 1)
    _check_brackets(text, tokens)
    return _as_spark_reads(text, tokens)


def _as_spark_reads(text: str, tokens: list[Token]) -> list[Token]:
    """Adjust the tokens wherever SQLGlot's tree would lose some of their meaning."""
    adjusted: list[Token] = []
    for token in tokens:
        before = adjusted[-1] if adjusted else None
        if token.token_type == TokenType.R_PAREN:
            # Keeps a call as written; SQLGlot's own function nodes drop and rewrite arguments.
            token.comments = [exp.SQLGLOT_ANONYMOUS]
        if token.token_type in _OPENING and _is_named_like_type(adjusted[-2:]):
            # SQLGlot would first try date(...) as a type, which takes exponential time when nested.
            adjusted[-1].token_type = TokenType.VAR
        if before and _doubled_quote(text, before, token):
            before.text, before.end = before.text + text[token.start] + token.text, token.end
        elif token.token_type == TokenType.PLUS and _starts_operand(before):
            # SQLGlot drops a unary plus, which turns text into a number just as two minus signs do.
            adjusted += [Token(TokenType.DASH, "-", token.line, token.col, token.start, token.end)] * 2
        else:
            adjusted.append(token)
    return adjusted


def _is_named_like_type(last_tokens: list[Token]) -> bool:
    kinds = [token.token_type for token in last_tokens]
    is_type = bool(kinds) and kinds[-1] in Parser.TYPE_TOKENS
    return is_type and kinds[0] not in (TokenType.ALIAS, TokenType.DCOLON)


def _doubled_quote(text: str, before: Token, token: Token) -> bool:
    both_strings = before.token_type == token.token_type == TokenType.STRING
    return both_strings and before.end + 1 == token.start and text[before.end] == text[token.start]


def _starts_operand(before: Token | None) -> bool:
    return not before or (before.token_type not in _QUOTED and bool(_BEFORE_OPERAND.fullmatch(before.text)))


def _tree(text: str, tokens: list[Token]) -> Expr:
    parser = Dialect.get_or_raise("spark").parser(error_message_context=len(text))
    try:
        with _sqlglot_silenced():
            (tree,) = parser.parse_into(exp.Condition, tokens, text)
    except ParseError as error:
        if _ran_out_of_stack(error):
            raise ValueError(_TOO_DEEP) from None
        details = error.errors[0] if error.errors else {}
        start = len(details.get("start_context") or "")
        raise _bad_syntax(text, start, start + len(details.get("highlight") or text)) from None
    except Exception:  # SQLGlot trips over some malformed input with errors of any class
        tree = None
    if tree is None:
        raise _bad_syntax(text, 0, len(text))
    return tree


def _ran_out_of_stack(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, RecursionError) or _ran_out_of_stack(error.__cause__))


def _check_brackets(text: str, tokens: list[Token]) -> None:
    opened: list[Token] = []
    for token in tokens:
        if token.token_type == TokenType.L_PAREN:
            opened.append(token)
        elif token.token_type == TokenType.R_PAREN:
            if not opened:
                raise _bad_syntax(text, token.start, token.end + 1)
            opened.pop()
        if len(opened) > MAX_NESTING:
            raise ValueError(_TOO_DEEP)
    if opened:
        raise ValueError(f"the '(' {_place(text, opened[-1].start)} is not closed")


@contextmanager
def _sqlglot_silenced() -> Iterator[None]:
    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("sqlglot")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _nests(parent: Expr, child: Expr) -> bool:
    """Brackets have their own count. A chain of AND or OR is one level, and so is a column or a WHEN."""
    if isinstance(parent, exp.Paren | exp.Column | exp.If):
        return isinstance(parent, exp.If) and not isinstance(parent.parent, exp.Case)
    return not (isinstance(parent, exp.And | exp.Or) and type(child) is type(parent))


def _check_allowed(node: Expr) -> None:
    if isinstance(node, exp.Anonymous):
        for what, names in _FORBIDDEN_CALLS.items():
            if re.fullmatch("|".join(names.split()), node.name, re.IGNORECASE):
                raise ValueError(f"a condition cannot hold {what}, as {printable(node.name)}() is")
    for what, kinds in _FORBIDDEN_NODES.items():
        if isinstance(node, kinds):
            raise ValueError(f"a condition cannot hold {what}")
    if isinstance(node, exp.Literal) and node.is_number and not _NUMBER.fullmatch(node.name):
        raise ValueError(f"'{printable(node.name)}' is not a number")
    if isinstance(node, exp.In) and not node.expressions and not node.args.get("query"):
        raise ValueError("IN needs a list of values in brackets")


def _bad_syntax(text: str, start: int, end: int) -> ValueError:
    culprit = printable(text[start:end][:40])
    return ValueError(f"the condition is not valid Spark SQL near '{culprit}' {_place(text, start)}")


def _place(text: str, index: int) -> str:
    line, column = text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index)
    return f"at line {line}, column {column}" if "\n" in text else f"at column {column}"

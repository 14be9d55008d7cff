"""Expressions in Spark SQL, checked as far as they can be without knowing the columns."""

import re
from collections.abc import Collection, Iterator
from dataclasses import field
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from checkmill.frozen import frozen
from checkmill.syntax.parsing import parse, place, place_of, tokenize
from checkmill.syntax.sql import Expr, column
from checkmill.wording import printable

AGGREGATE, WINDOW, GENERATOR, STAR, ALIAS = "an aggregate", "a window function", "a generator", "a star", "an alias"
SUBQUERY, TABLE_FUNCTION, TIME_WINDOW = "a subquery", "a table function", "a time window"
BY_CHANCE = frozenset(
    ("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "monotonically_increasing_id")
)
"""Functions whose value does not follow from the row."""

_CALLS = {
    AGGREGATE: """any any_value approx_count_distinct approx_percentile array_agg avg bit_and bit_or
        bit_xor bool_and bool_or collect_list collect_set corr count count_if count_min_sketch covar_\\w+
        every first first_value grouping grouping_id histogram_numeric kurtosis last last_value listagg max max_by
        mean median min min_by mode percentile percentile_\\w+ regr_\\w+ skewness some std stddev stddev_\\w+
        sum try_avg try_sum var_pop var_samp variance \\w+_agg""",
    WINDOW: "cume_dist dense_rank lag lead nth_value ntile percent_rank rank row_number",
    TIME_WINDOW: "window session_window",
    GENERATOR: "(variant_|pos)?explode(_outer)? inline inline_outer json_tuple stack unnest",
    TABLE_FUNCTION: "range table glob query query_table read_\\w+ \\w+_scan",
}
_CALL_NAMES = {what: "(?i)" + "|".join(names.split()) for what, names in _CALLS.items()}
_NODES: dict[str, tuple[type[Expr], ...]] = {
    SUBQUERY: (exp.Query, exp.Table, exp.Values),
    "a statement": (exp.DDL, exp.DML, exp.Command, exp.Into),
    STAR: (exp.Star,),
    WINDOW: (exp.Window,),
    AGGREGATE: (exp.AggFunc, exp.Filter, exp.WithinGroup, exp.Distinct),
    GENERATOR: (exp.UDTF,),
    "a parameter": (exp.Placeholder, exp.Parameter),
    ALIAS: (exp.Alias, exp.Aliases),
}
_BY_NAME = ("identifier", "java_method", "reflect", "try_reflect")
# With more arguments than these, they take a file's path, or options that may hold one.
_MOST_ARGUMENTS = {"from_xml": 2, "schema_of_xml": 1, "from_avro": 2, "schema_of_avro": 1}
_MOST_ARGUMENTS |= {"from_protobuf": 2, "to_protobuf": 2}


class ForbiddenError(ValueError):
    """The text may be valid SQL, but not where it stands."""


@frozen
class Expression:
    text: str
    tree: Expr = field(compare=False, repr=False)
    """Calls stay as written, in `exp.Anonymous`, unless they have their own syntax as `cast` does."""


class Condition(Expression):
    """Of one row's values."""


@frozen
class GroupKey(Expression):
    """The column called `name` if there is one. If not, an expression."""

    name: str


def parse_condition(text: str) -> Condition:
    return Condition(text, _checked(text, "a condition", exp.Condition, ()))


def parse_output(text: str) -> Expression:
    """An item of a select list."""
    allowed = (AGGREGATE, WINDOW, TIME_WINDOW, GENERATOR, STAR, ALIAS)
    return Expression(text, _checked(text, "an expression", exp.Expr, allowed))


def parse_group_key(text: str) -> GroupKey:
    try:
        return GroupKey(text, _checked(text, "a grouping key", exp.Expr, (TIME_WINDOW, ALIAS)), text)
    except ValueError as error:
        if isinstance(error, ForbiddenError) and "(" in text:
            raise
    return GroupKey(f"`{text.replace('`', '``')}`", column(text), text)


def kind_of(node: Expr) -> str | None:
    """Which of the constructs above it is, if it is more than a scalar function or operator."""
    if isinstance(node, exp.Anonymous):
        return next((what for what, names in _CALL_NAMES.items() if re.fullmatch(names, node.name)), None)
    return next((what for what, kinds in _NODES.items() if isinstance(node, kinds)), None)


def is_by_chance(tree: Expr) -> bool:
    return any(each.name.lower() in BY_CHANCE for each in tree.find_all(exp.Anonymous))


def own_nodes(tree: Expr) -> Iterator[Expr]:
    """Its nodes, down to each subquery but not into it."""
    return tree.walk(prune=lambda node: isinstance(node, exp.Query))


def check_tokens(text: str, tokens: list[Token], whole: str) -> None:
    """What runs code is found here, since a tree may have lost some of the text."""
    for before, token in pairwise(tokens):
        if token.token_type == TokenType.L_PAREN and before.text.lower() in _BY_NAME:
            where = place(text, before.start)
            raise ForbiddenError(f"{whole} cannot hold a call by name, as {before.text}() is ({where})")
        if before.token_type == TokenType.USING and token.token_type != TokenType.L_PAREN:
            raise ForbiddenError(f"{whole} cannot run a script ({place(text, before.start)})")


def check_nodes(text: str, tree: Expr, whole: str, allowed: Collection[str]) -> None:
    for node in tree.walk():
        what, name = kind_of(node), node.name if isinstance(node, exp.Anonymous) else ""
        if len(node.expressions) > _MOST_ARGUMENTS.get(name.lower(), len(node.expressions)):
            what = "a call that can read a file"
        elif what == ALIAS and isinstance(node.parent, exp.Anonymous) and node.parent.name.lower() == "struct":
            continue
        if what and (what not in allowed or (what == ALIAS and not _takes_alias(node.parent))):
            example = f", as {printable(name)}() is" if name else ""
            raise ForbiddenError(f"{whole} cannot hold {what}{example}{place_of(text, node)}")


def _takes_alias(parent: Expr | None) -> bool:
    """Elsewhere Spark could read it as something else: `(table t)` is a subquery."""
    return parent is None or isinstance(parent, exp.Select | exp.Pivot) or bool(parent.find_ancestor(exp.Pivot))


def _checked(text: str, whole: str, into: type[Expr], allowed: Collection[str]) -> Expr:
    noun = whole.partition(" ")[2]
    tokens = tokenize(text, noun)
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise ForbiddenError(f"the {noun} must be one expression, but ';' ends it {place(text, token.start)}")
        if token.token_type == TokenType.SELECT:
            where = place(text, token.start)
            raise ForbiddenError(f"{whole} cannot hold a subquery ({where}); a virtual source of kind sql can")
    check_tokens(text, tokens, whole)
    tree = parse(text, tokens, noun, into)
    check_nodes(text, tree, whole, allowed)
    return tree

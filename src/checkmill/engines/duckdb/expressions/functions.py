"""Every function and operator that DuckDB may evaluate, with the parameters that it takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from checkmill.engines.duckdb.expressions import arithmetic, containers, dates, logic, patterns, strings
from checkmill.engines.duckdb.expressions.casts import convert
from checkmill.engines.duckdb.expressions.coercion import implicit
from checkmill.engines.duckdb.expressions.values import (
    BOOLEAN,
    DATE,
    INTEGER,
    NOW,
    TIMESTAMP,
    TODAY,
    Scope,
    Typed,
    unsupported,
)
from checkmill.errors import DataError
from checkmill.syntax.types import STRING, ColumnType, parse_type
from checkmill.wording import counted, did_you_mean


@dataclass(frozen=True)
class Function:
    parameters: str
    """Kinds that `implicit` knows. `?` marks one as optional, and `*` lets the last repeat or be left out."""
    build: Callable[..., Typed]
    """Takes the scope, then the arguments."""


def _template(parameters: str, result: ColumnType, template: str) -> Function:
    """The arguments fill `$a`, `$b` and `$c`."""

    def build(scope: Scope, *arguments: Typed) -> Typed:
        values = {name: argument.value for name, argument in zip("abc", arguments, strict=False)}
        return Typed(scope.sql(template, **values), result)

    return Function(parameters, build)


def _date_part(template: str, parameter: str = "date") -> Function:
    return _template(parameter, INTEGER, f"cast({template} as int)")


def _cast(type_name: str) -> Function:
    return Function("any", partial(convert, to=parse_type(type_name)))


def _replace(scope: Scope, text: Typed, old: Typed, new: Typed | None = None) -> Typed:
    return Typed(scope.sql("replace($a, $b, $c)", a=text.value, b=old.value, c=new.value if new else ""), STRING)


_BY_NAMES = {
    **{sign: Function("any any", partial(logic.compare, sign)) for sign in ("=", "<>", "<", "<=", ">", ">=")},
    "<=> equal_null": Function("any any", partial(logic.compare, "is not distinct from")),
    "between": Function("any any any", logic.between),
    "in": Function("any any any*", logic.is_in),
    "not": _template("boolean", BOOLEAN, "not $a"),
    "isnull": _template("any", BOOLEAN, "$a is null"),
    "isnotnull": _template("any", BOOLEAN, "$a is not null"),
    "isnan": _template("double", BOOLEAN, "coalesce(isnan($a), false)"),
    "if": Function("boolean any any", logic.if_else),
    "coalesce": Function("any any*", logic.coalesce),
    "nvl ifnull": Function("any any", logic.coalesce),
    "nvl2": Function("any any any", logic.nvl2),
    "nullif": Function("any any", logic.nullif),
    "greatest": Function("any any any*", partial(logic.extreme, "greatest")),
    "least": Function("any any any*", partial(logic.extreme, "least")),
    **{name: _cast(name) for name in ("string", "boolean", "int", "float", "double", "date", "timestamp")},
    "bigint": _cast("long"),
    # Numbers
    **{sign: Function("number number", partial(arithmetic.calculate, sign)) for sign in ("+", "-", "*", "/")},
    "% mod": Function("number number", partial(arithmetic.calculate, "%")),
    "div": Function("number number", partial(arithmetic.calculate, "div")),
    "negative": Function("number", arithmetic.negate),
    "abs": Function("number", arithmetic.absolute),
    "round": Function("number integer?", arithmetic.round_half_up),
    "floor": Function("number", partial(arithmetic.to_whole, "floor")),
    "ceil ceiling": Function("number", partial(arithmetic.to_whole, "ceil")),
    # Text
    "like": Function("string string string?", strings.like),
    "ilike": Function("string string string?", strings.ilike),
    "rlike regexp regexp_like": Function("string string", strings.rlike),
    "lower lcase": Function("string", strings.lower),
    "upper ucase": Function("string", strings.upper),
    **{name: Function("string string?", partial(strings.trim, name)) for name in ("trim", "ltrim", "rtrim")},
    "length len char_length character_length": _template("string", INTEGER, "cast(length($a) as int)"),
    "substring substr": Function("string integer integer?", strings.substring),
    "left": _template("string integer", STRING, "left($a, case when $b < 0 then 0 else $b end)"),
    "right": _template("string integer", STRING, "right($a, case when $b < 0 then 0 else $b end)"),
    "concat ||": Function("string string*", strings.concat),
    "concat_ws": Function("string any any*", strings.concat_ws),
    "replace": Function("string string string?", _replace),
    "startswith": _template("string string", BOOLEAN, "starts_with($a, $b)"),
    "endswith": _template("string string", BOOLEAN, "ends_with($a, $b)"),
    "contains": _template("string string", BOOLEAN, "contains($a, $b)"),
    "instr": _template("string string", INTEGER, "cast(instr($a, $b) as int)"),
    **{name: Function("string integer string?", partial(strings.pad, name)) for name in ("lpad", "rpad")},
    "split": Function("string string", strings.split),
    # Dates
    "current_date curdate": Function("", lambda scope: Typed(TODAY, DATE)),
    "current_timestamp now": Function("", lambda scope: Typed(NOW, TIMESTAMP)),
    "to_date": Function("any string?", patterns.to_date),
    "to_timestamp": Function("any string?", patterns.to_timestamp),
    "unix_timestamp": Function("any? string?", patterns.unix_timestamp),
    "from_unixtime": Function("any string?", patterns.from_unixtime),
    "date_format": Function("timestamp string", patterns.date_format),
    "make_date": Function("integer integer integer", dates.make_date),
    **{name: _date_part(f"{name}($a)") for name in ("year", "quarter", "month", "dayofyear", "weekofyear")},
    "day dayofmonth": _date_part("day($a)"),
    "dayofweek": _date_part("dayofweek($a) + 1"),
    "weekday": _date_part("isodow($a) - 1"),
    **{name: _date_part(f"{name}($a)", "timestamp") for name in ("hour", "minute", "second")},
    "date_add dateadd": _template("date days", DATE, "try($a + $b)"),
    "date_sub": _template("date days", DATE, "try($a + -$b)"),
    "datediff date_diff": _template("date date", INTEGER, "try_cast($a - $b as int)"),
    "add_months": Function("date integer", dates.add_months),
    "last_day": _template("date", DATE, "try(last_day($a))"),
    "date_trunc": Function("string timestamp", dates.date_trunc),
    "trunc": Function("date string", dates.trunc),
    # Arrays and maps
    "array": Function("any any*", containers.array),
    "size cardinality": Function("any", containers.size),
    "array_contains": Function("array any", containers.array_contains),
    "[]": Function("any any", containers.subscript),
    "element_at": Function("any any", containers.element_at),
}
FUNCTIONS = {name: function for names, function in _BY_NAMES.items() for name in names.split()}


def apply(scope: Scope, name: str, arguments: Sequence[Typed]) -> Typed:
    shown = f"{name}()" if name[:1].isalpha() else f"'{name}'"
    if name not in FUNCTIONS:
        raise DataError(f"{unsupported(shown)}{did_you_mean(name, FUNCTIONS)}")
    parameters = FUNCTIONS[name].parameters.split()
    if parameters and parameters[-1].endswith("*"):
        parameters += parameters[-1:] * (len(arguments) - len(parameters))
    if not sum(parameter.isalpha() for parameter in parameters) <= len(arguments) <= len(parameters):
        raise unsupported(f"{shown} with {counted(len(arguments), 'argument')}")
    accepted = []
    for argument, parameter in zip(arguments, parameters, strict=False):
        kind = parameter.rstrip("?*")
        converted = implicit(scope, argument, kind)
        if converted is None and argument.type.children:
            raise unsupported(f"{shown} of {argument.type}")
        if converted is None:
            raise DataError(f"{shown} takes {kind}, not {argument.type}")
        accepted.append(converted)
    return replace(FUNCTIONS[name].build(scope, *accepted), constant=None)

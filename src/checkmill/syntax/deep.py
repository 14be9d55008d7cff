"""Recursion over users' SQL, which can go deeper than Python's limit allows: SQLGlot takes 25 frames for each level.

That limit belongs to the whole process, so it is left alone. Each thread counts its own frames against it, so a call
that finds its stack filling up goes on in a new thread, while this one waits.
"""

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from sqlglot import Dialect, ParseError, Parser, exp

from checkmill.background import ends_within, started

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MOST_FRAMES = 20_000
"""On all the threads together. It is what ends the recursion of hostile text."""
_frames_above: ContextVar[int] = ContextVar("frames_above", default=0)


def deep(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For a recursive function that does not mind which thread it is on."""

    @wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
        # The rest is for what the function calls, and for the calls through C, which count but have no frame.
        usable = sys.getrecursionlimit() * 2 // 5
        try:
            sys._getframe(usable)
        except ValueError:
            pass
        else:
            return _on_new_thread(lambda: function(*arguments, **keywords), usable)
        return function(*arguments, **keywords)

    return call


def with_parser(dialect: str, use: Callable[[Parser], _T], **options: Any) -> _T:
    """Parse text of any depth. If it is too deep even so, this raises `RecursionError`."""
    own = Dialect.get_or_raise(dialect)

    def attempt(kind: type[Parser]) -> _T:
        try:
            return use(kind(dialect=own, **options))
        except ParseError as error:
            if _ran_out_of_stack(error):
                raise RecursionError from None
            raise

    try:
        return attempt(own.parser_class)
    except RecursionError:
        return attempt(_deepened(own.parser_class, "_parse_unary", "_parse_select", "_parse_table", "_parse_types"))


def write_sql(
    node: exp.Expr, dialect: str, adjust: Callable[[exp.Expr], exp.Expr] = lambda tree: tree, **options: Any
) -> str:
    """As `node.sql`, for a tree of any depth. `adjust` may change the copy that is written."""
    try:
        return adjust(node.copy()).sql(dialect, copy=False, **options)
    except RecursionError:
        own = Dialect.get_or_raise(dialect)
        generator = _deepened(own.generator_class, "sql")(dialect=own, **options)
        return str(generator.generate(adjust(node.copy()), copy=False))


@cache
def _deepened(base: type, *methods: str) -> Any:
    """Only for a second attempt: it is slower, and SQLGlot's compiled build allows no subclass."""
    return type(base.__name__, (base,), {name: deep(getattr(base, name)) for name in methods})


def _on_new_thread(work: Callable[[], _T], frames: int) -> _T:
    context = copy_context()
    if (frames := frames + _frames_above.get()) > _MOST_FRAMES:
        raise RecursionError("maximum recursion depth exceeded")
    context.run(_frames_above.set, frames)
    ends_within(outcome := started(lambda: context.run(work), threading.current_thread().name))
    return outcome.result()


def _ran_out_of_stack(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, RecursionError) or _ran_out_of_stack(error.__cause__))

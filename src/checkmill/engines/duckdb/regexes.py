"""Java regexes in DuckDB: by its own RE2 where that gives Java's answer, and by Python otherwise."""

from functools import partial
from typing import Any

from duckdb.func import PythonUDFType

from checkmill.engines.duckdb.session import Session
from checkmill.errors import DataError
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.regex_likes import Likes
from checkmill.syntax.sql import Expr, all_of, call, sql
from checkmill.wording import printable

_SECONDS_PER_CELL = 3.0


class Regexes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._compiles: dict[str, bool] = {}
        self._functions: dict[tuple[str, bool], str] = {}

    def matches(self, text: Expr, regex: JavaRegex, *, whole: bool) -> Expr:
        re2 = regex.re2
        if not re2 or not self._re2_compiles(re2.whole if whole else re2.anywhere):
            return call(self._function(regex, whole), text)
        if whole:
            matched = call("regexp_full_match", text, re2.whole)
            return _by_likes(text, re2.whole_by_likes, matched) if re2.whole_by_likes else matched
        found = _search(text, re2.anywhere)
        if re2.anywhere_before_crlf == re2.anywhere:
            return found
        return sql(
            "case when $crlf then $found_before else $found end",
            crlf=call("suffix", text, "\r\n"),
            found_before=_search(text, re2.anywhere_before_crlf),
            found=found,
        )

    def _re2_compiles(self, pattern: str) -> bool:
        if pattern not in self._compiles:
            try:
                self._session.fetch(sql("select $test", test=call("regexp_full_match", "", pattern)))
            except DataError:
                self._compiles[pattern] = False
            else:
                self._compiles[pattern] = True
        return self._compiles[pattern]

    def _function(self, regex: JavaRegex, whole: bool) -> str:
        key = regex.text, whole
        if key not in self._functions:
            name = f"java_regex_{len(self._functions)}"
            self._register(name, regex, whole)
            self._functions[key] = name
        return self._functions[key]

    def _register(self, name: str, regex: JavaRegex, whole: bool) -> None:
        import pyarrow as pa
        from regex import compile as compile_regex

        compiled = compile_regex(regex.backtracking)
        # Keeping the GIL stops a wait for it from counting against the timeout.
        match = partial(compiled.fullmatch if whole else compiled.search, concurrent=False)
        stopping = self._session.stopping

        def match_cells(cells: Any) -> Any:
            try:
                found = [
                    not stopping.is_set() and match(cell, timeout=_SECONDS_PER_CELL) is not None
                    for cell in cells.to_pylist()
                ]
            except TimeoutError:
                raise DataError(
                    f"the regex '{printable(regex.text)}' took more than {_SECONDS_PER_CELL:g} seconds "
                    "on one value; look for a repeat inside a repeat"
                ) from None
            return pa.array(found, pa.bool_())

        self._session.connection.create_function(name, match_cells, ["varchar"], "boolean", type=PythonUDFType.ARROW)


def _by_likes(text: Expr, likes: Likes, matched: Expr) -> Expr:
    """LIKE backtracks, so a long text is left to RE2."""
    tests = [sql("$text like $pattern", text=text, pattern=likes.wanted)]
    tests += [sql("not ($text like $pattern)", text=text, pattern=pattern) for pattern in likes.unwanted]
    short = sql("$bytes <= 200", bytes=call("strlen", text))
    return sql("case when $short then $liked else $matched end", short=short, liked=all_of(tests), matched=matched)


def _search(text: Expr, pattern: str) -> Expr:
    # DuckDB turns simple patterns into LIKE, and takes an empty part, as in `a()` or `ab|ab`, for an anchor.
    # It leaves a capturing group alone.
    return call("regexp_matches", text, f"({pattern})" if "(" in pattern or "|" in pattern else pattern)

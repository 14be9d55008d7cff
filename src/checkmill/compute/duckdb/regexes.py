"""Java regexes in DuckDB: by its own RE2 where that gives Java's answer, and by Python otherwise."""

from typing import Any

from duckdb.func import PythonUDFType
from sqlglot import exp

from checkmill.compute.duckdb.session import Session
from checkmill.errors import DataError
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.regex_likes import Likes
from checkmill.syntax.regex_timing import TimedRegex
from checkmill.syntax.sql import Expr, all_of, call, sql

_IN_PYTHON = "java_regex_"


class Regexes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._takes_empty: dict[str, bool | None] = {}
        """Whether each pattern matches the empty text. None if RE2 does not compile it."""
        self._functions: dict[tuple[str, bool], tuple[str, TimedRegex]] = {}

    def matches(self, text: Expr, regex: JavaRegex, *, whole: bool) -> Expr:
        re2 = regex.re2
        if not re2 or (takes_empty := self._tried(re2.whole if whole else re2.anywhere)) is None:
            return call(self._function(regex, whole), text)
        if whole:
            matched = _full_match(text, re2.whole, takes_empty)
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

    def _tried(self, pattern: str) -> bool | None:
        if pattern not in self._takes_empty:
            try:
                ((found,),) = self._session.fetch(sql("select $test", test=call("regexp_full_match", "", pattern)))
            except DataError:
                found = None
            self._takes_empty[pattern] = found
        return self._takes_empty[pattern]

    def _function(self, regex: JavaRegex, whole: bool) -> str:
        key = regex.text, whole
        if key not in self._functions:
            self._functions[key] = f"{_IN_PYTHON}{len(self._functions)}", TimedRegex(regex, whole=whole)
            self._register(*self._functions[key])
        name, timed = self._functions[key]
        timed.start_afresh()  # an engine serves many runs, and each plans its queries anew
        return name

    def _register(self, name: str, timed: TimedRegex) -> None:
        import pyarrow as pa

        stopping = self._session.stopping

        def match_cells(cells: Any) -> Any:
            return pa.array(timed.matches(cells.to_pylist(), stopping.is_set), pa.bool_())

        self._session.connection.create_function(name, match_cells, ["varchar"], "boolean", type=PythonUDFType.ARROW)


def is_in_python(node: Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.startswith(_IN_PYTHON)


def _full_match(text: Expr, pattern: str, takes_empty: bool) -> Expr:
    """Unlike `regexp_full_match`, this looks at each entry of a column's dictionary once, rather than at each row."""
    found = call("strlen", call("regexp_extract", text, rf"\A(?:{pattern})\z"))
    return sql("$found = $all" if takes_empty else "$found > 0", found=found, all=call("strlen", text))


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

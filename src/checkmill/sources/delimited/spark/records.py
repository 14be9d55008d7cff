"""The fields of records on Spark, and the lines of a quoted field joined into one record.

Spark's reader of whole files gives no line numbers, and mends undecodable bytes and skips rows with no account of
them. So it is given one record at a time.
"""

from checkmill.compute.cells import only_if
from checkmill.compute.scan import Scan
from checkmill.compute.spark.dialect import spark_sql
from checkmill.sources.delimited.grammar import Dialect, Patterns
from checkmill.sources.files.spark.lines import charset, decoded_lines
from checkmill.sources.files.spark.listing import Files
from checkmill.syntax.sql import Expr, all_of, call, column, literal, negation

_NUMBERED = """
select *, row_number() over (partition by file order by block, id, piece) as number from (
    select file, block, id, folders, is_undecoded,
        posexplode(regexp_extract_all(text || $ending, $line, 0)) as (piece, line)
    from $decoded)
"""
_ABOVE_FOOTER = """
select * from (select *, max(if(line rlike $written, number, 0)) over (partition by file) as ends_at from $numbered)
where number <= ends_at - $footer
"""
# A line turns being inside quotes at its start into being so at its end, in one of four ways: it keeps the state,
# swaps it, or sets it to either. So the state is the last one that was set, swapped by the lines since.
_JOINED = """
with flagged as (
    select *, number > $skip and $opens as opens, $goes_on as goes_on from (
        select *, regexp_replace(line, $line_break, '') as text from $numbered)
), turned as (
    select *, if(goes_on, $stays_open, opens) as stays from flagged
), swapped as (
    select *, sum(int(opens and not stays)) over earlier as swaps from turned
    window earlier as (partition by file order by number rows unbounded preceding)
), settled as (
    select *,
        pmod(swaps + coalesce(last(if(opens = stays, int(opens) - swaps, null), true) over earlier, 0), 2) = 1
        as is_open
    from swapped window earlier as (partition by file order by number rows unbounded preceding)
), started as (
    select *, not (goes_on and lag(is_open, 1, false) over (partition by file order by number)) as starts from settled
), gathered as (
    select *, max(if(starts, number, null)) over (partition by file order by number rows unbounded preceding) as first
    from started
), keyed as (
    select *, if(min(is_open) over (partition by file, first), number, first) as record from gathered
)
select file, 0 as block, record as id, count(*) as lines, max(is_undecoded) as is_undecoded,
    record <= $skip as is_title, first(folders) as folders,
    regexp_replace(array_join(sort_array(collect_list(struct(number, line))).line, ''), $line_break, '') as text
from keyed group by file, record
"""


def split(scan: Scan, text: Expr, dialect: Dialect, width: int) -> tuple[Expr, Expr]:
    """An array of a record's fields, and whether it has `width` of them and no flaw."""
    if dialect.widths:
        cuts = (call("btrim", call("substr", text, start + 1, size), dialect.padding) for start, size in dialect.cuts)
        fits = spark_sql("btrim(substr($text, $past), ' ') = ''", text=text, past=sum(dialect.widths) + 1)
        return scan.share(call("array", *cuts)), scan.share(fits)
    patterns, has_quote = Patterns(dialect, for_java=True), scan.share(_has_quote(text, dialect))
    # The corrupt-record column would not do: it stays empty for `1,"open` and for `"a" ,2`.
    whole = rf"(?s)\A(?:{patterns.sound}{patterns.delimiter}){{{width - 1}}}+{patterns.sound}\z"
    is_sound = scan.share(all_of([has_quote, call("rlike", text, whole)]))
    row = scan.share(_from_csv(text, is_sound, dialect, width))
    fields = spark_sql(
        """case when not $has_quote then split($text, $delimiter, -1) when $row is not null then array($values)
            else transform(regexp_extract_all($started, $written, 1),
                field -> if(field rlike $quoted, regexp_replace(field, $quoting, '$$1'), field)) end""",
        has_quote=has_quote,
        text=text,
        delimiter=patterns.delimiter,
        row=row,
        values=[spark_sql(f"ifnull($row.f{position}, '')", row=row) for position in range(width)],
        started=call("concat", dialect.delimiter, text),
        written=patterns.written,
        quoted=rf"\A{patterns.quoted}\z",
        quoting=patterns.quoting,
    )
    has_width = spark_sql("size($fields) = $width", fields=scan.share(fields), width=width)
    return scan.share(fields), scan.share(call("if", has_quote, is_sound, has_width))


def _from_csv(text: Expr, is_sound: Expr, dialect: Dialect, width: int) -> Expr:
    """Null where Spark misreads: U+FFFF ends its record, and an escape or a long delimiter upsets its quotes."""
    is_safe = [negation(call("contains", text, each)) for each in "\uffff" + dialect.escape]
    # The last option is otherwise NUL, which would be dropped from values.
    options = ["sep", dialect.delimiter.replace("\\", "\\\\"), "quote", dialect.quote, "escape", dialect.quote]
    options += ["charToEscapeQuoteEscaping", "\uffff"]
    row = call("from_csv", text, ", ".join(f"f{position} string" for position in range(width)), call("map", *options))
    return only_if(all_of([literal(len(dialect.delimiter) == 1), is_sound, *is_safe]), row)


def is_comment(text: Expr, dialect: Dialect) -> Expr:
    return call("startswith", text, dialect.comment) if dialect.comment else literal(False)


def runs_on(line: Expr, dialect: Dialect) -> Expr:
    """Whether a record's first line ends inside quotes."""
    patterns = Patterns(dialect, for_java=True)
    unclosed = call("rlike", line, rf"(?s)\A(?:{patterns.sound}{patterns.delimiter})*+{patterns.opened}\z")
    return all_of(
        [literal(dialect.multi_line), _has_quote(line, dialect), negation(is_comment(line, dialect)), unclosed]
    )


def _has_quote(text: Expr, dialect: Dialect) -> Expr:
    return call("contains", text, dialect.quote) if dialect.quote else literal(False)


def joined_lines(files: Files, encoding: str, ending: str, skip: int, footer: int, dialect: Dialect) -> Expr:
    """Records that may span lines, as the tokenizer finds them. Each file is one task, which can spill to disk."""
    decoded = decoded_lines(files, encoding, {"lineSep": ending, "encoding": charset(encoding)})
    numbered = spark_sql(_NUMBERED, decoded=decoded, ending=ending, line=r"[^\r\n]*+(?:\r\n?|\n)")
    if footer:
        numbered = spark_sql(_ABOVE_FOOTER, numbered=numbered, footer=footer, written=r"[^ \t\r\n]")
    text, patterns = column("text"), Patterns(dialect, for_java=True)
    in_quotes = call("concat", dialect.quote, text)
    return spark_sql(
        _JOINED,
        numbered=numbered,
        skip=skip,
        opens=runs_on(text, dialect),
        goes_on=call("rlike", in_quotes, rf"\A(?:{patterns.opened}\z|{patterns.quoted}(?:{patterns.delimiter}|\z))"),
        stays_open=runs_on(in_quotes, dialect),
        line_break=r"(?:\r\n?|\n)\z",
    )

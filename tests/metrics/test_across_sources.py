"""Foreign keys, reconciliations and queries, as rules."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import checkmill
from checkmill.databases.mysql.dialect import MySQLDialect
from tests.support.databases import on_databases
from tests.support.in_database import store

ALLOWED = {"enablers": {"allowSqlQueries": True}}
EVERY_TYPE = pa.table(
    {
        "id": [1, 2, 3, 9_007_199_254_740_993],
        "text": ["007", "", None, ' a,"b" '],
        "double": [0.1, 1e21, float("nan"), -0.0],
        "infinite": [float("inf"), float("-inf"), 1e-9, None],
        "float": pa.array([0.1, 16777216.0, None, 1e-9], pa.float32()),
        "money": pa.array([Decimal("1.50"), Decimal("100.00"), Decimal("-0.05"), None], pa.decimal128(10, 2)),
        "fine": pa.array([Decimal(0), Decimal("1e-9"), Decimal("10"), None], pa.decimal128(38, 12)),
        "flag": [True, False, None, True],
        "day": [date(2026, 1, 31), date(1, 1, 1), None, date(2024, 2, 29)],
        "clock": [datetime(2026, 1, 31), datetime(2026, 1, 31, 1, 2, 3, 400), None, None],
        "instant": [datetime(2026, 1, 31, 23, tzinfo=UTC), None, None, None],
    }
)


def run(tables, frames=None, settings=None, date="2026-01-31T00:00:00", **more):
    return checkmill.run({"job": "test", "tables": tables, **more}, settings or {}, reference_date=date, sources=frames)


def compared(own, other, settings=None, table=None, **rule):
    tables = {"t": {"key": ["id"], "rules": [{"id": "same", "sameAs": "other", **rule}], **(table or {})}, "other": {}}
    frames = {}
    for name, given in (("t", own), ("other", other)):
        if isinstance(given, dict | pa.Table):
            frames[name] = pa.table(given)
        else:
            tables[name]["path"] = str(given)
    return run(tables, frames, settings)


def check(result, check_id):
    return next(each for each in result.checks if each.check_id == check_id)


def rows(result, metric_id):
    return sorted([*each.row_data.values()] for each in result.errors if each.metric_id == metric_id)


def exported(table, path, writer):
    if writer == "duckdb":
        duckdb.connect().from_arrow(table).write_csv(str(path))
    elif writer == "pandas":
        table.to_pandas().to_csv(path, index=False)
    else:
        csv.write_csv(table, path)
    return path


def test_the_message_counts_each_kind_and_the_changes_by_column():
    own = {"id": [1, 2, 3, 4, 5, 5, None], "price": [1, 2, 3, 4, 5, 5, 0], "name": [*"abcdeez"]}
    other = {"name": [*"aBxezf"], "ID": [1, 2, 3, 5, None, 6], "price": [1, 2, None, 5, 0, 6]}

    result = compared(own, other)

    assert check(result, "same").message == (
        "6 of 7 rows fail (1 missing from other, 1 extra in other, 2 with a repeated key, "
        "2 changed: name in 2, price in 1); none may."
    )
    assert rows(result, "same") == [
        ["2", "name: b → B"],
        ["3", "price: 3 → null; name: c → x"],
        ["4", "missing from other"],
        ["5", "repeated: 2 in t, 1 in other"],
        ["6", "extra in other"],
    ]


@pytest.mark.parametrize("writer", ["duckdb", "arrow", "pandas"])
def test_a_table_equals_its_own_export(tmp_path, writer, engine_settings):
    table = EVERY_TYPE.drop_columns("double") if writer == "pandas" else EVERY_TYPE  # which writes NaN as null
    path = exported(table, tmp_path / "export.csv", writer)
    settings = engine_settings | {"dateTimeOptions": {"timeZone": "America/New_York"}}

    result = compared(table, path, settings)

    assert (result.problems, rows(result, "same"), result.metrics["same"].seen.rows) == ((), [], 4)


def test_two_exports_are_equal_however_they_spell_a_value(tmp_path):
    table = EVERY_TYPE.drop_columns(["double", "infinite", "float"])
    one, other = (exported(table, tmp_path / f"{each}.csv", each) for each in ("duckdb", "pandas"))
    assert compared(one, other).ok


@pytest.mark.parametrize("name", EVERY_TYPE.column_names[1:])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_change_in_any_type_is_found(tmp_path, name, kind):
    own = EVERY_TYPE.select(["id", name])
    other, path = own.set_column(1, name, own[name].take([1, 0, 2, 3])), tmp_path / f"other.{kind}"
    (csv.write_csv if kind == "csv" else parquet.write_table)(other, path)
    assert check(compared(own, path), "same").message == f"2 of 4 rows fail (2 changed: {name} in 2); none may."


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ([7], ["007"]),
        ([None, 1], ["n/a", "1"]),
        ([None, 1.0], ["n/a", "1"]),
        ([None, True], ["maybe", "yes"]),
        ([date(2026, 1, 31)], ["2026-01-31 12:00"]),
        ([date(2026, 1, 31)], [datetime(2026, 1, 31, 12)]),
        ([2**53 + 1], [str(2**53)]),
        (["1.10"], ["1.1"]),
        (["", "a"], [None, "a"]),
        (pa.array([Decimal(0)], pa.decimal128(38, 0)), pa.array([Decimal(-1)], pa.decimal128(38, 0))),
        (pa.array([Decimal(10**30)], pa.decimal128(38, 0)), pa.array([Decimal("0.5")], pa.decimal128(38, 20))),
        ([[1, 2]], [[2, 1]]),
        ([["a, b"]], [["a", "b"]]),
        ([["a", None]], [["a", "null"]]),
        ([[""], ["a"]], [[], ["a"]]),
        ([{"a": 1, "b": 2}], [{"b": 1, "a": 2}]),
        ([["a", "b"]], ['{"a,b"}']),
        ([["a", None]], ['{a,"NULL"}']),
        ([[1, 2]], ["1,2"]),
        ([b"ab"], [r"\x6163"]),
        ([time(1, 2, 30)], ["01:02:3"]),
    ],
)
def test_what_only_looks_alike_differs(own, other):
    ids = range(len(own))
    assert compared({"id": ids, "v": own}, {"id": ids, "v": other}).metrics["same"].result == 1


ALIKE = {
    "by_postgres": (["a", "b c", 'd,"e', "", None], r'{a,"b c","d,\"e","",NULL}'),
    "by_duckdb": (["b c", "it's", None], r"[b c, 'it\'s', NULL]"),
    "by_python": (["a", "it's", 'd,"e', None], """['a', "it's", 'd,"e', None]"""),
    "by_numpy": ([1.0, 1e21], "[1.e+00 1.e+21]"),
    "days": ([date(2026, 1, 31)], '["2026-01-31"]'),
    "wider": ([1, 2], [1.0, 2.0]),
    "in_any_order": ({"a": 1, "b": ["x"]}, {"B": ["x"], "a": Decimal("1.00")}),
    "bytes": (b"\x00\xffA", r"\x00ff41"),
    "time_in_database": (datetime(1970, 1, 1, 1, 2, 3, 500000), "01:02:03.5"),
}


def test_what_is_only_written_otherwise_is_equal(engine_settings):
    own, other = ({"id": [1, 2]} | {name: [pair[side], None] for name, pair in ALIKE.items()} for side in (0, 1))
    own["map"] = pa.array([[("b", 1), ("a", 2)], []], pa.map_(pa.string(), pa.int64()))
    other["map"] = pa.array([[("a", 2), ("b", 1)], []], own["map"].type)
    result = compared(own, other, engine_settings)
    assert (result.problems, rows(result, "same")) == ((), [])


def test_arrays_that_print_alike_are_not_repeated():
    cells = [["a, b"], ["a", "b"], [None], ["null"], [], [""], [""]]
    result = run({"t": {"rules": [{"id": "u", "unique": "v"}]}}, {"t": pa.table({"n": range(7), "v": cells})})
    assert [each[0] for each in rows(result, "u")] == ["5", "6"]


@on_databases("mariadb")
def test_mariadb_looks_a_parent_up_by_all_its_texts(database, monkeypatch):
    """By the first alone, it would compare all the rows that share it."""
    store(database, "t", pa.table({"a": ["x", "x"], "b": ["x", "y"]}))
    tables = {"t": {"connection": "db", "compute": "database", "rules": [{"references": {"a": "t.b", "b": "t.a"}}]}}
    sent, fetch = [], MySQLDialect.fetch
    monkeypatch.setattr(MySQLDialect, "fetch", lambda *given: sent.append(given[-1]) or fetch(*given))

    result = run(tables, connections=connections_of(database))

    assert rows(result, "t.references.a-b") == [["x", "y"]]
    assert any("+ CRC32(" in each for each in sent)


def test_a_parquet_file_with_json_and_times_equals_its_csv(tmp_path):
    table = duckdb.sql("""select 1 as id, '{"a":  1}'::json as j, time '01:02:03.5' as t""")
    table.write_parquet(str(tmp_path / "a.parquet"))
    (tmp_path / "a.csv").write_text('id,j,t\n1,"{""a"":  1}",01:02:03.500000\n')
    result = compared(tmp_path / "a.parquet", tmp_path / "a.csv")
    assert (result.problems, result.ok) == ((), True)


@pytest.mark.parametrize("start", [datetime(2026, 11, 1, 4, tzinfo=UTC), datetime(2026, 3, 8, 1)])
def test_hours_keep_apart_where_the_clocks_change(start):
    hours = [start + timedelta(hours=n) for n in range(4)]
    texts, settings = [each.isoformat() for each in hours], {"dateTimeOptions": {"timeZone": "America/New_York"}}
    result = compared({"id": hours, "v": hours}, {"id": texts, "v": [texts[n] for n in (0, 2, 1, 3)]}, settings)
    assert check(result, "same").message == "2 of 4 rows fail (2 changed: v in 2); none may."


def test_nanoseconds_that_differ_across_tables_prove_nothing():
    def table(*nanoseconds):
        return pa.table({"id": range(len(nanoseconds)), "v": pa.array(nanoseconds, pa.timestamp("ns"))})

    orphans = run({"t": {"rules": [{"references": {"v": "p.v"}}]}, "p": {}}, {"t": table(1), "p": table(2)})
    for result in (compared(table(1), table(2)), orphans):
        assert "differ only in nanoseconds" in result.problems[0]
    assert compared(table(1, 2), table(1, 2)).ok


def test_a_null_that_moved_to_another_column_is_found(engine_settings):
    result = compared(
        {"id": [1, 2], "a": [5, 1], "b": [None, 1]}, {"id": [1, 2], "a": [None, 1], "b": [5, 1]}, engine_settings
    )
    assert rows(result, "same") == [["1", "a: 5 → null; b: null → 5"]]


@pytest.mark.parametrize("read", [float, Decimal, str])
def test_numbers_may_differ_by_the_tolerance(read):
    own = {"id": [1, 2, 3, 4], "v": [1.0, 1.0, 1.0, None] if read is float else [Decimal(1)] * 3 + [None]}
    other = {"id": [1, 2, 3, 4], "v": [read(each) for each in ("1.01", "0.99", "1.02", "0")]}
    assert [each[0] for each in rows(compared(own, other, tolerance=0.01), "same")] == ["3", "4"]


def test_a_tolerance_excuses_no_infinity_no_text_and_no_long_id():
    own = {"id": [1], "x": [float("inf")], "code": ["1"], "big": [2**62]}
    other = {"id": [1], "x": [1.0], "code": ["2"], "big": [str(2**62 + 9)]}
    assert "changed: x in 1, code in 1, big in 1" in check(compared(own, other, tolerance=5), "same").message


def test_a_column_that_one_side_lacks_must_be_ignored():
    own, other = {"id": [1], "a": [1]}, {"id": [1], "loaded_at": [1]}
    assert "other lacks a, and t lacks loaded_at; if that is in order" in compared(own, other).problems[0]
    assert "neither source; did you mean 'loaded_at'?" in compared(own, other, ignore=["loded_at"]).problems[0]
    assert compared(own, other, ignore=["a", "loaded_at"]).ok


def test_two_empty_tables_prove_nothing():
    some = pa.table({"id": [1]})
    assert check(compared(some[:0], some[:0]), "same").status == "Error"
    assert check(compared(some[:0], some), "same").message.startswith("1 row fails (1 extra in other); none may.")


def test_a_group_that_only_the_other_table_has_fails_with_its_rows():
    result = compared({"id": [1], "g": ["a"]}, {"id": [1, 2], "g": ["a", "b"]}, by=["g"])
    assert [(each.group["g"], each.status) for each in result.group_checks] == [("b", "Failure"), ("a", "Success")]
    assert [dict(each.row_data) for each in result.findings["same"][0].rows] == [
        {"id": "2", "g": "b", "difference": "extra in other"}
    ]


def test_a_column_that_is_sensitive_on_either_side_is_masked():
    tables = {"t": {"key": ["id"], "rules": [{"sameAs": "other"}]}, "other": {"sensitiveColumns": ["id", "ssn"]}}
    result = run(tables, {"t": pa.table({"id": [1], "ssn": ["x1"]}), "other": pa.table({"id": [1], "ssn": ["x2"]})})
    assert rows(result, "t.sameAs.other") == [["***", "ssn: *** → ***"]]


def test_the_filters_of_a_parents_own_rules_leave_none_of_its_rows_out(tmp_path):
    for part in (1, 2):
        (tmp_path / f"p/part={part}").mkdir(parents=True)
        parquet.write_table(pa.table({"id": [part]}), tmp_path / f"p/part={part}/a.parquet")
    parent = {"path": str(tmp_path / "p"), "kind": "parquet", "rules": [{"notNull": "id", "where": "part = 1"}]}
    result = run({"t": {"rules": [{"references": {"id": "p.id"}}]}, "p": parent}, {"t": pa.table({"id": [1, 2, 3]})})
    assert rows(result, "t.references.id") == [["3"]]


def test_a_parent_that_cannot_be_read_spoils_only_its_rule(tmp_path):
    (tmp_path / "p.csv").write_text("id,name\n1,a\n2,b,c\n")
    tables = {
        "t": {"rules": [{"references": {"id": "p.id"}}, {"notNull": "id"}]},
        "p": {"path": str(tmp_path / "p.csv")},
    }
    result = run(tables, {"t": pa.table({"id": [1]})})
    assert [each.status for each in result.checks] == ["Error", "Success"]
    assert len(result.problems) == 1


ORDERS = pa.table(
    {
        "id": [1, 2, 3, 4],
        "day": [date(2026, 1, 30), *[date(2026, 1, 31)] * 3],
        "amount": [-1, -2, -3, 4],
        "card": ["4111", "4222", "4333", "4444"],
    }
)


def connections_of(database):
    return {"db": {key: value for key, value in database.connection.items() if key != "id"} | {"kind": database.kind}}


def in_database(database, *rules, **table):
    store(database, "orders", ORDERS)
    tables = {"orders": {"connection": "db", "rules": list(rules), **table}}
    return run(tables, settings=ALLOWED, connections=connections_of(database))


@on_databases("postgres", "mariadb", "sqlite")
def test_a_query_sees_the_slice_and_the_where_of_its_table(database):
    query = "select id from {{ orders }} where {{orders}}.amount < 0 -- refunds;"
    result = in_database(database, {"id": "q", "noRows": query, "fail": "50%"}, slice="day", where="id <> 3")
    assert (result.problems, rows(result, "q")) == ((), [["2"]])
    assert check(result, "q").message == "1 of 2 rows (50%) fails; at most 50% may."


@on_databases("postgres")
def test_a_query_is_the_databases_own_sql_and_cannot_write(database):
    database.sql("create sequence counter")
    counter = f"{database.connections['postgres'][0]['schema']}.counter"
    own = {"id": "own", "noRows": "select id::text || '!' as id from {{ orders }} where id::text ~ '^1'"}
    writes = {"id": "writes", "noRows": f"select nextval('{counter}') from {{{{ orders }}}}"}

    result = in_database(database, own, writes)

    assert rows(result, "own") == [["1!"]], result.problems
    assert check(result, "writes").status == "Error"
    assert database.sql("select is_called from counter") == [{"is_called": False}]


@on_databases("postgres")
@pytest.mark.parametrize(
    ("outputs", "shown"),
    [
        ("*", ["1", "2026-01-30", "-1", "***"]),
        ("card as id", ["***"]),
        ("id, o::text", ["1", "***"]),
        ("id, length(card)", ["1", "***"]),
        ("o::text as amount", ["***"]),
        ("(json_each_text(json_build_object('a', card))).*, id", ["***"] * 3),
    ],
)
def test_a_query_shows_nothing_that_may_be_sensitive(database, outputs, shown):
    rule = {"id": "q", "noRows": f"select {outputs} from {{{{ orders }}}} o where id = 1"}
    assert rows(in_database(database, rule, sensitiveColumns=["card"]), "q") == [shown]


@on_databases("postgres")
def test_nor_what_it_names_by_its_place(database):
    rule = {"id": "q", "noRows": "select id from {{ orders }} o (n, d, a, id) where n = 1"}
    assert rows(in_database(database, rule, sensitiveColumns=["card"]), "q") == [["***"]]


@on_databases("postgres", "mariadb", "sqlite")
def test_a_query_on_a_slice_may_start_with_a_with_and_end_with_a_comment(database):
    query = "/* refunds */ WITH low as (select * from {{ orders }} where amount < -2) select id from low; -- few"
    result = in_database(database, {"id": "q", "noRows": query}, slice="day")
    assert (result.problems, rows(result, "q")) == ((), [["3"]])


@on_databases("postgres")
def test_a_query_may_select_a_name_twice(database):
    query = "select a.id, b.id from {{ orders }} a join {{ orders }} b on a.amount = 4 and b.amount = -1"
    result = in_database(database, {"id": "q", "noRows": query})
    assert [dict(each.row_data) for each in result.errors] == [{"id": "4", "id_": "1"}]


@on_databases("postgres")
def test_a_table_equals_its_copy_in_postgres_and_in_a_file(database, tmp_path):
    database.sql(
        "create table t (id char(3), tags text[], data bytea, at time, doc jsonb, span interval, u uuid)",
        """insert into t values ('a', '{"b, c",NULL}', '\\x00ff', '01:02:03.5', '{"a": [1]}', '1 year 2 hours',
        gen_random_uuid())""",
        "create table u as select id, '{b,c,NULL}'::text[] as tags from t",
    )
    with database.connect() as connection, connection.cursor().copy("copy t to stdout csv header") as copy:
        (tmp_path / "t.csv").write_bytes(b"".join(copy))
    rules = [{"id": "file", "sameAs": "file"}, {"id": "u", "sameAs": "u", "ignore": ["data", "at", "doc", "span", "u"]}]
    tables = {
        "t": {"connection": "db", "key": "id", "rules": rules},
        "u": {"connection": "db", "compute": "database"},
        "file": {"path": str(tmp_path / "t.csv")},
    }

    result = run(tables, connections=connections_of(database))

    assert (result.problems, check(result, "file").status) == ((), "Success")
    assert rows(result, "u") == [["a", 'tags: ["b, c",null] → ["b","c",null]']]


@pytest.mark.parametrize(
    ("rule", "other"),
    [
        ({"noRows": "select id from {{ other }} where amount > 100"}, {}),
        ({"noRows": "select id from {{ other }} o group by id having sum(o.amount) > 100"}, {}),
        ({"sameAs": "other"}, {"where": "amount < 100"}),
        ({"sameAs": "other"}, {"slice": "day"}),
    ],
)
def test_a_row_that_is_left_out_for_unreadable_text_might_have_failed(rule, other):
    table = pa.table({"id": [1, 2], "amount": ["1", "1,200"], "day": ["2026-01-31", "31.01.2026"]})

    def checked(**more):
        tables = {"t": {"key": "id", "rules": [{"id": "r", **rule, **more}]}, "other": other}
        return check(run(tables, {"t": table[:1], "other": table}, ALLOWED), "r")

    assert checked().status == "Error"
    assert checked().message.endswith("set skipUnreadable: true on the rule.")
    assert checked(skipUnreadable=True).status == "Success"


def test_a_hint_names_the_key_of_a_rule(caplog):
    rules = [{"id": "fresh", "fresh": {"day": "1d"}}, {"type": {"day": "date"}}]
    result = run({"t": {"rules": rules}}, {"t": pa.table({"day": ["31.01.2026"]})})
    assert "; set format to " in check(result, "fresh").message
    assert "; set format to " in caplog.text


def test_a_query_on_an_empty_table_proves_nothing():
    tables = {"t": {"rules": [{"id": "q", "noRows": "select * from {{ t }} where amount < 0"}]}}
    assert check(run(tables, {"t": ORDERS[:0]}, ALLOWED), "q").status == "Error"


def test_the_rows_of_a_query_are_rejected_by_key_or_by_the_columns_that_it_has(tmp_path):
    rules = [
        {"id": "keyed", "noRows": "select id, -amount as amount from {{ t }} where amount = -2"},
        {"id": "thin", "noRows": "select day, count(*) as n from {{ t }} group by day having count(*) < 2"},
    ]
    run({"t": {"key": ["id"], "rules": rules, "rejects": str(tmp_path / "bad.parquet")}}, {"t": ORDERS}, ALLOWED)
    rejected = parquet.read_table(tmp_path / "bad.parquet").to_pylist()
    assert {each["id"]: each["failed_rules"] for each in rejected} == {1: ["thin"], 2: ["keyed"]}

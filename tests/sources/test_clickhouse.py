"""ClickHouse, on its own engine."""

import json
import ssl
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import pytest
import trustme

from checkmill.errors import DataError
from tests.sources.test_table_vendors import EXPECTED, QUERIES, ZONE
from tests.support import clickhouse, portable
from tests.support.clickhouse import CUT, PASSWORD
from tests.support.in_process import call  # noqa: F401
from tests.support.servers import free_port, require, running
from tests.support.tables import contents, job_of, results, run_job, wire_to
from tests.support.tls import behind_tls
from tests.support.web import Web

pytestmark = pytest.mark.xdist_group("clickhouse")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    require(find_spec("chdb"), "chdb")
    folder, address = tmp_path_factory.mktemp("clickhouse"), f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-P", clickhouse.__file__, address.partition(":")[2], folder / "data"]
    connection = {"id": "db", "url": f"{address}/shop", "username": "dq", "password": PASSWORD}
    with httpx.Client(auth=("dq", PASSWORD), trust_env=False, timeout=60) as client:

        def sql(*statements):
            answers = [client.post(f"http://{address}", content=each) for each in statements]
            assert [each.text for each in answers if each.is_error] == []
            return answers[-1].text

        with running(command, lambda: sql("create database if not exists shop"), folder / "log"):
            yield SimpleNamespace(kind="clickhouse", address=address, connection=connection, sql=sql)


def to(server, **keys):
    return {"clickhouse": [server.connection | keys]}


def selected(server, query, **keys):
    return contents(to(server), {"query": query, **keys}, zone=ZONE, queries=True)


def failure(connections, source):
    with pytest.raises(DataError) as caught:
        contents(connections, source, queries=True)
    return str(caught.value)


def test_types(server):
    assert selected(server, QUERIES["clickhouse"]) == EXPECTED
    cases = {
        "toUInt8(255)": ("short", "255"),
        "toInt128(-1)": ("decimal(38, 0)", "-1"),
        "toFloat32(0.5)": ("float", "0.5"),
        "true": ("boolean", "true"),
        "toDate('2026-01-31')": ("date", "2026-01-31"),
        "toDateTime64('2026-01-31 05:00:00.123', 3, 'UTC')": ("timestamp", "2026-01-31 00:00:00.123"),
        "null::Nullable(Int32)": ("integer", None),
        "null": ("string", None),
        "'b'::Enum('a', 'b')": ("string", "b"),
        "toFixedString('a', 3)": ("string", "a"),
        "map('a', 1)": ("string", "{'a':1}"),
        "[[toDate('2026-01-31')], []]": ("array<array<date>>", "[[2026-01-31], []]"),
    }
    query = "select " + ", ".join(f"{value} as c{number}" for number, value in enumerate(cases))
    assert list(selected(server, query).values()) == list(cases.values())
    assert selected(server, "select [1, 2] as a", options=["customSchema=a string"]) == {"a": ("string", "[1,2]")}


def test_bytes_that_are_not_utf8_are_escaped_and_counted(server, caplog):
    rows = "from (select arrayJoin(['Zoë', unhex('61ff'), unhex('61fe'), null]) as s)"
    assert selected(server, f"select s, [s] as list, s::Nullable(FixedString(4)) as fixed {rows}") == {
        "s": ("string", "Zoë", r"a\xff", r"a\xfe", None),
        "list": ("array<string>", "[Zoë]", r"[a\xff]", r"[a\xfe]", "[null]"),
        "fixed": ("string", "Zoë", r"a\xff", r"a\xfe", None),
    }
    assert caplog.messages == [
        rf"Source 's0': 2 values of the column '{name}' had bytes that are not UTF-8, which are written as in \xff"
        for name in ("s", "list", "fixed")
    ]


def test_null_in_variant_and_dynamic_stays_null(server):
    server.sql(
        "create table shop.mixed (v Variant(String, Int64), d Dynamic, list Array(Dynamic)) engine = Memory",
        "insert into shop.mixed values (null, null, [null]), ('', '', []), (7, 7, [7])",
    )
    assert contents(to(server), {"table": "mixed"}) == {
        "v": ("string", None, "", "7"),
        "d": ("string", None, "", "7"),
        "list": ("array<string>", "[null]", "[]", "[7]"),
    }


@pytest.mark.parametrize("user", ["dq", "reader"])
def test_a_table_has_its_materialized_and_alias_columns(server, user):
    columns = "n Int32, twice Int32 materialized n * 2, `a {0}` Int32 alias n + 1, raw String ephemeral"
    server.sql(
        f"create table shop.{user} ({columns}, tags Nested(name String)) engine = MergeTree order by n",
        f"insert into shop.{user} (n, tags.name) values (1, []), (2, ['x'])",
    )
    source = {"table": user, "where": "twice > 2 and toString(n) like '%'"}
    assert contents(to(server, username=user), source) == {
        "n": ("integer", "2"),
        "twice": ("integer", "4"),
        "a {0}": ("integer", "3"),
        "tags.name": ("array<string>", "[x]"),
    }
    by_url = {"sqlalchemy": [server.connection | {"url": f"clickhouse+http://{server.address}/shop"}]}
    assert results(run_job(job_of(by_url, source))) == {"rows0": 1}


def test_a_session_can_only_read(server):
    source = {"table": "(select toInt32(getSetting('readonly')) as level) own", "where": "own.level > 0"}
    assert contents(to(server), source, queries=True) == {"level": ("integer", "2")}


def test_each_failure_names_its_cause_and_no_secret_or_cell(server):
    assert failure(to(server, password="hunter2"), {"table": "t"}).endswith("dq:***: Authentication failed")
    assert failure(to(server), {"table": "absent"}).endswith("does not exist. (UNKNOWN_TABLE)")
    assert "`misspelt`" in failure(to(server), {"table": "system.one", "where": "misspelt = 1"})
    among_rows = {"query": "select toInt8(concat('a cell', toString(number))) as n from numbers(3)"}
    assert failure(to(server), among_rows).endswith("reading failed: Cannot parse string ...")
    assert "Connection refused" in failure(to(server, url=f"127.0.0.1:{free_port()}"), {"table": "t"})
    with Web().serving() as other:
        for other.always in (200, 400):
            assert failure(to(server, url=other.address), {"table": "t"}).endswith("the url must name the HTTP port")


def test_an_answer_that_is_cut_short_is_not_taken_for_whole(server):
    assert failure(to(server), {"query": f"select 1 {CUT}"}).endswith("the answer was cut short")
    with wire_to(server, limit=1_000_000) as (_, connections):
        assert failure(connections, {"query": "select randomPrintableASCII(20) from numbers(100000)"}).endswith(
            "the answer was cut short"
        )


def test_a_query_that_is_given_up_is_killed(server):
    query = "select max(sleepEachRow(0.01)) as nap from numbers(10000) settings max_block_size = 1"
    assert "nothing came for 1 s" in failure(to(server), {"query": query, "options": ["queryTimeout=1"]})
    running = "select count() from system.processes where query like '%as nap' || ' from%' and not is_cancelled"
    assert server.sql(running) == "0\n"


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_tls_is_verified_as_asked_and_no_proxy_is_used(server, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("https_proxy", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "none")
    one = {"table": "system.one"}
    with behind_tls(context, server.address) as address:
        for parameter in (f"sslrootcert={tmp_path}/ca.pem", "sslmode=none"):
            assert contents(to(server, url=f"{address}?ssl=true&{parameter}"), one) == {"dummy": ("short", "0")}
        assert "CERTIFICATE_VERIFY_FAILED" in failure(to(server, url=f"{address}?ssl=true"), one)
        assert "readable file" in failure(to(server, url=f"{address}?ssl=true&sslrootcert=absent.pem"), one)


def test_without_its_client_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "clickhouse_connect", None)
    connections = {"clickhouse": [{"id": "db", "url": f"127.0.0.1:{free_port()}"}]}
    assert failure(connections, {"table": "t"}).endswith("pip install 'checkmill[clickhouse]'")


def test_the_portable_core_agrees_with_duckdb(server, caplog):
    types = "Int32", "Int8", "Int64", "Decimal(10, 2)", "Float64", "Bool", "String", "Date", "DateTime64(6, 'UTC')"
    columns = ", ".join(f"{name} Nullable({kind})" for name, kind in zip(portable.COLUMNS, types, strict=True))
    rows = "\n".join(json.dumps(row) for row in portable.ROWS)
    server.sql(
        "create database core",
        f"create table core.checkmill_test ({columns}) engine Memory",
        f"insert into core.checkmill_test format JSONCompactEachRow {rows}",
    )
    portable.agrees_with_duckdb(to(server, schema="core"))
    assert [each for each in caplog.messages if "query fails" in each] == []


def test_no_rows_and_overflow_give_what_duckdb_does(server):
    """Of columns that are not Nullable, ClickHouse's own minimum is then 0, and its sum wraps round."""
    server.sql(
        "create table shop.plain (id UInt64, d Decimal(38, 0), day Date, twice UInt64 alias id * 2) engine Memory",
        f"insert into shop.plain values ({2**64 - 1}, {9 * 10**37}, '2026-03-08'), (2, {9 * 10**37}, '2026-03-07')",
    )
    cases = [(kind, [name], {}) for kind in ("minNumber", "sumNumber", "stdNumber") for name in ("id", "d", "twice")]
    cases.append(("freshness", ["day"], {}))
    inside, local = (
        portable.outcome(portable.job_on(to(server), cases, each, [{}, {"filter": "id = 1"}], table="plain"))
        for each in ("database", "local")
    )
    assert (portable.differences(inside, local), inside["sumNumber_d_0", None][0]) == ({}, "1.8e+38")


def test_rules_are_drafted_for_its_tables_whose_primary_key_is_only_an_order(server, project, call, monkeypatch):  # noqa: F811
    server.sql(
        "create database drafts",
        "create table drafts.Events (n Int32) engine MergeTree primary key n as select number % 5 from numbers(50)",
        "create view drafts.recent as select 1",
    )
    monkeypatch.setenv("URL", url := f"clickhouse://dq:{quote(PASSWORD)}@{server.address}/drafts")
    assert call("suggest", "--rules", url, "-o", "checks").stdout.count("Wrote") == 1
    text = (project.path / "checks/events.yml").read_text()
    assert ("table: Events" in text, "key:" in text, "between: {n" in text.replace("'", "")) == (True, False, True)
    assert call("run", "checks", "--fail-on", "all").returncode == 0

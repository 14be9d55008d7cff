import pytest

import checkmill
from checkmill.errors import ConfigError

ROW_COUNT = {"rowCount": [{"id": "m", "source": "orders"}]}
SUM = {"sumNumber": [{"id": "m", "source": "orders", "columns": ["amount"]}]}
SCHEMA = [{"name": "id", "type": "integer"}, {"name": "amount", "type": "decimal(9, 2)"}]


@pytest.fixture
def run(tmp_path):
    def run(content, metrics=SUM, **keys):
        path = tmp_path / "orders.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        job = {
            "jobId": "job",
            "schemas": [{"id": "order", "kind": "delimited", "schema": SCHEMA}],
            "sources": {"file": [{"id": "orders", "kind": "delimited", "path": str(path), "header": True} | keys]},
            "metrics": {"regular": metrics},
        }
        return checkmill.run(job, settings={})

    return run


@pytest.mark.parametrize("keys", [{}, {"schema": "order"}])
def test_a_spreadsheet_export(run, keys):
    content = "\ufeffOrders;\r\n;\r\nid;amount\r\n1;1,5\r\n2;2,25\r\n"
    assert run(content, options=["decimalSeparator=,"], **keys).metrics["m"].result == 3.75


@pytest.mark.parametrize("content", ["id,amount\n1,2\n,\n", "id,amount\r1,2\r,\r"])
def test_rows_are_counted_though_no_column_is_read(run, content):
    assert run(content, ROW_COUNT).metrics["m"].result == 2


def test_a_column_that_no_metric_reads_must_fit_its_type(run):
    (problem,) = run("1,2\n1.5,3\n", schema="order", header=False).problems
    assert "orders.csv, line 2, column 'id' does not fit the type integer" in problem


def test_a_column_that_no_metric_reads_must_be_utf8(run):
    (problem,) = run(b"id,amount\n" + b"1,2\n" * 300 + b"\xff,3\n").problems
    assert "line 302 is not valid UTF-8" in problem


@pytest.mark.parametrize(
    ("content", "keys", "warning"),
    [
        (
            "id,amount\n",
            {"options": ["nulValue=NA"]},
            "nulValue has no effect on the DuckDB engine; did you mean",
        ),
        (
            "id,amount\n",
            {"options": ["dateFormat=d/M/yyyy"]},
            "dateFormat has no effect, since no schema declares",
        ),
        ("id, amount\n1, 2\n", {}, "set the source's delimiter to ', '"),
        ('id, amount, note\n1, 2,"a, b"\n', {}, "set the source's delimiter to ', '"),
        (",id,amount\n0,1,2\n", {"schema": "order"}, "has no name in the header, and is not read"),
        ("id,amount\n", {"header": False, "schema": "order"}, "line 1 holds the schema's names"),
    ],
)
def test_warnings_name_the_source(run, caplog, content, keys, warning):
    run(content, **keys)
    assert any(message.startswith("Source 'orders'") and warning in message for message in caplog.messages)


def test_points_between_thousands_are_unreadable_under_a_decimal_comma(run):
    total = {"sumNumber": [{"id": "m", "source": "orders", "columns": ["amount"]}]}
    record = run("id;amount\n1;1.234,5\n2;1.200\n3;2,5\n", total, options=["decimalSeparator=,"]).metrics["m"]
    (found,) = record.seen.unreadable
    assert (record.result, found.cells, "between" in found.spelling) == (2.5, 2, True)


DAY_FIRST = "id,day\n1,31.01.2026\n2,01.02.2026\n"
SET_PATTERN = (
    "Metric 'm' cannot read 2 cells of 'day' as {} "
    '(they seem to be written day first; set params.dateFormat to "d.M.yyyy")'
)
USE_PATTERN = (
    "The filter of metric 'm' cannot read 2 cells of 'day' as a date "
    '(they seem to be written day first; use to_timestamp(day, "d.M.yyyy"))'
)


@pytest.mark.parametrize(
    ("kind", "keys", "warnings"),
    [
        ("freshness", {}, [SET_PATTERN.format("a date in the pattern ISO 8601")]),
        (
            "formattedDate",
            {"params": {"dateFormat": "yyyy-MM-dd"}},
            [SET_PATTERN.format("a date in the pattern yyyy-MM-dd")],
        ),
        ("formattedDate", {"params": {"dateFormat": "dd.MM.yyyy"}}, []),
        ("nullValues", {}, []),
        ("nullValues", {"filter": "day > date'2026-01-01'"}, [USE_PATTERN]),
        ("nullValues", {"filter": "year(day) = 2026"}, [USE_PATTERN]),
        ("nullValues", {"filter": "day = '31.01.2026'"}, []),
        ("nullValues", {"filter": """to_timestamp(day, "d.M.yyyy") > date'2026-01-01'"""}, []),
    ],
)
def test_text_is_doubted_where_it_is_taken_for_dates(run, caplog, kind, keys, warnings):
    assert run(DAY_FIRST, {kind: [{"id": "m", "source": "orders", "columns": ["day"], **keys}]}).complete
    assert caplog.messages == warnings


@pytest.mark.parametrize(("content", "warnings"), [(DAY_FIRST, [USE_PATTERN]), ("day\n2026-2-1", [])])
def test_the_dates_of_a_filter_source_are_doubted(tmp_path, caplog, content, warnings):
    (tmp_path / "in.csv").write_text(content)
    job = {
        "jobId": "job",
        "sources": {"file": [{"id": "all", "kind": "delimited", "path": str(tmp_path / "in.csv"), "header": True}]},
        "virtualSources": [{"id": "new", "kind": "filter", "parentSources": ["all"], "expr": ["day >= '2026-02-01'"]}],
        "metrics": {"regular": {"rowCount": [{"id": "m", "source": "new"}]}},
    }
    assert checkmill.run(job, settings={}).complete
    assert caplog.messages == warnings


def test_all_faults_are_listed_at_once(run):
    options = ["mode=lax", "encoding=base64", "skipRows=-1", "dateFormat=YYYY", "multiline=1", "comment=//"]
    with pytest.raises(ConfigError) as raised:
        run("", header=False, delimiter="", options=options)
    assert len(raised.value.faults) == 8
    assert "set header to true, give a schema, or both" in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"delimiter": ";", "options": ["sep=|"]}, "the option sep contradicts"),
        ({"delimiter": '"'}, "cannot be both the delimiter and the quote"),
    ],
)
def test_keys_must_agree(run, keys, says):
    with pytest.raises(ConfigError, match=says):
        run("", **keys)


@pytest.mark.parametrize("keys", [{}, {"schema": "order"}])
def test_the_rows_are_parsed_once_however_many_queries_follow(run, caplog, keys):
    names = ("duplicateValues", "distinctValues", "topN", "nullValues", "medianValue")
    metrics = {name: [{"id": name, "source": "orders", "columns": ["amount"]}] for name in names}
    with caplog.at_level("DEBUG", "checkmill"):
        result = run("id,amount\n1,2\n2,2\n3,\n", metrics, keyFields=["id"], **keys)
    assert {error.metric_id for error in result.errors} == set(names)
    assert sum(message.lower().count("read_csv(") for message in caplog.messages) == 1

"""Drift checks in whole runs, backfills and backtests, and the examples of their page."""

import re
import shlex
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import checkmill

PAGE = (Path(__file__).parents[2] / "docs/drift.md").read_text(encoding="utf-8")
RULES, COMMANDS, OUTPUT, CHECKS = (
    re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("yaml", "sh", "text", "hocon")
)
SOURCE = "sources.file: [{id: flights, kind: delimited, path: flights.csv, header: true, slice: day}]"
VERDICTS = """select reference_date, check_id, '', status, message from results_check union all
    select reference_date, check_id, group_values, status, message from results_check_group order by 1, 2, 3"""


def write_flights(project, drifted=(31,), empty=()):
    lines = ["day,origin,distance,carrier"]
    for day in (each for each in range(1, 32) if each not in empty):
        origins = ["JFK"] * 97 + ["LGA"] * 2 + ["EWR"] if day in drifted else ["JFK", "LGA", "EWR"] * 33 + ["EWR"]
        lines += (
            f"{date(2025, 12, 31) + timedelta(day)},{each},{n * 20},{'AB'[n % 2]}" for n, each in enumerate(origins)
        )
    project.write("flights.csv", "\n".join(lines))


def job(project, checks, more=""):
    project.write("job.conf", f"jobConfig {{\njobId: flights\n{SOURCE}\n{checks}\n{more}\n}}")


def backfill(call, *options, first="2026-01-01"):
    return call("backfill", "-a", "app.conf", "-j", "job.conf", "-m", "--from", first, "--to", "2026-01-31", *options)


def failures(project):
    return project.query(
        "select check_id, message from results_check where status <> 'Success' order by reference_date"
    )


def test_the_rules_of_the_page(project, call):
    write_flights(project)
    project.write("flights.yml", RULES)
    filled, run = [call(*shlex.split(line)[1:]) for line in COMMANDS.splitlines()]
    assert (filled.returncode, run.returncode) == (0, 1)
    assert OUTPUT in run.stdout


def test_the_job_of_the_page_and_its_backtest(project, call):
    write_flights(project, drifted=(20, 31))
    job(project, CHECKS)
    backfill(call)
    assert failures(project) == [("origin_mix", "origin: JFK is 97% of rows, usually 33%.")] * 2
    names = "select distinct metric_id, metric_name, check_name from results_metric_regular, results_check order by 1"
    assert project.query(names) == [(f"{each}.profile", "PROFILE", "DRIFT") for each in ("long_haul", "origin_mix")]

    def would_fail():
        shown = call("backtest", "-a", "app.conf", "-j", "job.conf", "--check", "origin_mix").stdout
        return shown.count("JFK is 97% of rows")

    assert would_fail() == 2
    assert call("mark", "flights", "origin_mix", "2026-01-20", "--as", "normal", "-a", "app.conf").returncode == 0
    assert would_fail() == 0


def test_a_backfill_gives_the_verdicts_of_single_runs(project, call):
    write_flights(project, drifted=(4, 24, 26, 28, 29, 30, 31), empty=(27,))
    whole, grouped = (
        "{id: a, source: flights, column: origin",
        "{id: b, source: flights, column: origin, groupBy: [carrier]",
    )
    job(project, f"checks.trend.drift: [{whole}, minHistory: 5}}, {grouped}, minHistory: 5}}]")
    backfill(call)
    call("mark", "flights", "a", "2026-01-04", "--as", "normal", "-a", "app.conf")
    call("mark", "flights", "b", "2026-01-28", "--as", "incident", "--group", "carrier=A", "-a", "app.conf")
    backfill(call, first="2026-01-22")
    in_one_pass = project.query(VERDICTS)
    for day in range(22, 32):
        call("run", "-a", "app.conf", "-j", "job.conf", "-d", f"2026-01-{day}")

    assert project.query(VERDICTS) == in_one_pass
    letters = {}
    for _, check_id, group, status, _ in in_one_pass:
        letters[check_id + group] = letters.get(check_id + group, "")[-7:] + status[0]
    assert letters == {
        "a": "SSSESSSS",
        "b": "FSFEFFFS",
        'b{"carrier":"A"}': "SFSFFFFS",
        'b{"carrier":"B"}': "SFSFFFSS",
    }


def test_no_rows_pass_only_if_that_is_allowed(project, call):
    write_flights(project, empty=(31,))
    keys = "source: flights, column: origin"
    job(project, f"checks.trend.drift: [{{id: a, {keys}}}, {{id: b, {keys}, allowEmpty: true}}]")
    call("run", "-a", "app.conf", "-j", "job.conf", "-m", "-d", "2026-01-31")
    ((check_id, message),) = failures(project)
    assert check_id == "a" and message.startswith("origin has no values to compare, but a.profile looked at no rows")


def test_with_no_storage_it_cannot_be_judged():
    result = checkmill.check(pa.table({"origin": ["JFK"]}), [{"drift": "origin", "id": "mix"}])
    assert (result.checks[0].status, result.skipped_checks) == ("Error", ("mix",))
    assert "no storage" in result.checks[0].message


def run_on_frame(check, **parts):
    config = {"jobId": "j", "checks": {"trend": {"drift": [{"id": "mix", **check}]}}, **parts}
    return checkmill.run(config, sources={"t": pa.table({"email": ["secret@example.org"], "n": [1]})})


def test_its_metric_takes_no_id_of_the_job():
    metrics = {"regular": {"rowCount": [{"id": each, "source": "t"} for each in ("mix", "mix.profile")]}}
    result = run_on_frame({"source": "t", "column": "n"}, metrics=metrics)
    assert result.metrics[result.checks[0].base_metric].metric_name == "PROFILE"
    assert len(result.metrics) == 3


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ({"source": "t"}, "it needs a source and a column"),
        ({"source": "tt", "column": "n"}, "source: there is no source 'tt'"),
        ({"source": "t", "column": ["n"]}, "column: expected"),
        ({"source": "t", "column": "n", "filter": "n >"}, r"drift\[0\].filter"),
        ({"source": "t", "column": "n", "sensitivity": "hi"}, "not one of low, medium, high"),
        ({"metric": "rows"}, "is of kind rowCount, and this takes profile"),
        ({"metric": "shares", "column": "n"}, "column belongs to that metric"),
    ],
)
def test_faults_of_a_check(check, fault):
    regular = {
        "rowCount": [{"id": "rows", "source": "t"}],
        "profile": [{"id": "shares", "source": "t", "columns": ["n"]}],
    }
    with pytest.raises(checkmill.ConfigError, match=fault):
        run_on_frame(check, metrics={"regular": regular})


def test_a_sensitive_column_is_refused_at_validation(project, call):
    project.write(
        "r.yml",
        "tables:\n t:\n  path: t.csv\n  where: id > 0\n  sensitiveColumns: EMAIL\n  rules:\n  - drift: [id, email]",
    )
    process = call("validate", "r.yml")
    assert process.returncode == 2
    assert re.search("line 7.*the column 'email' is sensitive", process.stdout + process.stderr)


def test_a_column_that_is_derived_from_a_sensitive_one_is_refused():
    derived = {"id": "v", "kind": "select", "parentSources": ["t"], "expr": ["upper(email) as loud"]}
    sources = {"frame": [{"id": "t", "sensitiveColumns": ["email"]}]}
    result = run_on_frame({"source": "v", "column": "loud"}, sources=sources, virtualSources=[derived])
    assert result.checks[0].status == "Error" and "the column 'loud' is sensitive" in result.checks[0].message
    assert "secret@" not in repr(vars(result)).lower()


def test_no_other_check_or_metric_quotes_a_profile():
    profile = [{"id": "m", "source": "t", "columns": ["a"]}]
    config = {
        "jobId": "j",
        "metrics": {"regular": {"profile": profile}, "composed": [{"id": "twice", "formula": "2 * {{ m }}"}]},
        "checks": {
            "snapshot": {
                "withinLimits": [{"id": "few", "metric": "m"}],
                "equalTo": [{"id": "none", "metric": "m", "threshold": 0}],
            },
            "expression": [{"id": "many", "formula": "{{ twice }} > 9"}],
        },
    }
    result = checkmill.run(config, sources={"t": pa.table({"a": ["JFK"]})})
    assert [each.status for each in result.checks] == ["Failure"] * 3
    assert "JFK" not in repr((result.checks, result.metrics["twice"]))

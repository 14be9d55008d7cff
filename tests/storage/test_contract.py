"""What every backend must do. The machine's zone, and each server's, is not UTC."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest

import checkmill
from checkmill.feedback import Feedback, Mark, Mute
from checkmill.groups import Group
from checkmill.history import Point, Reach, columns_text
from checkmill.job.loading import load_settings
from checkmill.results import (
    CheckResult,
    Explanation,
    Finding,
    JobState,
    MetricResult,
    RunResult,
    Seen,
    Status,
    Unreadable,
)
from checkmill.storage.details import Details
from checkmill.storage.evidence import decode_marks
from checkmill.storage.excerpts import Part, Span
from checkmill.storage.group_rows import group_checks, group_metrics
from checkmill.storage.ledger import AlertState, Ledger
from checkmill.storage.rows import result_set
from checkmill.storage.tables import CHECKS, JOB_STATE, REGULAR_METRICS, TABLES
from tests.storage.sets import comparable, day, full_set, groups_set, make_set, message, metrics_set, queue, table_of

MILLISECOND = timedelta(milliseconds=1)


def assert_holds(store, *sets):
    for results in sets:
        assert comparable(store.load(results.job_id, results.run.reference_date)) == comparable(results)


def saved(store, *sets):
    for results in sets:
        assert store.save(results, replace=False)
    return sets


def test_a_store_must_be_migrated_once_and_may_be_again(place):
    with closing(place.open()) as store:
        with pytest.raises(checkmill.StorageError, match="checkmill storage migrate"):
            store.verify()
        store.migrate()
        store.verify()
        assert (list(store.jobs()), list(store.runs("job")), store.load("job", day(1))) == ([], [], None)
        assert store.ledger("job") == Ledger()
        sets = saved(store, full_set(day(1)))
        store.migrate()
        assert_holds(store, *sets)


def test_a_store_built_from_the_ddl_needs_no_migration(place):
    if not place.apply_ddl:
        pytest.skip("the backend has no DDL")
    place.apply_ddl()
    with closing(place.open()) as store:
        store.verify()
        results = full_set(day(1))
        store.save(results, replace=False, change=queue("m"))
        store.migrate()
        assert_holds(store, results)
        assert store.message_body("job", "m") == "body"


def test_a_rerun_replaces_its_whole_set_and_no_other(store, place):
    others = saved(store, full_set(day(2), "later"), full_set(day(1), "other", job="other"))
    saved(store, full_set(day(1), "old", size=3))
    (new,) = saved(store, make_set(day(1), {"results_check": [{"check_id": "only"}]}, executed=day(5)))
    assert_holds(store, new, *others)
    assert list(store.jobs()) == ["job", "other"]
    assert list(store.runs("job")) == [new.run, others[0].run]
    checks = [
        (each["job_id"], each["reference_date"], each["check_id"]) for each in place.read_outside("results_check")
    ]
    assert sorted(checks) == [
        *[("job", day(1), "only"), ("job", day(2), "later0"), ("job", day(2), "later1")],
        *[("other", day(1), "other0"), ("other", day(1), "other1")],
    ]
    for table in ("results_metric_error", "results_metric_group", "results_check_group"):
        assert len(place.read_outside(table)) == 4


def test_an_incomplete_set_replaces_only_an_incomplete_one_unless_forced(store):
    broken = full_set(day(1), "broken", complete=False)
    saved(store, full_set(day(1), "first", complete=False), broken)
    (whole,) = saved(store, full_set(day(1), "whole"))
    assert not store.save(broken, replace=False, change=queue("alert"))
    assert_holds(store, whole)
    assert store.ledger("job").messages == (message("alert"),)
    assert store.save(broken, replace=True)
    assert_holds(store, broken)


def test_a_save_that_fails_changes_nothing(store):
    def fail(ledger):
        raise ZeroDivisionError

    sets = saved(store, full_set(day(1), "old"))
    with pytest.raises(ZeroDivisionError):
        store.save(full_set(day(1), "new"), replace=False, change=fail)
    assert_holds(store, *sets)


def test_concurrent_saves_lose_nothing(store, place):
    sets = [full_set(day(1 + number % 2), f"run{number}-") for number in range(6)]

    def save(number):
        with closing(place.open()) as own:
            return own.save(sets[number], replace=False, change=queue(f"m{number}"))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(save, range(6)))
    for date in (day(1), day(2)):
        assert comparable(store.load("job", date)) in map(comparable, sets)
    assert sorted(each.id for each in store.ledger("job").messages) == [f"m{number}" for number in range(6)]
    outside = {each["check_id"] for each in place.read_outside("results_check")}
    assert outside == {each["check_id"] for n in (1, 2) for each in store.load("job", day(n)).rows["results_check"]}


def test_awkward_values_survive(store):
    texts = ["😀 ж 日本", "'; drop table job_state; -- %s :x ? \\", " padded ", "line\r\nbreak\t", "é" * 200_000]
    numbers = [math.nan, math.inf, -math.inf, 0.1 + 0.2, 1.7976931348623157e308, 2.2250738585072014e-308, 0.0]
    rows = {
        "results_metric_regular": [
            *({"metric_id": f"n{n}", "result": number} for n, number in enumerate(numbers)),
            *({"metric_id": f"t{n}", "description": text, "additional_result": text} for n, text in enumerate(texts)),
            *({"metric_id": name} for name in ("rows", "Rows", "ROWS", "röws", "я" * 255)),
            {"metric_id": "top", "metric_name": "TOP_N_1", "additional_result": ""},
            {"metric_id": "top", "metric_name": "TOP_N_2", "additional_result": "Infinity"},
        ],
        "results_metric_composed": [{"result": math.nan, "additional_result": "Infinity - Infinity is undefined"}],
        "results_check": [{"base_metric": "", "lower_bound": -math.inf, "upper_bound": math.inf, "is_critical": True}],
        "results_metric_error": [{"row_data": '{"a":"\\u0000' + "😀" * 100_000 + '"}'}],
    }
    (results,) = saved(store, make_set(day(1), rows))
    assert_holds(store, results)
    (excerpt,) = store.excerpts(Span(), [Part(table) for table in TABLES])
    executed = {"execution_date": results.run.execution_date}
    whole = {name: [row | executed for row in rows] for name, rows in excerpt.rows.items()}
    assert comparable(replace(excerpt, rows=whole)) == comparable(results)
    (excerpt,) = store.excerpts(
        Span(["job"]), [Part(REGULAR_METRICS, ("result",), ("metric_id", ["n2"])), Part(CHECKS, ("upper_bound",))]
    )
    assert excerpt.rows == {
        REGULAR_METRICS.name: [{"metric_id": "n2", "metric_name": "x", "result": -math.inf, "additional_result": None}],
        CHECKS.name: [{"check_id": "x", "upper_bound": math.inf}],
    }


def test_job_ids_stay_distinct(store, place):
    jobs = ["..", "JOB", "a.b-c_d", "job", "ж" * 128]
    assert_holds(store, *saved(store, *(full_set(day(1), f"mark{n}-", job=job) for n, job in enumerate(jobs))))
    assert list(store.jobs()) == jobs
    assert {"a.b-c_d", "job", "JOB"} <= {each["job_id"] for each in place.read_outside("job_state")}


def test_dates_are_utc_to_the_millisecond(store, place):
    in_tokyo = datetime(2026, 3, 8, 11, 30, 0, 1000, timezone(timedelta(hours=9)))  # a wall time that St. John's skips
    dates = [datetime(1969, 12, 31, 23, 59, 59, 999000, UTC), in_tokyo, in_tokyo + MILLISECOND, day(20_000)]
    assert_holds(store, *saved(store, *(full_set(date) for date in dates)))
    assert [run.reference_date for run in store.runs("job")] == dates
    assert sorted(each["reference_date"] for each in place.read_outside("job_state")) == dates


def test_windows_at_their_edges(store):
    values = {5: 5.0, 1: 1.0, 2: math.inf, 4: math.nan, 3: 3.0, 6: 6.0}
    saved(
        store, *(metrics_set(day(n), m=value, M=-1.0) for n, value in values.items()), metrics_set(day(4), "other", m=9)
    )
    saved(store, make_set(day(0), {"results_metric_composed": [{"metric_id": "c", "result": 7.0}]}))

    def series(before, **reach):
        return [
            (point.reference_date.day, point.result)
            for point in store.series("job", before, {"m": Reach("regular", **reach)})["m"]
        ]

    assert series(day(6), count=2) == [(3, 3), (5, 5)]
    assert series(day(6) + MILLISECOND, count=1) == [(6, 6)]
    assert series(day(3), count=99) == [(1, 1), (2, math.inf)]
    assert series(day(6), since=day(3)) == [(3, 3), (5, 5)]
    assert series(day(6), since=day(3) + MILLISECOND) == [(5, 5)]
    assert series(day(6), count=3, since=day(5)) == series(day(6), count=1, since=day(2))
    assert series(day(1), count=5, since=day(-5)) == []
    reaches = {
        "c": Reach("composed", 1),
        "M": Reach("regular", 1),
        **{f"new{n}": Reach("trend", 3) for n in range(1200)},
    }
    found = store.series("job", day(9), reaches)
    assert {key: list(points) for key, points in found.items() if points} == {
        "c": [Point(day(0), 7)],
        "M": [Point(day(6), -1)],
    }
    assert found.keys() == reaches.keys()


def test_the_history_of_groups(store, place):
    def series(before, kind="regular", **reach):
        return table_of(store.group_series("job", before, {"m": Reach(kind, **reach)})["m"])

    days = {
        5: {"UA": math.nan, None: -math.inf},
        1: {"UA": 1, "AA": 10},
        2: {"UA": 2, "AA": math.inf},
        3: {},
        4: {"UA": 0, "gone": 0},
        6: {"UA": 6},
    }
    store.save_many([groups_set(day(n), m=groups, M={"UA": -n}) for n, groups in days.items()], replace=False)
    saved(store, groups_set(day(4), m={"UA": 4}), groups_set(day(4), "other", m={"UA": 9}))

    assert series(day(6), count=3) == (
        [2, 4, 5],
        {"AA": [math.inf, None, None], "UA": [2, 4, "NaN"], None: [None, None, -math.inf]},
    )
    assert series(day(6) + MILLISECOND, count=1) == ([6], {"UA": [6]})
    assert series(day(5), since=day(2) + MILLISECOND) == ([4], {"UA": [4]})
    assert series(day(6), count=3, since=day(5)) == series(day(6), count=1, since=day(2))
    assert series(day(1), count=5, since=day(-5)) == series(day(9), "composed", count=5) == ([], {})
    reaches = {"m": Reach("regular", 9), "M": Reach("regular", 2), **{f"n{n}": Reach("trend", 3) for n in range(120)}}
    found = store.group_series("job", day(3), reaches)
    assert found.keys() == reaches.keys()
    assert (found["m"].groups, found["m"].rows.tolist()) == ([{"carrier": "AA"}, {"carrier": "UA"}], [[5, 5], [5, 5]])
    assert (table_of(found["M"]), found["n0"].results.shape) == (([1, 2], {"UA": [-1, -2]}), (0, 0))
    store.delete("job", [day(1), day(2), day(5)], errors_only=False)
    assert series(day(9), count=9) == ([4, 6], {"UA": [4, 6]})
    outside = [row for row in place.read_outside("results_metric_group") if row["metric_id"] == "m"]
    assert sorted((row["job_id"], row["result"], row["group_rows"]) for row in outside) == [
        *[("job", 4, 5), ("job", 6, 5), ("other", 9, 5)]
    ]


def test_groups_stay_distinct_and_come_back_as_they_were(store):
    values = [None, "", " ", "null", "a", "A", "a ", "á", "ß", "ss", "\0", "\udc80", "\udc81", "😀", "'\\", "é" * 5000]
    groups = [Group([("b", value), ("a", "x")]) for value in values]
    rows = MetricResult(kind="regular", metric_id="rows", metric_name="ROW_COUNT", result=0.0)
    rows = replace(rows, seen=Seen(rows=50, source_rows=60))
    share = MetricResult(kind="composed", metric_id="share", metric_name="COMPOSED", result=0.0, formula="1")
    check = CheckResult(check_id="c", check_name="ANOMALY", base_metric="rows", status=Status.SUCCESS, message="")
    plain = Seen(rows=3, source_rows=60)
    unread = Seen(rows=2, unreadable=(Unreadable(column="ж", cells=1, wanted="a number"),), at_most=2.0)
    metrics = [
        *(replace(rows, group=group, group_rows=3, result=float(n), seen=plain) for n, group in enumerate(groups)),
        replace(rows, group=Group([("a", "unread")]), group_rows=2, seen=unread, error_count=2**40),
        replace(rows, group=Group([("a", "unseen")]), group_rows=0, seen=None),
        replace(share, group=groups[0], group_rows=3, result=-math.inf, additional_result=""),
        replace(share, group=groups[1], group_rows=3, computed=False, additional_result="It broke"),
    ]
    checks = [
        replace(check, group=groups[0], is_learning=True),
        replace(check, group=groups[4], is_new_level=True, compared_threshold=0.0, upper_bound=math.inf),
        replace(check, group=groups[5], status=Status.FAILURE, is_warning=True, compared_threshold=2.5, message="ж"),
    ]

    def save(date, group_metrics, group_checks=()):
        run = RunResult(
            job_id="job",
            reference_date=date,
            execution_date=day(9),
            errors=(),
            metric_records=(rows, share),
            checks=(check,),
            job_state=JobState(job={}, version_info={}),
            group_metrics=tuple(group_metrics),
            group_checks=tuple(group_checks),
        )
        saved(store, result_set(run, {}, load_settings({}, {})))

    save(day(1), metrics, checks)
    save(day(2), [replace(each, group=Group(reversed(each.group.items()))) for each in metrics[: len(groups)]])

    stored = store.load("job", day(1)).rows
    assert set(group_metrics(stored["results_metric_group"], {"rows": rows, "share": share})) == set(metrics)
    assert sum(row["evidence"] is not None for row in stored["results_metric_group"]) == 3
    assert set(group_checks(stored["results_check_group"], {"c": check})) == set(checks)
    series = store.group_series("job", day(3), {"rows": Reach("regular", 2)})["rows"]
    results = dict(zip(series.groups, series.results.tolist(), strict=True))
    assert [results[group] for group in groups] == [[n, n] for n in range(len(groups))]
    assert [list(group) for group in series.groups if len(group) == 2] == [["a", "b"]] * len(groups)
    assert store.group_thresholds("job", day(1), ["c", "C"]) == {"c": {groups[4]: 0, groups[5]: 2.5}}
    assert store.group_thresholds("job", day(2), ["c"]) == store.group_thresholds("job", day(1), ["C"]) == {}


def test_a_batch_is_saved_as_its_sets_would_be_in_turn(store):
    def fail(ledger):
        raise ZeroDivisionError

    whole, _ = saved(store, full_set(day(1), "whole"), full_set(day(2), "first", complete=False))
    broken = [full_set(day(number), "broken", complete=False) for number in (1, 2, 3)]
    new = full_set(day(3), "new")
    with pytest.raises(ZeroDivisionError):
        store.save_many([new], replace=False, change=fail)
    assert (store.load("job", day(3)), list(store.save_many([], replace=False))) == (None, [])
    assert list(store.save_many([broken[2], new, *broken], replace=False)) == [True, True, False, True, False]
    assert_holds(store, whole, broken[1], new)
    assert list(store.save_many(broken, replace=True, change=queue("m"))) == [True] * 3
    assert_holds(store, *broken)
    assert store.message_body("job", "m") == "body"


def test_reading_across_jobs(store):
    def judged(number, job, *statuses, load="Success", **keys):
        checks = [{"check_id": f"c{n}", "base_metric": f"m{n}", "status": each} for n, each in enumerate(statuses)]
        rows = {"results_check": checks, "results_check_load": [{"status": load}], "job_state": [{}]}
        return make_set(day(number), rows, job, **keys)

    def failed(*span):
        return {job: [(each.run.reference_date.day, each.failed) for each in runs] for job, runs in tallies(*span)}

    def tallies(*span):
        return store.tallies(Span(*span)).items()

    def excerpts(span, only=None):
        found = store.excerpts(span, [Part(CHECKS, ("status",), only), Part(JOB_STATE, ("config",))])
        assert all(each.rows["job_state"] == [{"config": '{"a":"1"}'}] for each in found if each.job_id == "a")
        return [(each.job_id, each.run.reference_date.day, each.rows["results_check"]) for each in found]

    assert (failed(), excerpts(Span()), store.outboxes()) == ({}, [], {})
    broken = judged(3, "a", "Error", "Failure", load="Failure", complete=False)
    saved(store, broken, judged(1, "a", "Success"), judged(2, "a", "Failure"), make_set(day(2), {}, "A"))
    store.change_ledger("no_runs", lambda ledger: queue("a")(queue("z")(ledger)))

    assert failed() == {"A": [(2, None)], "a": [(1, 0), (2, 1), (3, 3)]}
    assert [runs[-1].run for _, runs in tallies(["a"])] == [broken.run]
    assert failed(None, None, None, 2) == {"A": [(2, None)], "a": [(2, 1), (3, 3)]}
    assert failed(["a", "absent"], None, day(2), 1) == failed(["a"], day(2), day(3) - MILLISECOND) == {"a": [(2, 1)]}
    assert failed(None, day(2) + MILLISECOND) == {"a": [(3, 3)]}
    assert failed([]) == {}
    first, second = ({"check_id": f"c{n}", "status": "Failure"} for n in (0, 1))
    assert excerpts(Span(end=day(2), latest=1)) == [("A", 2, []), ("a", 2, [first])]
    assert excerpts(Span(["a"], latest=2), ("base_metric", ["m1", "M0"])) == [("a", 2, []), ("a", 3, [second])]
    assert excerpts(Span(["a"], day(2), day(2)), ("check_id", [])) == [("a", 2, [])]
    assert store.outboxes() == {"no_runs": [message("z"), message("a")]}


def test_several_reads_at_once_and_a_part_with_two_conditions(store):
    rows = [
        {"check_id": name, "status": status} for name, status in zip("abc", ("Failure", "Error", "Error"), strict=True)
    ]
    saved(store, *(make_set(day(number), {"results_check": rows}) for number in (1, 2)))
    part = Part(CHECKS, (), ("check_id", ["a", "b"]), ("status", ["Error"]))

    def read(own):
        (last,) = own.excerpts(Span(["job"], latest=1), [part])
        return (
            len(own.runs("job")),
            last.rows,
            own.tallies(Span(["job"]))["job"][0].troubles,
            own.ledger("job").messages,
        )

    troubles = {"failed": 1, "error": 2, "warned": 0, "muted": 0}
    assert store.at_once(Span(["job"]), read) == (2, {CHECKS.name: [{"check_id": "b"}]}, troubles, ())


def test_an_excerpt_has_what_the_metrics_saw_only_if_asked(store):
    (results,) = saved(store, full_set(day(1)))
    found = [store.excerpts(Span(), [Part(CHECKS)], with_seen=with_seen)[0] for with_seen in (False, True)]
    assert [each.metrics_seen for each in found] == [None, results.metrics_seen]
    assert [each.check_marks for each in found] == [results.check_marks] * 2


def test_the_previous_columns(store):
    def run(number, job="job", **expected):
        rows = [
            {"check_id": key, "check_name": "COLUMNS_UNCHANGED", "expected": text} for key, text in expected.items()
        ]
        return make_set(day(number), {"results_check_load": rows}, job)

    wide, narrow = [(f"größe {number}, 'cm'", "decimal(10, 2)") for number in range(3000)], [("id", "long")]
    old, new = columns_text(wide), columns_text(narrow)
    saved(store, run(1, a=new), run(2, a=old, b=old), run(3, a="unread", b=new), run(4), run(5, a=new, b=old))
    saved(store, run(4, "other", a=new))
    assert store.previous_columns("job", day(5), ["a", "b", "absent"]) == {"a": wide, "b": narrow}
    assert store.previous_columns("job", day(1), ["a"]) == {}


def test_the_previous_ranks(store):
    def ranks(date, values, result=0.1):
        names = [f"TOP_N_{rank}" for rank in range(1, len(values) + 1)]
        rows = [
            {"metric_id": "top", "metric_name": name, "additional_result": value, "result": result}
            for name, value in zip(names, values, strict=True)
        ]
        return make_set(date, {"results_metric_regular": rows})

    twelve = ["", *"kjihgfedcba"]
    saved(store, ranks(day(1), "xyz"), ranks(day(2), twelve), ranks(day(3), [None], math.nan), ranks(day(4), "q"))
    found = store.previous_ranks("job", day(4), ["top", "absent"])
    assert {key: list(values) for key, values in found.items()} == {"top": twelve, "absent": []}


def test_the_outbox_and_its_leases(store):
    def change(rule, *arguments):
        return store.change_ledger("job", lambda ledger: getattr(ledger, rule)(*arguments))

    body = '😀"\\u0000' * 200_000
    store.save(full_set(day(1)), replace=False, change=queue("z", body, "ann", "bob", "cat"))
    store.save(full_set(day(1)), replace=False, change=queue("a"))
    assert [each.id for each in store.ledger("job").messages] == ["z", "a"]
    assert store.ledger("JOB") == Ledger()
    assert change("leased", "z", "first", day(1), day(2)).message("z").lease_owner == "first"
    assert change("leased", "z", "second", day(2) - MILLISECOND, day(3)).message("z").lease_owner == "first"
    assert change("leased", "z", "second", day(2), day(3)).message("z").lease_owner == "second"
    change("settled", "z", "second", ["ann"], {"bob": "no such user"}, "timed out")
    assert store.ledger("job").message("z") == replace(
        message("z", "cat"), dead={"bob": "no such user"}, last_error="timed out"
    )
    assert store.message_body("job", "z") == body
    assert change("revived", ["z"]).message("z").waiting == ("cat", "bob")
    change("settled", "z", "second", ["bob", "cat"], {}, None)
    assert (store.ledger("job").messages, store.message_body("job", "z")) == ((message("a"),), None)


def test_of_many_senders_one_gets_the_lease(store, place):
    store.change_ledger("job", queue("m"))

    def gets_lease(owner):
        with closing(place.open()) as own:
            ledger = own.change_ledger("job", lambda ledger: ledger.leased("m", owner, day(1), day(2)))
        return ledger.message("m").lease_owner == owner

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(gets_lease, "abcd")) == 1


def test_alert_state_changes_only_when_a_commit_says_so(store):
    alerts = {"on_call": {"rows": AlertState(as_of=day(2), failing_since=day(1)), "Rows": AlertState(as_of=day(2))}}
    store.save(full_set(day(2)), replace=False, change=lambda ledger: replace(ledger, alerts=alerts))
    saved(store, full_set(day(2)), full_set(day(3)))
    assert store.ledger("job").alerts == alerts


def test_mutes_and_marks_outlast_runs_and_messages(store, place):
    signed = {"check_id": "Rows ж", "who": "o'brien", "when": day(3) + timedelta(microseconds=1), "why": "\0 😀 %s"}
    group = Group([("carrier", None), ("shop", "\udc80 '")])
    mutes = Mute(**signed, until=day(9), badness={"": math.inf}), Mute(**signed, group=group, until=day(9))
    marks = tuple(Mark(**signed, group=group, kind=kind, first=day(1), last=day(2)) for kind in ("normal", "incident"))
    assert store.feedback("job") == Feedback()
    store.change_ledger("job", lambda ledger: replace(ledger, feedback=Feedback(mutes, marks)))
    store.save(full_set(day(1)), replace=False, change=queue("m"))
    store.change_ledger("job", lambda ledger: ledger.without(["m"]))
    store.delete("job", [day(1)], errors_only=False)
    assert place.open().feedback("job") == store.ledger("job").feedback == Feedback(mutes, marks)
    assert store.feedback("JOB") == Feedback()


def test_explanations_and_exact_counts_come_back_as_they_were(store):
    segment = Group([("shop", "<b>\0 😀 \udc80"), ("carrier", None)])
    explanation = Explanation(
        segment=segment, text=f"Mostly where {segment}.", share_of_trouble=0.97, share_of_rows=0.1
    )
    check = CheckResult(check_id="c", check_name="EQUAL_TO", base_metric="m", status=Status.FAILURE, message="")
    run = RunResult(
        job_id="job",
        reference_date=day(1),
        execution_date=day(9),
        errors=(),
        metric_records=(MetricResult(kind="regular", metric_id="m", metric_name="X", result=1.0, error_count=2**40),),
        checks=(replace(check, explanation=(explanation,), badness=2.5, is_muted=True),),
        findings={"c": [Finding("m", 2**40, "", ())]},
        problems=("The source ж cannot be read",),
        job_state=JobState(job={}, version_info={}),
    )
    saved(store, result_set(run, {}, load_settings({}, {})))
    stored = store.load("job", day(1))
    assert Details.decode(stored.details) == Details(
        list(run.problems), {"m": 2**40}, {"c": ["m"]}, {"c": [explanation]}, {"c": {"": 2.5}}
    )
    assert decode_marks(stored.check_marks) == {"c": {"is_muted": True}}
    assert [each.details for each in store.excerpts(Span(["job"]), [], with_seen=True)] == [stored.details]


def test_deleting_runs_spares_the_rest_and_the_outbox(store, place):
    store.save(full_set(day(1)), replace=False, change=queue("m"))
    second, *kept = saved(store, full_set(day(2)), full_set(day(3)), full_set(day(1), job="other"))
    store.delete("job", [day(1), day(7)], errors_only=False)
    store.delete("job", [day(2)], errors_only=True)
    assert [run.reference_date for run in store.runs("job")] == [day(2), day(3)]
    assert store.load("job", day(1)) is None
    assert_holds(store, replace(second, rows={**second.rows, "results_metric_error": []}), *kept)
    assert len(store.series("job", day(9), {"a0": Reach("regular", 9)})["a0"]) == 2
    assert store.message_body("job", "m") == "body"
    assert [len(place.read_outside(table.name)) for table in TABLES] == [6, 6, 6, 4, 6, 6, 3, 6, 6]

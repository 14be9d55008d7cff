"""Verdicts on made-up histories. The first run is on a Monday."""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill.checks.base import Evidence
from checkmill.checks.drift.check import Drift
from checkmill.checks.drift.picture import bars
from checkmill.feedback import Feedback, Mark
from checkmill.groups import WHOLE
from checkmill.metrics.past import read_past
from checkmill.model import Scope
from checkmill.results import MetricResult
from checkmill.runs.memory_history import MemoryHistory
from checkmill.wording import show_share

MONDAY, DAY = datetime(2026, 6, 1, tzinfo=UTC), timedelta(days=1)
USUAL, WEEKEND = {"JFK": 330, "LGA": 330, "EWR": 340}, {"JFK": 500, "LGA": 150, "EWR": 350}
GROSS = {"JFK": 970, "LGA": 10, "EWR": 20}


def steps(values):
    counts = sorted(Counter(values).items())
    return [[*each, up_to] for each, up_to in zip(counts, accumulate(times for _, times in counts), strict=True)]


def texts(values, nulls=0):
    return json.dumps({"rows": sum(values.values()) + nulls, "nulls": nulls, "values": values})


def numbers(values, nulls=0):
    return json.dumps({"rows": len(values) + nulls, "nulls": nulls, "numbers": steps(values)})


def drawn(weights, size, chance):
    return texts(Counter(chance.choices([*weights], [*weights.values()], k=size)))


def weeks(count):
    return [texts(WEEKEND if day % 7 > 4 else USUAL) for day in range(7 * count)]


def mark(kind, first, last=None, profile=None):
    dates = {"first": MONDAY + first * DAY, "last": MONDAY + (first if last is None else last) * DAY}
    accepted = {dates["first"].isoformat(): {WHOLE.key: profile}} if profile else {}
    return Mark(check_id="c", who="me", when=MONDAY, why="", kind=kind, accepted=accepted, **dates)


class Stored(MemoryHistory):
    def __init__(self, runs, marks):
        super().__init__(None, "job", MONDAY, MONDAY)
        self.runs, self.marks, self.most_read = runs, tuple(marks), 0

    def feedback(self, job_id):
        return Feedback(marks=self.marks)

    def profiles(self, job_id, before, reaches):
        self.most_read = max(self.most_read, reaches["m"].count)
        return {
            "m": {date: {WHOLE: own} for date, own in [e for e in self.runs if e[0] < before][-reaches["m"].count :]}
        }


def verdicts(profiles, last=1, step=DAY, marks=(), **keys):
    check = Drift.model_validate({"id": "c", "metric": "m", **keys}, context=Scope({"metric": {"m": "profile"}}))
    stored, found = Stored([(MONDAY + n * step, each) for n, each in enumerate(profiles)], marks), []
    for date, profile in stored.runs[-last:]:
        past = read_past(stored, "job", date, [("m", "regular", check)], [])
        past = replace(past, feedback=stored.feedback("job"))
        rows = float(json.loads(profile)["rows"])
        keys = {"metric_name": "PROFILE", "column_names": ("x",), "additional_result": profile}
        found.append(
            check.judge(Evidence({"m": MetricResult(kind="regular", metric_id="m", result=rows, **keys)}, (), past))
        )
    return found


def outcomes(profiles, last, **keys):
    """A letter for each: Failed, New level, Learning, or a dot for any other pass."""
    found = verdicts(profiles, last, **keys)
    return "".join("F" if not e.passed else "N" if e.is_new_level else "L" if e.is_learning else "." for e in found)


@pytest.mark.parametrize(
    ("usual", "today", "message"),
    [
        (texts(USUAL), texts(GROSS), "JFK is 97% of rows, usually 33%"),
        (
            texts(USUAL),
            texts({"JFK": 660, "EWR": 340}),
            "JFK is 66% of rows, usually 33%; LGA is 0% of rows, usually 33%",
        ),
        (texts(USUAL), texts(USUAL, nulls=250), "20% of rows are null, usually 0%"),
        (texts(USUAL), texts({}, nulls=1000), "100% of rows are null, usually 0%"),
        (
            texts(USUAL),
            texts(USUAL | {"JFK ": 90, "lga": 80, "ewr": 80}),
            "20% of rows have rare or new values, such as 'JFK ', usually 0%",
        ),
        (texts(USUAL), texts(USUAL | {"\x1b[2J": 1000}), r"'\x1b[2J' is 50% of rows, usually 0%"),
        (numbers([*range(1, 41)] * 25), numbers([*range(1, 41)] * 25 + [0] * 250), "0 is 20% of rows, usually 0%"),
        (
            numbers([*range(1, 41)] * 25),
            numbers([*range(21, 61)] * 25),
            "100% of numbers are above 20, usually 50%; the median is 40, usually 20",
        ),
        (numbers([1.5] * 100), texts({"1,5": 100}), "1,5 is 100% of rows, usually 0%; 1.5 is 0% of rows, usually 100%"),
    ],
    ids=lambda each: "" if each.startswith("{") else each,
)
def test_the_message_says_what_moved(usual, today, message):
    (result,) = verdicts([usual] * 20 + [today])
    assert (result.status, result.message) == ("Failure", f"x: {message}.")


def test_twice_the_move_is_twice_as_bad():
    moved = (texts({"JFK": 330 + n, "LGA": 330 - n // 2, "EWR": 340 - n // 2}) for n in (200, 400))
    assert [verdicts([texts(USUAL)] * 20 + [each])[0].badness for each in moved] == pytest.approx([0.2, 0.4])


def test_it_learns_until_it_has_enough_history():
    assert outcomes([texts(USUAL)] * 3 + [texts(GROSS)], 4) == "LLLL"
    assert outcomes([texts(USUAL)] * 3 + [texts(GROSS)], 4, minHistory=1) == "L..F"


def test_each_day_is_held_to_its_place_in_the_week():
    assert outcomes(weeks(6), 28) == "." * 28
    assert outcomes([*weeks(5), texts(WEEKEND)], 1) == "F"
    assert outcomes([*weeks(6)[:-2], texts(USUAL)], 1) == "F"


def test_each_hour_is_held_to_its_place_in_the_day():
    hours = [texts(WEEKEND if hour % 24 < 6 else USUAL) for hour in range(24 * 5)]
    assert outcomes(hours, 24, step=DAY / 24) == "." * 24
    assert outcomes([*hours[:-12], texts(WEEKEND)], 1, step=DAY / 24) == "F"


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("g..g..g...gg..g.", "F..F..F...FF..F."),
        ("g" * 23, "FFFN" + "." * 19),
        ("ggggg....", "FFFN....."),
        ("g......" * 4, "F......F......N......" + "." * 7),
    ],
)
def test_incidents_teach_nothing_and_lasting_changes_are_accepted(then, expected):
    later = [texts(GROSS) if each == "g" else usual for each, usual in zip(then, weeks(4), strict=False)]
    assert outcomes(weeks(6) + later, len(then)) == expected


def test_three_different_faults_are_no_new_level():
    faults = [texts({name: 900, "other": 100}) for name in (*USUAL, "JFK")]
    assert outcomes([texts(USUAL)] * 30 + faults, 4) == "FFFF"


@pytest.mark.parametrize("size", [5, 30, 100])
def test_chance_in_small_samples_is_no_drift(size):
    chance = Random(size)
    weights = {f"v{rank}": 1 / rank for rank in range(1, 21)}
    assert outcomes([drawn(weights, size, chance) for _ in range(140)], 120).count("F") <= 1


def test_a_small_run_gets_the_room_that_its_size_calls_for():
    history = [texts(USUAL)] * 20
    assert [outcomes([*history, texts({"JFK": 6 * n, "LGA": 2 * n, "EWR": 2 * n})], 1) for n in (1, 50)] == [".", "F"]


@pytest.mark.parametrize("lifetime", [1, 30])
def test_values_that_come_and_go_are_no_drift(lifetime):
    chance = Random(1)
    days = [drawn({f"batch {day + age}": 1 for age in range(lifetime)}, 500, chance) for day in range(70)]
    assert outcomes(days, 56) == "." * 56


def test_a_slow_trend_is_followed():
    assert outcomes([texts({"new": 10 * day, "old": 1000 - 10 * day}) for day in range(5, 95)], 70) == "." * 70


def test_wandering_numbers_pass_and_do_not_hide_nulls():
    chance = Random(1)
    days = [[level + n / 2 for n in range(40)] for level in (chance.gauss(50, 10) for _ in range(50))]
    assert outcomes([*map(numbers, days), numbers(days[0], nulls=10)], 31) == "." * 30 + "F"


@pytest.mark.parametrize("moves_with_the_run", [True, False])
def test_dates_are_counted_from_the_run_only_if_they_move_with_it(moves_with_the_run):
    def dates(day, late=0):
        own = [each - day * (not moves_with_the_run) for each in [-1] * 60 + [0 - late] * 40]
        placeholder = [2_900_000 - day] * 20
        return json.dumps(
            {"rows": 120, "nulls": 0, "days": steps(own + placeholder), "origin": str((MONDAY + day * DAY).date())}
        )

    assert outcomes([*map(dates, range(25)), dates(25, late=9)], 6) == ".....F"


@pytest.mark.parametrize(
    ("lengths", "lower", "message"),
    [
        ([8, 9], 0, "50% of texts are longer than 8 characters, usually 0%"),
        (
            [7, 8],
            0,
            "50% of texts are shorter than 8 characters, usually 0%; the median is 7 characters, usually 8 characters",
        ),
        ([8, 8], 80, "20% of texts have small letters, usually 0%"),
    ],
)
def test_ids_are_watched_by_their_length_and_letter_case(lengths, lower, message):
    def ids(lengths, lower):
        return json.dumps(
            {"rows": 400, "nulls": 0, "lengths": steps(lengths * 200), "lower": lower, "upper": 400 - lower}
        )

    (result,) = verdicts([ids([8, 8], 0)] * 20 + [ids(lengths, lower)])
    assert result.message == f"x: {message}."


def test_numbers_just_beyond_a_steady_bound_fail():
    usual = [1, 2, 3, 4, 5] * 190
    assert verdicts([numbers(usual)] * 20 + [numbers(usual + [0] * 50)])[0].message == (
        "x: 5.0% of numbers are below 1, usually 0%."
    )


def test_one_outlier_does_not_stand_for_the_rows_below_it():
    usual = [[1, 1, 1], *([n, 1, n] for n in range(20, 1001, 20))]
    profiles = [
        json.dumps({"rows": 1000, "nulls": 0, "numbers": each}) for each in (usual, [*usual[:-1], [1e9, 1, 1000]])
    ]
    assert outcomes(profiles[:1] * 20 + profiles[1:], 1, sensitivity="high") == "."


@pytest.mark.parametrize("is_small", [lambda day: day % 7 > 2, lambda day: day > 36], ids=["most days", "a shutdown"])
def test_runs_of_a_few_rows_do_not_set_what_is_expected_of_many(is_small):
    chance, weights = Random(1), {f"v{rank}": 1 / rank for rank in range(1, 21)}
    history = [drawn(weights, 5 if is_small(day) else 2000, chance) for day in range(42)]
    todays = (drawn(each, 2000, chance) for each in (weights, weights | {"v4": 1.2}))
    assert [outcomes([*history, each], 1) for each in todays] == [".", "F"]


def test_a_holiday_may_have_another_mix_but_no_gross_one():
    before = weeks(5)[:32]  # the next day is Friday the 3rd of July
    other = texts({"JFK": 580, "LGA": 100, "EWR": 320})
    assert [outcomes([*before, each], 1, calendar="US") for each in (other, texts(GROSS))] == [".", "F"]
    assert outcomes([*before, other], 1) == "F"


def test_holidays_do_not_count_as_history():
    assert [outcomes(weeks(3)[:20], 1, minHistory=19, **keys) for keys in ({}, {"calendar": "US"})] == [".", "L"]


def test_an_incident_never_trains_however_long():
    profiles = [texts(USUAL)] * 20 + [texts(GROSS)] * 130
    marks = [mark("incident", 20, 149)]
    assert [outcomes([*profiles, texts(each)], 1, marks=marks) for each in (GROSS, USUAL)] == ["F", "."]


@pytest.mark.parametrize("days_later", [9, 200])
def test_a_date_that_is_marked_as_normal_makes_its_like_pass(days_later):
    profiles = [texts(USUAL)] * 20 + [texts(GROSS)] + [texts(USUAL)] * days_later
    like, unlike = texts({"JFK": 960, "LGA": 20, "EWR": 20}), texts({"LGA": 970, "JFK": 30})
    normal = mark("normal", 20, profile=texts(GROSS))
    assert [outcomes([*profiles, each], 1, marks=[normal]) for each in (like, unlike)] == [".", "F"]
    assert outcomes([*profiles, like], 1, marks=[normal, mark("incident", 20)]) == "F"


def test_a_rerun_of_a_marked_date_passes_only_if_it_is_like_what_was_marked():
    usual, marked, other = (numbers([each * times for each in range(10, 50)] * 25) for times in (1, 100, 10_000))
    like, unlike = (
        verdicts([usual] * 20 + [each], marks=[mark("normal", 20, profile=marked)])[0] for each in (marked, other)
    )
    assert like.message == "x is distributed as on a date that is marked as normal, over 1,000 rows."
    assert unlike.status == "Failure"


@pytest.mark.parametrize("marked", [numbers([], nulls=1000), numbers([20, 30])])
def test_a_marked_date_with_few_values_does_not_let_everything_pass(marked):
    usual, today = (numbers([each + shift for each in range(40)] * 25) for shift in (0, 8))
    assert outcomes([usual] * 20 + [today], 1, marks=[mark("normal", 3, profile=marked)]) == "F"


def test_the_history_that_is_read_does_not_grow():
    check = Drift.model_validate({"id": "c", "metric": "m"}, context=Scope({"metric": {"m": "profile"}}))
    stored = Stored([(MONDAY - n * DAY, "") for n in range(3000, 0, -1)], [mark("incident", -2000, -1000)])
    read_past(stored, "job", MONDAY, [("m", "regular", check)], [])
    assert stored.most_read == 56


def test_the_picture():
    earlier = [(MONDAY + n * DAY, each) for n, each in enumerate(weeks(4)[:-2])]
    assert bars(MONDAY + 26 * DAY, texts({"JFK": 3}, nulls=1), earlier) == [
        ("JFK", 0.75, 0.5),
        ("EWR", 0, 0.35),
        ("LGA", 0, 0.15),
        ("null", 0.25, 0),
    ]


@pytest.mark.parametrize("nulls", [0, 400])
def test_the_picture_has_the_usual_share_of_the_message(nulls):
    chance = Random(1)
    days = [Counter(chance.choices([*USUAL], [chance.uniform(1, 2), 9, 9 + day % 7], k=900)) for day in range(30)]
    history, today = [texts(each, chance.randrange(20)) for each in days], texts(days[-7] if nulls else GROSS, nulls)
    drawn = bars(MONDAY + 30 * DAY, today, [(MONDAY + n * DAY, each) for n, each in enumerate(history)])
    (bar,) = (each for each in drawn if each.label == ("null" if nulls else "JFK"))
    assert verdicts([*history, today])[0].message.endswith(f"usually {show_share(bar.usual)}.")


def test_the_text_of_one_row_is_neither_told_nor_drawn():
    today = texts({"JFK": 20} | {f"{n}@example.org": 1 for n in range(30)})
    (result,) = verdicts([texts({"JFK": 20, "LGA": 10, "EWR": 10, "SWF": 10})] * 20 + [today])
    assert result.message == "x: 60% of rows have rare or new values, usually 0%."
    assert bars(MONDAY, today, []) == [("JFK", 0.4, 0), ("other values", 0.6, 0)]


_DOUBLES = st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 3)
_PROFILES = st.one_of(
    st.builds(numbers, st.lists(_DOUBLES, min_size=1, max_size=30), st.integers(0, 3)),
    st.builds(texts, st.dictionaries(st.text(max_size=2), st.integers(1, 10**9), max_size=20), st.integers(1, 3)),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(st.lists(_PROFILES, min_size=2, max_size=16))
def test_any_history_gives_a_verdict_and_a_whole_picture(profiles):
    (result,) = verdicts(profiles, minHistory=1)
    assert result.passed or (result.status == "Failure" and 0 < result.badness <= 1)
    assert verdicts([profiles[0]] * len(profiles), minHistory=1)[0].passed
    drawn = bars(MONDAY, profiles[-1], [(MONDAY - n * DAY, each) for n, each in enumerate(profiles[:-1], 1)])
    assert sum(each.share for each in drawn) == pytest.approx(1)
    assert all(0 <= each.share <= 1 and 0 <= each.usual <= 1 for each in drawn)

"""Properties of the search, on random rows. The queries are replaced by plain counts, but for the last test."""

import numpy as np
import pyarrow as pa
import pytest

import checkmill
from checkmill.runs.explaining.contrasts import Failing, Moved
from checkmill.runs.explaining.search import Cells, Values, search

SIZES = {"a": 2, "b": 3, "c": 12, "d": 30, "e": 150}


def random_rows(chance, count):
    """Values are far from equally common."""
    return {name: (size * chance.random(count) ** 1.5).astype(int) for name, size in SIZES.items()}


def having(rows, values):
    return np.all([rows[name] == int(text) for name, text in values], axis=0)


def some_segment(chance, rows, fewest):
    while True:
        names, row = chance.choice([*SIZES], chance.integers(1, 3), replace=False), chance.integers(len(rows["a"]))
        inside = having(rows, [(name, rows[name][row]) for name in names])
        if fewest <= inside.mean() <= 0.35:
            return inside


def named(contrast, rows, counts):
    """The rows of each segment. `counts` has what each row adds."""
    columns = {}
    for name, cells in rows.items():
        by_value = np.zeros((SIZES[name], counts.shape[1]))
        np.add.at(by_value, cells, counts)
        columns[name] = Values([*map(str, range(SIZES[name]))], by_value)

    def split(leads):
        has, cell = np.unique([having(rows, [each]) for each in leads], axis=1, return_inverse=True)
        by_cell = np.zeros((has.shape[1], counts.shape[1]))
        np.add.at(by_cell, cell.ravel(), counts)
        return Cells(has, by_cell)

    return [having(rows, each.values) for each in search(contrast, columns, counts.sum(0), split)[0]]


def failing(rows, fails):
    return named(Failing(), rows, np.column_stack([np.ones(len(fails)), fails]))


def moved(chance, rows, today, direction, is_sum):
    """Each row is in one of six slices. Those of the first are there `today` times."""
    slices = np.eye(6)[chance.integers(6, size=len(today))]
    slices[:, 0] *= today
    amounts = slices * chance.lognormal(3, 1, (len(today), 1))
    return named(Moved(6, direction, is_sum=is_sum), rows, np.hstack([slices, amounts, amounts]) if is_sum else slices)


def is_alike(found, planted):
    return bool(found) and (found[0] & planted).sum() >= 0.9 * (found[0] | planted).sum()


def test_planted_failing_rows_are_found():
    for seed in range(40):
        chance = np.random.default_rng(seed)
        planted = some_segment(chance, rows := random_rows(chance, 4000), 0.02)
        fails = chance.random(4000) < np.where(planted, chance.choice([0.5, 0.8, 1]), 0.002)
        assert is_alike(failing(rows, fails), planted), seed


def test_evenly_failing_rows_get_no_segment():
    for seed in range(200):
        chance = np.random.default_rng(seed)
        rows = random_rows(chance, count := chance.choice([30, 100, 400, 2000]))
        assert failing(rows, chance.random(count) < chance.choice([0.003, 0.02, 0.1, 0.5, 0.9])) == [], seed


@pytest.mark.parametrize("is_sum", [False, True])
def test_a_missing_segment_is_found(is_sum):
    for seed in range(15):
        chance = np.random.default_rng(seed)
        planted = some_segment(chance, rows := random_rows(chance, 18_000), 0.15)
        assert is_alike(moved(chance, rows, ~planted, -1, is_sum), planted), seed


@pytest.mark.parametrize("is_sum", [False, True])
def test_an_even_move_gets_no_segment(is_sum):
    for seed in range(100):
        chance = np.random.default_rng(seed)
        rows, level = random_rows(chance, count := chance.choice([300, 1200, 3000])), chance.choice([0.1, 0.5, 0.9, 2])
        today = chance.random(count) < level if level < 1 else 1 + (chance.random(count) < 0.5)
        assert moved(chance, rows, today, 1 if level > 1 else -1, is_sum) == [], seed


def test_stated_shares_are_plain_counts():
    chance = np.random.default_rng(1)
    rows, fails = random_rows(chance, 3000), {}
    for number in range(12):
        planted = some_segment(chance, rows, 0.03) | some_segment(chance, rows, 0.03)
        fails[f"x{number}"] = chance.random(3000) < np.where(planted, 0.7, 0.01)
    frame = pa.table(rows | {name: pa.array(np.ones(3000), mask=each) for name, each in fails.items()})
    rules = [{"id": name, "notNull": name, "where": "e > 0"} for name in fails]
    checks, seen = checkmill.check(frame, {"explainBy": [*SIZES], "rules": rules}).checks, rows["e"] > 0
    assert sum(len(each.explanation) for each in checks) > len(checks)
    for check in checks:
        for each in check.explanation:
            inside = having(rows, each.segment.items())
            expected = inside[seen & fails[check.check_id]].mean(), inside[seen].mean()
            assert (each.share_of_trouble, each.share_of_rows) == pytest.approx(expected)
            assert inside[seen].sum() >= 10

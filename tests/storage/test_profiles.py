"""The history of profiles, as every backend must give it."""

import math

from checkmill.groups import WHOLE, Group
from checkmill.history import Reach
from tests.storage.sets import day, group_columns, make_set


def profile(number):
    return f'{{"rows":{number},"nulls":0,"values":{{"größe \'😀\' {"x" * 9000}":{number}}}}}'


def run(number, *ids, job="job", name="PROFILE", is_empty=False):
    outcome = {"metric_name": name, "result": math.nan if is_empty else 5.0}
    wholes = [
        {"metric_id": each, **outcome, "additional_result": None if is_empty else profile(number)} for each in ids
    ]
    group = {"metric_id": "grouped", "metric_kind": "regular", **group_columns(carrier="EV"), **outcome}
    groups = [group | {"additional_result": profile(-number)}] if "grouped" in ids else []
    return make_set(day(number), {"results_metric_regular": wholes, "results_metric_group": groups}, job)


def test_the_latest_profiles_before_a_date(store):
    sets = [run(1, "a", "old"), run(2, "a", "grouped"), run(3, "a", is_empty=True), run(4, "grouped"), run(5, "a")]
    store.save_many([*sets, run(6, "renamed", name="ROW_COUNT"), run(7, "a", "grouped")], replace=False)
    store.save(run(6, "a", job="other"), replace=False)
    reaches = dict.fromkeys(("a", "old", "renamed", "absent"), Reach("regular", 2)) | {"grouped": Reach("regular", 1)}

    found = store.profiles("job", day(7), reaches)

    assert {metric_id: list(own.items()) for metric_id, own in found.items()} == {
        "a": [(day(2), {WHOLE: profile(2)}), (day(5), {WHOLE: profile(5)})],
        "old": [(day(1), {WHOLE: profile(1)})],
        "grouped": [(day(4), {WHOLE: profile(4), Group([("carrier", "EV")]): profile(-4)})],
        "renamed": [],
        "absent": [],
    }

"""The columns whose values could say where a failure lies, and may be shown in its message."""

from collections.abc import Sequence

from checkmill.compute.privacy import may_be_listed
from checkmill.runs.explaining.columns import MOST_VALUES
from checkmill.runs.explaining.contrasts import FEWEST_ROWS
from checkmill.suggest.probe import Probe, Subject, metric
from checkmill.suggest.profile import MOST_CATEGORIES, Profile

_MOST_COLUMNS = 10


def segment_columns(subject: Subject, columns: Sequence[Profile], rows: int, probe: Probe) -> list[str]:
    """In the source's order. Of too many, words come before numbers, and few values before many."""
    shown = [each for each in columns if not each.is_date and may_be_listed(each.name, each.commonest)]
    sizes = {each.name: float(len(each.commonest)) for each in shown if len(each.commonest) <= MOST_CATEGORIES}
    sizes |= {each.name: 2 for each in shown if each.type.kind == "boolean" and each.present}
    # A number with more values than that is an amount.
    more = {
        each.name: metric("distinctValues", each.name)
        for each in shown
        if each.name not in sizes and not each.is_number
    }
    if more:
        answers = probe.measure(subject, [*more.values()])
        sizes |= {name: answers.number(each) for name, each in more.items()}
    fit = [each for each in shown if 2 <= sizes.get(each.name, 0) <= min(MOST_VALUES, rows / FEWEST_ROWS)]
    best = sorted(fit, key=lambda each: (each.is_number, sizes[each.name]))[:_MOST_COLUMNS]
    return [each.name for each in fit if each in best]

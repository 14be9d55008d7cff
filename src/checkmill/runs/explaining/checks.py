"""Explain the failed checks of a run. Whatever goes wrong here, the run keeps its results."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from checkmill.compute.catalog import Catalog
from checkmill.compute.long_texts import LONGEST_RANKED
from checkmill.compute.privacy import is_personal
from checkmill.compute.tracebacks import log_failure
from checkmill.deadline import optional_work
from checkmill.errors import UnexplainedError
from checkmill.groups import Group
from checkmill.job.loading import Setup
from checkmill.results import Explanation, Status
from checkmill.runs.explaining.columns import MOST_VALUES, explain_by
from checkmill.runs.explaining.contrasts import Contrast, Numbers
from checkmill.runs.explaining.earlier_slices import against_earlier_slices
from checkmill.runs.explaining.failing_rows import against_passing_rows
from checkmill.runs.explaining.rereading import Rereading
from checkmill.runs.explaining.search import Segment, Value, search
from checkmill.runs.explaining.troubles import Trouble, troubles_of
from checkmill.runs.judge import Judged
from checkmill.runs.measure import Measured
from checkmill.wording import listing, printable

_log = logging.getLogger(__name__)

_NOTHING_TO_COMPARE = "it is neither about failing rows, nor about a count or sum of a source with a slice"


@dataclass(frozen=True)
class Explaining:
    """While the run's sources are open."""

    setup: Setup
    catalog: Catalog
    frames: Mapping[str, object]
    measured: Measured
    on_unexplained: Callable[[str, Exception], None]

    def of(self, judged: Judged) -> dict[str, tuple[Explanation, ...]]:
        """By check id."""
        failed, job = {each.check_id for each in judged.checks if each.status is Status.FAILURE}, self.setup.job
        found: dict[str, tuple[Explanation, ...]] = {}
        causes: dict[str, Exception] = {}
        troubles: list[Trouble] = []
        for check, verdicts in (each for each in judged.verdicts if each[0].id in failed):
            with _noting_cause(check.id, causes):
                own = [each for each in verdicts if each[0].status is Status.FAILURE]
                if not (own and (its := troubles_of(check, own, job, self.catalog, self.measured))):
                    raise UnexplainedError(_NOTHING_TO_COMPARE)
                troubles += (each for each in its if explain_by(job, each.entry.source))
        with optional_work(), self.catalog.engine.rereading():
            for alike in ([each for each in troubles if each.blame], [each for each in troubles if not each.blame]):
                sources = Rereading(self.setup, self.catalog, self.frames, self.measured, alike)
                for trouble in (each for each in alike if each.check.id not in found):
                    with _noting_cause(trouble.check.id, causes):
                        found[trouble.check.id] = _explain(trouble, sources)
        for check_id in (each for each in causes if each not in found):
            self.on_unexplained(check_id, causes[check_id])
        return found


@contextmanager
def _noting_cause(check_id: str, causes: dict[str, Exception]) -> Iterator[None]:
    try:
        yield
    except UnexplainedError as cause:
        causes.setdefault(check_id, cause)
    except Exception as error:
        log_failure(_log, f"Explaining '{check_id}'", error)
        causes[check_id] = error


def _explain(trouble: Trouble, sources: Rereading) -> tuple[Explanation, ...]:
    contrast, counting = (against_passing_rows if trouble.blame else against_earlier_slices)(trouble, sources)
    is_auto = explain_by(sources.setup.job, trouble.entry.source) == "auto"
    columns, total = counting.values(MOST_VALUES if is_auto else None)
    columns = {
        name: own
        for name, own in columns.items()
        if contrast.can_compare(own.counts)
        and not (is_auto and is_personal(name, [each for each in own.texts if each]))
        and all(len(each or "") <= LONGEST_RANKED for each in own.texts)
    }
    if not columns:
        raise UnexplainedError("none of its columns is fit to be searched")
    segments, total = search(contrast, columns, total, counting.split)
    if not segments:
        raise UnexplainedError(f"the trouble is spread evenly over {listing(columns)}, as far as the rows can tell")
    return tuple(_worded(trouble, contrast, segments, total))


def _worded(trouble: Trouble, contrast: Contrast, segments: Sequence[Segment], total: Numbers) -> Iterator[Explanation]:
    groups = len(trouble.groups)
    scope = f" in the failing group{'s' * (groups > 1)}" if groups else ""
    scope += f", for {trouble.entry.id}" if trouble.metrics[1:] else ""
    for place, segment in enumerate(segments):
        figures, of_trouble, of_rows = contrast.told(segment.counts, total)
        start = "Also" if place else "Mostly" if of_trouble > 0.5 else "Partly"
        text = f"{start} where {' and '.join(map(_condition, segment.values))}: {figures}{scope}."
        yield Explanation(
            segment=Group(segment.values), text=printable(text), share_of_trouble=of_trouble, share_of_rows=of_rows
        )


def _condition(value: Value) -> str:
    """The value is quoted as a group's is."""
    name, text = value
    return f"{name} is null" if text is None else f"{name} = {str(Group([value])).removeprefix(f'{name}=')}"

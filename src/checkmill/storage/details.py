"""Why a run went as it did, as one JSON object beside the run. Only pages and people read it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Self

from checkmill.checks.mutes import badness_by_group
from checkmill.frozen import frozen
from checkmill.groups import Group
from checkmill.results import Explanation, RunResult
from checkmill.storage.evidence import ascii_json

_MOST_PROBLEMS = 100


@frozen
class Details:
    problems: Sequence[str] = ()
    """Why the run is incomplete."""
    error_counts: Mapping[str, int] = field(default_factory=dict)
    """By metric id: the exact number of rows in error, if there are any."""
    blamed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By the id of a check that did not pass: the metrics whose rows are at fault."""
    explanations: Mapping[str, Sequence[Explanation]] = field(default_factory=dict)
    """By check id, best first."""
    badness: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By check id and `Group.key`, for each failure and its worst groups."""

    @classmethod
    def of(cls, run: RunResult) -> Self:
        return cls(
            run.problems[:_MOST_PROBLEMS],
            {metric_id: each.error_count for metric_id, each in run.metrics.items() if each.error_count},
            {check_id: [each.metric_id for each in own] for check_id, own in run.findings.items()},
            {each.check_id: each.explanation for each in run.checks if each.explanation},
            badness_by_group(run),
        )

    def encode(self) -> str | None:
        explanations = {check_id: [vars(each) for each in own] for check_id, own in self.explanations.items()}
        fields = {name: each for name, each in (vars(self) | {"explanations": explanations}).items() if each}
        return ascii_json(fields) if fields else None

    @classmethod
    def decode(cls, text: str | None) -> Self:
        """A run of Checkita's, or one from before they were kept, has none."""
        fields = json.loads(text or "{}")
        fields["explanations"] = {
            check_id: [Explanation(**each | {"segment": Group(each["segment"].items())}) for each in own]
            for check_id, own in fields.get("explanations", {}).items()
        }
        return cls(**fields)

"""What a reader can narrow a page to: an owner, a status, a period."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from checkmill.report.runs import STATES, TROUBLES, owner_of
from checkmill.storage.excerpts import state_of
from checkmill.storage.rows import Row

Facets = Mapping[str, Sequence[str]]
"""The statuses under which a row is listed, by owner. The empty name is any owner."""

_PERIODS = {"7 days": 7, "30 days": 30, "90 days": 90, "1 year": 365}


@dataclass(frozen=True)
class Filter:
    owners: Sequence[str]
    counts: Mapping[str, int]
    """Of the chosen owner's rows, by each status that any row has. The empty name is any status."""

    @classmethod
    def of(cls, rows: Collection[Facets], chosen: Mapping[str, str]) -> "Filter":
        owner = chosen.get("owner", "")
        counts = Counter(state for facets in rows if owner in facets for state in ("", *facets[owner]))
        known = {"", chosen.get("status"), *(state for facets in rows for own in facets.values() for state in own)}
        owners = sorted({owner, *(name for facets in rows for name in facets)} - {""})
        return cls(owners, {state: counts[state] for state in ("", *STATES) if state in known})


def is_chosen(facets: Facets, chosen: Mapping[str, str]) -> bool:
    states = facets.get(chosen.get("owner", ""))
    return states is not None and ("status" not in chosen or chosen["status"] in states)


def check_facets(check: Row | None) -> Facets:
    """None is a check that the job no longer has."""
    return {owner: [state_of(check)] for owner in ("", owner_of(check) or "")} if check else {"": ["removed"]}


def job_facets(checks: Iterable[Row], own_states: Sequence[str]) -> Facets:
    """A job is listed under each trouble that the owner's checks have, and under its own, such as being late."""
    found: dict[str, set[str]] = {"": set()}
    for check in checks:
        state = state_of(check)
        for owner in ("", owner_of(check) or ""):
            found.setdefault(owner, set()).add(state)
    return {
        owner: sorted({*own_states, *states.intersection(TROUBLES)}) or ["passed" if states else "unchecked"]
        for owner, states in found.items()
    }


def periods(first: datetime, last: datetime, zone: tzinfo) -> dict[str, str]:
    """By name, the first day of each usual period that ends with the last run and leaves some runs out."""
    start, end = first.astimezone(zone).date(), last.astimezone(zone).date()
    shorter = {name: days for name, days in _PERIODS.items() if days <= (end - start).days}
    return {name: (end - timedelta(days=days - 1)).isoformat() for name, days in shorter.items()}

"""The pages. A file and the server show the same ones, and differ only in their links.

The top of a page tells how things stand now. A period that the reader chooses changes only the history below it.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import groupby
from typing import Any

from markupsafe import Markup

from checkmill.feedback import Mark, mark_on
from checkmill.groups import WHOLE, Group
from checkmill.report.answers import Command, commands
from checkmill.report.causes import Causes
from checkmill.report.charts import Chart, Reading, sparkline
from checkmill.report.dates import date_key, show_date, show_last_date
from checkmill.report.distributions import Distribution, distribution, is_drift, profiles_in
from checkmill.report.filters import Facets, Filter, check_facets, is_chosen, job_facets, periods
from checkmill.report.findings import check_readings, checks_on, reading, worst_first, worst_incident
from checkmill.report.group_maps import GroupHistory, GroupMap
from checkmill.report.links import FileLinks, Links, Pager, Paging, anchor, rows_anchor, unpaged
from checkmill.report.reader import RECENT_RUNS, ErrorRows, FailingGroups, JobSummary, Standing, job_states
from checkmill.report.rendering import render
from checkmill.report.runs import TROUBLES, RunView, holds_cell, is_profile, metrics_of, outcome, phrase
from checkmill.report.timeline import Timeline
from checkmill.storage.excerpts import state_of
from checkmill.storage.ledger import Message
from checkmill.storage.rows import Row
from checkmill.storage.tables import rank_of
from checkmill.syntax.zones import zone_id
from checkmill.wording import listing, show_number

Changes = Mapping[datetime, Sequence[str]]

_LATEST_RESULTS = 5
_LEAST_BAR_SCALE = 3
_NAMED_IN_A_TIP = 6
_MOST_NEWS = 20
_MOST_CHARTS = 6
_MOST_CAUSES = 6


@dataclass(frozen=True)
class Strip:
    """A row of a heat map."""

    cells: Mapping[str, str]
    marks: Mapping[str, str]
    """Both are paths, by state and by kind."""
    letters: str
    marked: str
    """The same for the script."""
    troubles: int

    @property
    def drawn(self) -> list[str]:
        return [*self.cells, *self.marks]


@dataclass(frozen=True)
class Pages:
    """Each method takes the runs of the period, oldest first. There may be none."""

    zone: tzinfo
    links: Links
    show_rows: bool
    paging: Paging = unpaged
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    def chosen_jobs(self, every: Sequence[JobSummary]) -> list[JobSummary]:
        return [job for job in every if is_chosen(_facets(job), self.links.chosen)] if self.links.chosen else [*every]

    def jobs(self, every: Sequence[JobSummary], shown: Sequence[JobSummary], pager: Pager | None = None) -> Markup:
        facets = {job.job_id: _facets(job) for job in every}

        def row(job: JobSummary) -> dict[str, Any]:
            dates, states = [each.run.reference_date for each in job.recent], list(map(outcome, job.recent))
            timeline = Timeline(dates, self.zone, RECENT_RUNS, ends_right=True)
            tips = (phrase(each.troubles) or outcome(each).capitalize() for each in job.recent)
            return {
                "job": job,
                "states": job_states(job.last, job.lateness),
                "facets": facets[job.job_id],
                "failing": _failing(job.last) if job.last else (),
                "timeline": timeline,
                "cells": timeline.cells(states),
                "tips": timeline.spread(tips),
                "passed": states.count("passed"),
            }

        return self.page(
            ("jobs",),
            outcomes=Counter(state for job in every for state in job_states(job.last, job.lateness)),
            total=len(every),
            undelivered=sum(len(job.messages) for job in every),
            filter=Filter.of(facets.values(), self.links.chosen),
            rows=list(map(row, shown)),
            pagers=[pager],
        )

    def job(
        self,
        standing: Standing,
        runs: Sequence[RunView],
        changes: Changes,
        causes: Causes,
        pager: Pager | None = None,
        notes: Sequence[str] = (),
    ) -> Markup:
        timeline, last = self._timeline(runs), standing.last
        outcomes = [outcome(run.tally) for run in runs]
        failures = Counter(check_id for run in runs for check_id in run.failing)
        counts = [run.counts["failed"] for run in runs]

        def place(check_id: str) -> tuple[object, ...]:
            check = last.checks.get(check_id)
            return worst_first(check)[:2] if check_id in last.failing and check else (math.inf, not check)

        def check_row(check_id: str) -> tuple[str, Strip]:
            states = [state_of(check) if (check := run.checks.get(check_id)) else None for run in runs]
            marks = standing.feedback.marks_of(check_id)
            return check_id, _strip(timeline, runs, states, marks)

        def group_rows(check_id: str) -> list[tuple[Group, str, Strip]]:
            marks, ends_now = standing.feedback.marks_of, runs[-1].date == last.date
            return [
                (group, (ends_now and states[-1]) or "", _strip(timeline, runs, states, marks(check_id, group)))
                for group, states in found[check_id].groups.items()
            ]

        def tip(run: RunView) -> str:
            lines = [phrase(run.counts) or "No checks", listing(run.failing, _NAMED_IN_A_TIP)]
            lines += ["Incomplete"] * (not run.stored.complete) + ["Configuration changed"] * (run.date in changes)
            return "\n".join(filter(None, lines))

        def spark(metric_id: str) -> tuple[str, str, list[str | None] | None]:
            values = [run.value(metric_id) for run in runs]
            numbers = timeline.spread(map(show_number, values)) if isinstance(self.links, FileLinks) else None
            return metric_id, sparkline(values), numbers

        facets = {each: check_facets(last.checks.get(each)) for each in {e for run in runs for e in run.checks}}
        check_ids = [each for each in facets if is_chosen(facets[each], self.links.chosen)]
        check_ids.sort(key=lambda each: (place(each), -failures[each], each))
        metric_ids = {each for run in runs for each in run.metrics}
        metric_ids -= {each for each, rows in last.metrics.items() if is_profile(rows[0])}
        chosen, entries = self.paging("entries", max(len(check_ids), len(metric_ids)))
        found = causes.of(
            runs, [each for each in check_ids[chosen] if failures[each] and each in last.checks][:_MOST_CAUSES]
        )
        news = [check for check in _failing(last) if is_chosen(check_facets(check), self.links.chosen)]
        return self._history(
            ("job", last.job_id),
            standing,
            runs,
            timeline,
            outcomes=outcomes,
            other_outcomes=Counter(each for each in outcomes if each not in ("passed", "failed", "unchecked")),
            filter=Filter.of(facets.values(), self.links.chosen),
            news=news[:_MOST_NEWS],
            more_news=len(news[_MOST_NEWS:]),
            counts=timeline.spread(counts),
            bars=timeline.bars(
                (run.tally.troubles for run in runs), max([_LEAST_BAR_SCALE, *(len(run.failing) for run in runs)])
            ),
            worst=worst_incident(counts),
            tips=timeline.spread(map(tip, runs)),
            check_rows=list(map(check_row, check_ids[chosen])),
            group_rows={check_id: group_rows(check_id) for check_id in found},
            # The top of the page has told of the last run's already.
            causes=[each for each in found.values() if each.run.date != last.date or each.distribution],
            facets=facets,
            metrics=list(map(spark, sorted(metric_ids, key=lambda each: (each not in last.metrics, each))[chosen])),
            changes=changes,
            markers=[slot for slot, run in zip(timeline.slots, runs, strict=True) if run.date in changes],
            pagers=[pager, entries],
            notes=notes,
        )

    def check(
        self,
        standing: Standing,
        runs: Sequence[RunView],
        check_id: str,
        groups: FailingGroups,
        group_map: GroupMap,
        errors: ErrorRows | None,
        profiles: Sequence[RunView],
        pagers: Sequence[Pager | None] = (),
    ) -> Markup:
        """The last run has the check, or one of `runs` does. `groups` and `errors` are of the last run."""
        last, timeline = standing.last, self._timeline(runs)
        checks, now = [run.checks.get(check_id) for run in runs], last.checks.get(check_id)
        results = [(run, check) for run, check in zip(runs, checks, strict=True) if check]
        check = now or results[-1][1]
        readings = [check_readings(run, own) if own else {} for run, own in zip(runs, checks, strict=True)]
        if group_map.groups:  # a group's failure says nothing of the whole source's value
            readings = [{name: Reading(each.value) for name, each in own.items()} for own in readings]
        subjects = [] if is_drift(check) else [*next((each for each in reversed(readings) if each), {})]
        states, marks = [each and state_of(each) for each in checks], standing.feedback.marks_of

        def group_row(own: GroupHistory) -> dict[str, Any]:
            state = own.verdict and state_of(own.verdict)
            fails_now = state in TROUBLES and results[-1][0].date == last.date
            return {
                "history": own,
                "state": state or "removed",
                "strip": _strip(timeline, runs, [e and e.verdict for e in own.readings], marks(check_id, own.group)),
                "chart": Chart(timeline, own.readings),
                "failure": {"check_name": check["check_name"]} | own.verdict if own.verdict and fails_now else None,
            }

        drawn = [(last, now)] if now else []
        drawn += [each for each in results if state_of(each[1]) in TROUBLES and check_id not in last.failing][-1:]
        return self._history(
            ("check", last.job_id, check_id),
            standing,
            runs,
            timeline,
            check=check,
            is_removed=not now,
            latest=list(check_readings(last, now).values()) if now and not is_drift(now) else [],
            definition=(last if now else results[-1][0]),
            groups=groups,
            group_map=group_map,
            group_rows=list(map(group_row, group_map.groups)),
            tables=_tables(errors),
            errors=errors,
            results=results,
            listed=_notable(results, [state_of(each) for _, each in results]),
            verdicts=Counter(states),
            strip=_strip(timeline, runs, states, marks(check_id)),
            tips=timeline.spread((each["message"] or each["status"])[:300] if each else None for each in checks),
            charts=[(name, Chart(timeline, [each.get(name) for each in readings])) for name in subjects[:_MOST_CHARTS]],
            distributions=[] if group_map.groups else _distributions(profiles, drawn),
            pagers=pagers,
        )

    def metric(self, standing: Standing, runs: Sequence[RunView], metric_id: str, pager: Pager | None = None) -> Markup:
        """The last run has the metric, or one of `runs` does."""
        last, timeline = standing.last, self._timeline(runs)
        checks = [list(checks_on(run, metric_id)) for run in runs]
        readings = [
            reading(run.value(metric_id), own) if metric_id in run.metrics else None
            for run, own in zip(runs, checks, strict=True)
        ]
        results = [(run, run.metrics[metric_id][0], each) for run, each in zip(runs, readings, strict=True) if each]
        check_ids = sorted({check["check_id"] for own in checks for check in own})
        marks = sorted((e for each in check_ids for e in standing.feedback.marks_of(each)), key=lambda each: each.when)
        return self._history(
            ("metric", last.job_id, metric_id),
            standing,
            runs,
            timeline,
            metric=last.metrics[metric_id][0] if metric_id in last.metrics else results[-1][1],
            listed=_notable(results, [each.verdict for *_, each in results]),
            numbers=sorted(each.value for *_, each in results if not math.isnan(each.value)),
            check_ids=check_ids,
            chart=Chart(timeline, readings),
            strip=_strip(timeline, runs, [None] * len(runs), marks),
            pagers=[pager],
        )

    def run(
        self,
        run: RunView,
        neighbours: tuple[datetime | None, datetime | None],
        errors: ErrorRows | None,
        groups: FailingGroups,
        messages: Sequence[Message],
        profiles: Sequence[RunView],
        changes: Sequence[str] = (),
        config: Mapping[str, Any] | None = None,
        pagers: tuple[Pager | None, Pager | None] = (None, None),
        rows_of: str | None = None,
    ) -> Markup:
        """`errors` is None where they are not to be shown. `rows_of` names what they were narrowed to.

        `pagers` are those of the groups and of the rows.
        """
        checks = sorted(run.checks.values(), key=worst_first)
        chosen, entries = self.paging("entries", max(len(checks), len(run.metrics)))
        failing = [check for check in checks[chosen] if check["check_id"] in run.failing]
        at_fault = {check["check_id"]: run.metrics_at_fault(check["check_id"]) for check in _failing(run)}
        grouped = {row["check_id"] for row in groups.rows}
        tables, key = _tables(errors), date_key(run.date, self.zone)
        # A link to a check's rows leads to the first table of them, or else to where the page says that there is none.
        starts = {
            each: next((name for name, _ in tables if name in own), None) for each, own in at_fault.items() if own
        }
        return self.page(
            ("run", run.job_id, key),
            run=run,
            neighbours=neighbours,
            failing=failing,
            passing=checks[chosen][len(failing) :],
            metrics=[row for metric_id in sorted(run.metrics)[chosen] for row in run.metrics[metric_id]],
            errors=errors,
            tables=tables,
            at_fault=at_fault,
            anchors=[(rows_anchor(run.job_id, key, each), start) for each, start in starts.items()],
            rows_of=rows_of,
            groups=groups,
            messages=[each for each in messages if each.reference_date == run.date],
            distributions=_distributions(
                profiles, [(run, each) for each in failing if each["check_id"] not in grouped]
            ),
            changes=changes,
            config=config and json.dumps(config, indent=2, ensure_ascii=False),
            page_of_check=partial(self.links.to, "check", run.job_id),
            pagers=[entries, pagers[0]],
            rows_pager=pagers[1],
        )

    def page(self, place: tuple[str, ...], **values: Any) -> Markup:
        """`place` is the template's name, and then the ids of what it shows."""
        key = partial(date_key, zone=self.zone)

        def rows_link(run: RunView, check_id: str) -> str | None:
            has_rows = self.show_rows and run.metrics_at_fault(check_id)
            return self.links.to_rows(run.job_id, key(run.date), check_id) if has_rows else None

        def answers(run: RunView, check: Row, group: Group = WHOLE) -> list[Command]:
            return commands(run.job_id, check, run.date, self.zone, self.now, group)

        return render(
            place[0],
            place=place,
            anchor=anchor(*place),
            chosen=self.links.chosen,
            in_file=isinstance(self.links, FileLinks),
            to=self.links.to,
            to_run=lambda job_id, date: self.links.to("run", job_id, key(date)),
            to_rows=rows_link,
            to_all_rows=lambda run, metric_id: self.links.to_all_rows(run.job_id, key(run.date), metric_id),
            choosing=partial(self.links.choosing, place),
            is_current=lambda changes: all(self.links.chosen.get(name, "") == changes[name] for name in changes),
            answers=answers,
            date=partial(show_date, zone=self.zone),
            last_date=partial(show_last_date, zone=self.zone),
            day=lambda moment: moment.astimezone(self.zone).date().isoformat(),
            zone=zone_id(self.zone),
            now=self.now,
            note_of=self._note,
            metrics_of=metrics_of,
            check_facets=check_facets,
            **values,
        )

    def _history(
        self, place: tuple[str, ...], standing: Standing, runs: Sequence[RunView], timeline: Timeline, **values: Any
    ) -> Markup:
        usual = periods(standing.first_date, standing.last.date, self.zone)
        return self.page(place, standing=standing, runs=runs, timeline=timeline, periods=usual, **values)

    def _timeline(self, runs: Sequence[RunView]) -> Timeline:
        return Timeline([run.date for run in runs], self.zone)

    def _note(self, metric: Row) -> str | None:
        if holds_cell(metric) and is_profile(metric):
            return "the distribution that a drift check compares"
        if holds_cell(metric):
            return f"rank {rank_of(metric)}" + f": {metric['additional_result']}" * self.show_rows
        note: str | None = metric["additional_result"]
        return note


def _facets(job: JobSummary) -> Facets:
    own = ["late"] * bool(job.lateness) + ["incomplete"] * bool(job.last and not job.last.stored.complete)
    return job_facets(job.last.checks.values() if job.last else (), own)


def _failing(run: RunView) -> list[Row]:
    return sorted((run.checks[check_id] for check_id in run.failing), key=worst_first)


def _strip(timeline: Timeline, runs: Sequence[RunView], states: Sequence[Any], marks: Sequence[Mark]) -> Strip:
    kinds = [mark.kind if (mark := mark_on(marks, run.date)) else None for run in runs] if marks else []
    paths, marked = (timeline.cells(kinds), timeline.letters(kinds)) if any(kinds) else ({}, "")
    troubles = sum(state in TROUBLES for state in states)
    return Strip(timeline.cells(states), paths, timeline.letters(states), marked, troubles)


def _tables(errors: ErrorRows | None) -> list[tuple[str, list[Row]]]:
    by_metric = groupby(errors.rows if errors else (), lambda row: row["metric_id"])
    return [(metric_id, list(rows)) for metric_id, rows in by_metric]


def _distributions(profiles: Sequence[RunView], results: Iterable[tuple[RunView, Row]]) -> list[Distribution]:
    found = (distribution(profiles_in(profiles, check), run.date, check) for run, check in results if is_drift(check))
    return [each for each in found if each]


def _notable(results: Sequence[Any], states: Sequence[str | None]) -> list[Any]:
    """The latest few and every failure, newest first."""
    newest_first = enumerate(zip(reversed(results), reversed(states), strict=True))
    return [each for age, (each, state) in newest_first if age < _LATEST_RESULTS or state in TROUBLES]

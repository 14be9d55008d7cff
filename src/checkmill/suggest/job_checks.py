"""From findings to the metrics and checks of a job file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

from checkmill.suggest.findings import ENOUGH_ROWS, Domain, Findings, Range, allowed_share, slug
from checkmill.suggest.probe import ROWS, Metric, Probe, metric
from checkmill.suggest.profile import Profile


@dataclass(frozen=True)
class Check:
    """With the metrics that it needs by their ids."""

    topic: str
    id: str
    description: str
    formula: str
    metrics: Mapping[str, Metric]
    remark: str = ""
    is_critical: bool = False


def checks_for(found: Findings, probe: Probe) -> Iterator[Check]:
    yield Check("Volume", "has_rows", "There are rows", "{{ rows }} > 0", {"rows": ROWS}, is_critical=True)
    if key := found.key:
        repeats = {"key_repeats": metric("duplicateValues", *key)}
        remark = "These columns happened to tell all rows apart. Check that they are the key." * (len(key) > 1)
        description = f"No two rows have the same {', '.join(key)}"
        yield Check("Keys", "key_is_unique", description, "{{ key_repeats }} == 0", repeats, remark, len(key) == 1)
    elif found.columns:
        yield from _whole_rows(found, probe)
    stems: set[str] = set()
    for column in found.columns:
        stem = slug(column.name, "column")
        while stem in stems:
            stem += "_"
        stems.add(stem)
        if column.present:
            yield _completeness(column, stem, found.rows, is_key=column.name in key)
        if domain := found.domains.get(column.name):
            yield _domain(column, stem, domain)
        elif not column.is_partition:
            yield from _format(column, stem)
        if bounds := found.ranges.get(column.name):
            yield _range(column, stem, bounds, found, probe)


def _whole_rows(found: Findings, probe: Probe) -> Iterator[Check]:
    asked = metric("duplicateValues", *(each.name for each in found.columns))
    if (repeats := probe.measure(found.subject, [asked]).number(asked)) >= 0:
        formula, remark = _at_most("{{ row_repeats }}", int(repeats), found.rows, "{{ rows }}")
        description = f"{'Few' if repeats else 'No'} rows repeat another in every column"
        remark = f"No key was found. {remark}".strip()
        yield Check("Keys", "rows_differ", description, formula, {"row_repeats": asked, "rows": ROWS}, remark)


def _completeness(column: Profile, stem: str, rows: int, is_key: bool) -> Check:
    missing, needs = rows - column.present, {f"{stem}_nulls": metric("nullValues", column.name), "rows": ROWS}
    formula, remark = _at_most(f"{{{{ {stem}_nulls }}}}", missing, rows, "{{ rows }}", is_key or rows >= ENOUGH_ROWS)
    description = f"{column.name} is {'never missing' if formula.endswith('== 0') else 'not missing too often'}"
    return Check("Completeness", f"{stem}_is_present", description, formula, needs, remark)


def _format(column: Profile, stem: str) -> Iterator[Check]:
    if column.format:
        needs = {f"{stem}_well_formed": column.format.matching(column.name), "rows": ROWS}
        needs[f"{stem}_nulls"] = metric("nullValues", column.name)
        present = f"{{{{ rows }}}} - {{{{ {stem}_nulls }}}}"
        bad_values = f"{present} - {{{{ {stem}_well_formed }}}}"
        formula, remark = _at_most(bad_values, column.bad_values, column.present, f"({present})")
        if column.rival:
            remark = f"The values fit {column.rival.text} as well. Check which is meant. {remark}".strip()
        description = f"{column.name} is {'nearly always ' * bool(column.bad_values)}{column.format.phrase}"
        yield Check("Formats", f"{stem}_is_well_formed", description, formula, needs, remark)


def _domain(column: Profile, stem: str, domain: Domain) -> Check:
    if domain.may_be_listed:
        unknown = metric("stringOutDomain", column.name, reversed=True, domain=domain.values)
        description, formula = f"{column.name} has only known values", f"{{{{ {stem}_unknown }}}} == 0"
        return Check("Domains", f"{stem}_is_known", description, formula, {f"{stem}_unknown": unknown})
    description, formula = f"{column.name} has no more values", f"{{{{ {stem}_values }}}} <= {len(domain.values)}"
    needs = {f"{stem}_values": metric("distinctValues", column.name)}
    return Check("Domains", f"{stem}_is_known", description, formula, needs, "They may be personal, so only count.")


def _range(column: Profile, stem: str, bounds: Range, found: Findings, probe: Probe) -> Check:
    low, high = bounds.low, bounds.high
    outside = metric("numberNotBetween", column.name, reversed=True, lowerCompareValue=low, upperCompareValue=high)
    seen = probe.measure(found.subject, [outside]).number(outside) if bounds.outliers else 0
    formula, remark = _at_most(
        f"{{{{ {stem}_outside }}}}", int(seen) if seen > 0 else 0, found.rows, "{{ rows }}", has_slack=False
    )
    description = f"{column.name} is {'nearly always ' * bool(seen)}from {low:f} to {high:f}"
    needs = {f"{stem}_outside": outside, "rows": ROWS}
    return Check("Ranges", f"{stem}_is_in_range", description, formula, needs, f"{bounds.remark} {remark}".strip())


def _at_most(
    count: str, seen: int, among: int, total: str, is_telling: bool = True, has_slack: bool = True
) -> tuple[str, str]:
    """A formula that allows for what was seen, and a remark on that."""
    if not seen and is_telling:
        return f"{count} == 0", ""
    allowed = allowed_share(seen, among, has_slack=has_slack)
    digits = 2 if allowed < 0.98 else len(str(among)) + 1
    limit = Context(digits, ROUND_CEILING).create_decimal(repr(allowed)).normalize()
    return f"{count} <= {limit:f} * {total}", f"Seen: {seen:,} of {among:,}."

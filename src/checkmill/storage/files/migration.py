"""The file that says which format a store has, and how a store comes to have it."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo

from checkmill.errors import StorageError
from checkmill.filesystems import UnknownOutcomeError
from checkmill.storage.files import additions
from checkmill.storage.files.adoption import adopt, check_adoptable
from checkmill.storage.files.job import damaged
from checkmill.storage.files.layout import PUBLISHED_NAME, Layout, Site, holds_rows
from checkmill.storage.files.upgrade import upgrade
from checkmill.storage.protocol import (
    ZONE_IS_FOR_LATER_RUNS,
    NotCreatedError,
    NotMigratedError,
    ZoneNeededError,
    taken_in,
)
from checkmill.syntax.zones import parse_zone, zone_id

_log = logging.getLogger(__name__)

FORMAT_VERSION = 4
"""3 brought the tables of groups, whose files an older release would leave behind when it ran a date again.
4 brought mutes and marks, which it would drop."""


@dataclass(frozen=True)
class _Format:
    version: int = FORMAT_VERSION
    adopting: bool = False
    written_in_zone: str | None = None
    """That of Checkita's JVM. It is fixed while an adoption lasts, so that whoever finishes it corrects dates alike."""
    upgrading: bool = False
    """Whether some runs may still be as version 1 wrote them."""


def migrate(site: Site, written_in_zone: tzinfo | None) -> list[str]:
    """The answer is lines that say what was adopted."""
    site.create_tables()
    zone, layout, notes = zone_id(written_in_zone) if written_in_zone else None, site.layout, []
    found, tag = _read(layout, site.label)
    while not found or found.version < FORMAT_VERSION:
        raised = found and replace(found, version=FORMAT_VERSION, upgrading=found.upgrading or found.version == 1)
        _write(layout, raised or _first(site, zone), tag)
        found, tag = _read(layout, site.label)
    if found.adopting:
        if zone and zone != found.written_in_zone:
            _log.warning("--written-in-zone has no effect: the adoption began in %s", found.written_in_zone or "UTC")
        notes.append(f"Adopted {adopt(layout, parse_zone(found.written_in_zone or 'UTC'), site.announce)}.")
    if found.upgrading:
        upgrade(layout, site.announce)
    if (current := _Format(written_in_zone=found.written_in_zone)) != found:
        _write(layout, current, tag)
    return notes if found.adopting else _take_in(site, found.written_in_zone, zone)


def _take_in(site: Site, on_record: str | None, given: str | None) -> list[str]:
    """Runs that wait are corrected by the zone on record, if there is one."""
    runs, zone, are_waiting = 0, on_record or given, additions.are_waiting(site.layout)
    if are_waiting and zone:
        runs = additions.take_in(site.layout, parse_zone(zone), site.announce)
    elif are_waiting:
        _log.warning("%s", ZoneNeededError(site.label))
    if given and (on_record or not are_waiting):
        _log.warning(ZONE_IS_FOR_LATER_RUNS)
    if given and given != on_record:
        _write(site.layout, _Format(written_in_zone=given), _read(site.layout, site.label)[1])
    return taken_in(runs)


def protect_additions(site: Site) -> None:
    """In an adopted store, before anything is published."""
    found, _ = _read(site.layout, site.label)
    if found and found.written_in_zone and additions.are_at_risk(site.layout):
        for line in taken_in(additions.take_in(site.layout, parse_zone(found.written_in_zone), site.announce)):
            _log.info("%s", line)


def require_current(site: Site, *, writing: bool) -> None:
    found, _ = _read(site.layout, site.label)
    if found and found.adopting:
        raise NotMigratedError(f"The adoption of the storage {site.label} is unfinished; to finish it")
    if found and (found.upgrading or found.version < FORMAT_VERSION):
        raise NotMigratedError(f"The storage {site.label} is from an older release; to upgrade it")
    if found:
        return
    if _unclaimed_contents(site):
        raise ZoneNeededError(site.label)
    if not site.made_by_script:
        raise NotCreatedError(f"The storage {site.label} does not exist; to create it")
    if writing:
        site.create_tables()  # Checkita's script makes none for groups
        _write(site.layout, _Format(), None)
        require_current(site, writing=writing)


def is_claimed(layout: Layout, label: str) -> bool:
    """Raises if it was a newer release that did."""
    return _read(layout, label)[0] is not None


def _first(site: Site, zone: str | None) -> _Format:
    if not (contents := _unclaimed_contents(site)):
        return _Format()
    if not zone:
        raise ZoneNeededError(site.label)
    check_adoptable(site.layout, contents)
    return _Format(adopting=True, written_in_zone=zone)


def _unclaimed_contents(site: Site) -> list[tuple[str, str]]:
    contents = [(table, name) for table, name in site.layout.contents() if holds_rows(name)]
    if not any(PUBLISHED_NAME.fullmatch(name) for _, name in contents):
        return contents
    if is_claimed(site.layout, site.label):  # another process has made the store meanwhile
        return []
    raise StorageError(
        f"The storage {site.label} has results, but its {_name(site.layout)} is missing; restore it from a backup"
    )


def _name(layout: Layout) -> str:
    return f"{layout.state}/format.json"


def _read(layout: Layout, label: str) -> tuple[_Format | None, str | None]:
    found = layout.folder.read_tagged(_name(layout))
    if not found:
        return None, None
    try:
        fields = json.loads(found.data)
        if fields["version"] > FORMAT_VERSION:
            raise StorageError(f"The storage {label} is from a newer release; upgrade Checkmill")
        return _Format(**fields), found.tag
    except (ValueError, KeyError, TypeError):
        raise damaged(_name(layout)) from None


def _write(layout: Layout, new: _Format, tag: str | None) -> None:
    """If another process came first, what it wrote is as good."""
    with suppress(UnknownOutcomeError):
        layout.folder.swap(_name(layout), json.dumps(vars(new)).encode(), tag)

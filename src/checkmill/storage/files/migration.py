"""The file that says which format a store has, and how a store comes to have it."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo

from checkmill.errors import StorageError
from checkmill.filesystems import UnknownOutcomeError
from checkmill.storage.files.adoption import adopt, check_adoptable, holds_rows, table_contents
from checkmill.storage.files.job import damaged
from checkmill.storage.files.layout import PUBLISHED_NAME, Layout, Site
from checkmill.storage.protocol import NotMigratedError
from checkmill.syntax.zones import parse_zone, zone_id

_log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Format:
    version: int = FORMAT_VERSION
    adopting: bool = False
    written_in_zone: str | None = None
    """Fixed when an adoption begins, so that whoever finishes it corrects the dates alike."""


def migrate(site: Site, written_in_zone: tzinfo | None) -> None:
    site.create_tables()
    zone = zone_id(written_in_zone) if written_in_zone else None
    found, tag = _read(site.layout, site.label)
    while not found:
        contents = _unclaimed_contents(site)
        check_adoptable(site.layout, contents)
        _write(site.layout, _Format(adopting=True, written_in_zone=zone) if contents else _Format(), None)
        found, tag = _read(site.layout, site.label)
    if zone and not found.adopting:
        _log.warning("--written-in-zone has no effect: the storage %s has nothing left to adopt", site.label)
    elif zone and zone != found.written_in_zone:
        begun = found.written_in_zone or "no zone"
        _log.warning("--written-in-zone has no effect: the adoption began with %s, and goes on so", begun)
    if found.adopting:
        adopt(site.layout, parse_zone(found.written_in_zone or "UTC"), site.announce)
        _write(site.layout, replace(found, adopting=False), tag)


def require_current(site: Site, *, writing: bool) -> None:
    found, _ = _read(site.layout, site.label)
    if found and found.adopting:
        raise NotMigratedError(f"The adoption of the storage {site.label} is unfinished; to finish it")
    if found:
        return
    if _unclaimed_contents(site):
        raise NotMigratedError(f"The storage {site.label} holds Checkita's results; to adopt them")
    if not site.made_by_script:
        raise NotMigratedError(f"The storage {site.label} does not exist; to create it")
    if writing:
        _write(site.layout, _Format(), None)
        require_current(site, writing=writing)


def is_claimed(layout: Layout, label: str) -> bool:
    """Raises if it was a newer release that did."""
    return _read(layout, label)[0] is not None


def _unclaimed_contents(site: Site) -> list[tuple[str, str]]:
    contents = [(table, name) for table, name in table_contents(site.layout) if holds_rows(name)]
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

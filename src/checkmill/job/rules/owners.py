"""The `owners` of a rules file. Each address of an owner is lowered to a check alert of its own.

So an address keeps what it has been told when others come and go, and when it moves to another level.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from checkmill.frozen import frozen
from checkmill.job.rules.ids import as_job_id
from checkmill.job.rules.lowered import From, Lowered
from checkmill.job.tree import KeyPath
from checkmill.model import DurationField, Model, as_mapping
from checkmill.wording import did_you_mean, listing

if TYPE_CHECKING:
    from checkmill.job.rules.model import Table

_LEVELS = ("fail", "warn")
_ADDRESSES = "mailto:name@example.com, mattermost:#channel, mattermost:@user, a webhook's URL or an Apprise URL"
_LONGEST_NAME = 100


@frozen
class Address:
    channel: str
    recipient: str
    """As the channel takes it. A URL is a secret."""

    @property
    def is_url(self) -> bool:
        return self.channel in ("webhook", "apprise")


def _addresses(given: object) -> list[Address]:
    """Those of one text. No message quotes it, since it may be a secret."""
    if not isinstance(given, str):
        raise ValueError("expected an address in quotes, with no space after its colon, as in 'mailto:ops@example.com'")
    scheme, _, rest = given.strip().partition(":")
    scheme = scheme.lower()
    if re.fullmatch(r"//[^:/?]+@[^:/?]+", rest) and scheme == "mailto":
        raise ValueError("write a mail address with no slashes, as in mailto:ops@example.com")
    if rest.startswith("//") and scheme != "mattermost":
        return [Address("webhook" if scheme in ("http", "https") else "apprise", given.strip())]
    if scheme in ("mailto", "mattermost"):
        return [Address("email" if scheme == "mailto" else scheme, each.strip()) for each in rest.split(",")]
    if not given.strip():
        raise ValueError("the address is empty")
    if not rest and "@" in scheme[1:]:
        raise ValueError("put mailto: before a mail address")
    if not rest and scheme[:1] in ("#", "@"):
        raise ValueError("put mattermost: before a channel or a user of Mattermost; for another chat, give its URL")
    raise ValueError(f"expected {_ADDRESSES}")


def _valid_address(given: object) -> object:
    _addresses(given)
    return given


def _listed(given: object) -> object:
    return given if isinstance(given, list) else [] if given is None else [_valid_address(given)]


_Addresses = Annotated[
    tuple[Annotated[str, PlainValidator(_valid_address, json_schema_input_type=str)], ...],
    BeforeValidator(_listed, json_schema_input_type=str | list[str]),
]


class Owner(Model):
    """An address is mailto:name@example.com, mattermost:#channel, mattermost:@user, or a webhook or Apprise URL."""

    fail: _Addresses = Field((), repr=False, description="Told of critical failures.")
    warn: _Addresses = Field((), repr=False, description="Told of warnings, and of all failures if there is no fail.")
    remind_after: DurationField | None = Field(None, description="Tell a failure again when it has lasted this long.")
    attach_metric_errors: bool | None = Field(None, description="Attach the failing rows to mail and chat messages.")

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not self.fail and not self.warn:
            raise ValueError("it has no address; give one, as in {fail: 'mailto:ops@example.com'}")
        return self


def _an_owner(given: object) -> Owner:
    """Addresses with no level hear of everything, as those do of an owner that has only `warn`."""
    if given is None or isinstance(given, dict):
        return Owner.model_validate(given or {})
    for each in given if isinstance(given, list) else [given]:
        _addresses(each)
    return Owner.model_validate({"warn": given})


OwnerField = Annotated[Owner, PlainValidator(_an_owner, json_schema_input_type=Owner | str | list[str])]


def lower_owners(owners: Mapping[str, Owner], tables: Mapping[str, "Table"], job: Lowered) -> set[str]:
    """After the rest of the job. The answer is the owners that have no rule."""
    used = set()
    for path, name, has_checks in _mentions(tables):
        if name not in owners:
            hint = did_you_mean(name, owners) or f"; the owners are {listing(owners)}"
            job.faults.append((path, f"there is no owner '{name}'{hint}"))
        elif has_checks:
            used.add(name)
    for name in (each for each in owners if each in used):
        for channel, alert, origin in _alerts(name, owners[name], job):
            if _has_room(job.tree, channel):
                job.add("alert", f"targets.checkAlerts.{channel}", alert, origin)
    return owners.keys() - used


def _mentions(tables: Mapping[str, "Table"]) -> Iterator[tuple[KeyPath, str, bool]]:
    """Where an owner is named, its name, and whether any check gets it from there."""
    for name, table in tables.items():
        if table.owner:
            yield ("tables", name, "owner"), table.owner, bool(table.key) or not all(each.owner for each in table.rules)
        for index, rule in enumerate(table.rules):
            at: KeyPath = ("tables", name, "rules", index)
            if rule.owner:
                yield (*at, "owner"), rule.owner, True
            elif not table.owner and (owner := as_mapping(rule.metadata or ()).get("owner")):
                yield (*at, "metadata"), owner, True


def _alerts(name: str, owner: Owner, job: Lowered) -> Iterator[tuple[str, dict[str, Any], KeyPath]]:
    at: KeyPath = ("owners", name)
    found: dict[tuple[str, str], list[tuple[str, KeyPath, Address]]] = {}
    for level in _LEVELS:
        for path in _places(at, level, job):
            for address in _addresses(job.url(path)):
                same = address.recipient if address.is_url else address.recipient.lower()
                found.setdefault((address.channel, same), []).append((level, path, address))
    for (channel, same), uses in found.items():
        level, path, address = uses[0]
        hears_all = not owner.fail or len({level for level, _, _ in uses}) > 1
        recipient = From(address.recipient, path)
        # A URL is known by how it is written, so that a new secret in its variable is still the same address.
        known_by = min(job.written(each) or "" for _, each, _ in uses) if address.is_url else same
        alert = {
            "id": From(_alert_id(name, channel, known_by), path),
            "owner": name,
            "level": None if hears_all else level,
            {"webhook": "url", "apprise": "urls"}.get(channel, "recipients"): (
                recipient if channel == "webhook" else From([recipient], path)
            ),
            "notify": From("onChange", at),
            "notifyOnRecovery": From(True, at),
            "remindAfter": From(owner.remind_after and job.plain((*at, "remindAfter")), (*at, "remindAfter")),
            "attachMetricErrors": None if channel == "webhook" else owner.attach_metric_errors,
        }
        yield channel, alert, path


def _places(at: KeyPath, level: str, job: Lowered) -> list[KeyPath]:
    """Of the addresses of one level, which may be written in short."""
    if isinstance(job.plain(at), dict):
        at = (*at, level)
    elif level != "warn":
        return []
    given = job.plain(at)
    return [(*at, index) for index in range(len(given))] if isinstance(given, list) else [at] if given else []


def _alert_id(owner: str, channel: str, address: str) -> str:
    """It keys what the alert remembers, so this must never change."""
    digest = hashlib.sha256("\n".join((owner, channel, address)).encode(errors="replace")).hexdigest()
    return f"{as_job_id(owner)[:_LONGEST_NAME]}.{digest[:8]}"


def _has_room(tree: Mapping[str, Any], channel: str) -> bool:
    """False if the file's own `targets` are misshapen there, which is told when the job is validated."""
    alerts = tree.get("targets", {}).get("checkAlerts", {})
    return isinstance(alerts, dict) and isinstance(alerts.get(channel, []), list)

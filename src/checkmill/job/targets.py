"""Validate the `targets` section: each entry has the keys of its selection and of its channel."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from checkmill.entries.sources import Connection
from checkmill.job.faults import Faults
from checkmill.job.tree import KeyPath
from checkmill.model import Model, Scope, refusal
from checkmill.settings import Settings
from checkmill.targets.channels import channel_named, channels_in
from checkmill.targets.channels.base import Channel, Sender, TargetContext
from checkmill.targets.target import Target
from checkmill.wording import listing

if TYPE_CHECKING:
    from checkmill.targets.selections import Selection

_log = logging.getLogger(__name__)

_ALERTS = "checkAlerts"
_NEED_MEMORY = {"notify": "always", "remind_after": None, "notify_on_recovery": False}


def build_targets(
    tree: Any, scope: Scope, settings: Settings | None, connections: Mapping[str, Connection], faults: Faults
) -> list[Target]:
    """`settings` is None if they are not known, and then nothing is asked of them."""
    if tree == {}:
        return []
    from checkmill.targets.selections import Alert

    targets: list[Target] = []
    alert_ids, forgetful = set(), set()
    for path, name, data, selection_model, channel_model in _entries(tree, faults):
        known = [*selection_model.known_keys(), *channel_model.known_keys()]
        for key in [key for key in data if key not in known]:
            faults.add((*path, key), refusal(key, known))
        selection = faults.validate(selection_model, _own(data, selection_model), path, scope)
        channel = faults.validate(channel_model, _own(data, channel_model), path, scope)
        if isinstance(selection, Alert):
            if selection.id in alert_ids:
                faults.add((*path, "id"), f"the alert id '{selection.id}' is taken")
            alert_ids.add(selection.id)
            name = f"{name}.{selection.id}"
            remembered = [field for field, idle in _NEED_MEMORY.items() if getattr(selection, field) != idle]
            for field in remembered if settings and not settings.storage else ():
                if not selection.owner:
                    faults.add((*path, Alert.key_of(field)), "it needs a storage in the settings")
                elif settings and settings.enablers.allow_notifications is not False:
                    forgetful.add(selection.owner)
        if not channel or not settings:
            continue
        if selection and selection.for_owner:
            is_allowed = settings.enablers.allow_notifications is not False
        else:
            is_allowed = not channel.is_for_people or bool(settings.enablers.allow_notifications)
        for key, message in channel.faults(TargetContext(settings, connections)) if is_allowed else ():
            faults.add((*path, key) if key else path, message)
        if selection:
            targets.append(Target(name, selection, channel, is_allowed))
    if settings and (barred := listing(target.name for target in targets if not target.is_allowed)):
        if settings.enablers.allow_notifications is None:
            _log.warning("enablers.allowNotifications is not set, so these targets cannot send: %s", barred)
        else:
            _log.warning("allowNotifications is off, so these targets are skipped: %s", barred)
    if forgetful:
        _log.warning(
            "The settings have no storage, so these owners are told of a failure in every run, and of no recovery: %s",
            listing(sorted(forgetful)),
        )
    return list(_among_each_other(targets))


def _among_each_other(targets: Sequence[Target]) -> Iterator[Target]:
    """An address that several owners share hears of an incomplete run from only the first."""
    from checkmill.targets.selections import Alert

    watches = [each.selection.watch for each in targets if isinstance(each.selection, Alert)]
    reached: set[tuple[type[Channel], str]] = set()
    for target in targets:
        alert, channel = target.selection, target.channel
        if isinstance(alert, Alert) and isinstance(channel, Sender):
            is_routed = bool(alert.owner or alert.level) and alert.level != "warn" and target.is_allowed
            others = {(type(channel), each) for each in channel.addressees() if is_routed} - reached
            reached |= others
            yield replace(target, selection=alert.among(watches, watches_the_run=bool(others)))
        else:
            yield target


def _entries(tree: Any, faults: Faults) -> Iterator[tuple[KeyPath, str, Any, type["Selection"], type[Channel]]]:
    from checkmill.targets.selections import SECTIONS, selection_for

    for key, channels in _object(tree, ("targets",), faults).items():
        section = _ALERTS if key == "checkAlert" else key
        if section not in SECTIONS:
            faults.add(("targets", key), refusal(key, list(SECTIONS)))
            continue
        for name, given in _object(channels, ("targets", key), faults).items():
            path, channel = ("targets", key, name), channel_named(name)
            if channel is None or section not in channel.sections:
                faults.add(path, refusal(name, channels_in(section)))
                continue
            selection = selection_for(section, to_people=channel.is_for_people)
            for place, data in _listed(given, path, faults) if section == _ALERTS else [(path, given)]:
                if isinstance(data, dict):
                    yield place, f"{section}.{name}", data, selection, channel
                else:
                    faults.expected(place, "model", data)


def _object(tree: Any, path: KeyPath, faults: Faults) -> dict[str, Any]:
    if isinstance(tree, dict):
        return tree
    faults.expected(path, "model", tree)
    return {}


def _listed(tree: Any, path: KeyPath, faults: Faults) -> list[tuple[KeyPath, Any]]:
    if isinstance(tree, list):
        return [((*path, index), each) for index, each in enumerate(tree)]
    faults.expected(path, "tuple", tree)
    return []


def _own(data: dict[str, Any], model: type[Model]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key in model.known_keys()}

"""Validate the `targets` section: each entry has the keys of its selection and of its channel."""

import logging
from collections.abc import Iterator
from typing import Any

from checkmill.config.faults import Faults
from checkmill.config.tree import KeyPath
from checkmill.model import Model, Scope, refusal
from checkmill.settings import Settings
from checkmill.targets.channels.base import Channel
from checkmill.targets.selections import Alert, Selection
from checkmill.targets.target import ALERTS, SECTIONS, Target
from checkmill.wording import listing

_log = logging.getLogger(__name__)

_NEED_MEMORY = {"notify": "always", "remind_after": None, "notify_on_recovery": False}


def build_targets(tree: Any, scope: Scope, settings: Settings | None, faults: Faults) -> list[Target]:
    """Those that a run will use. `settings` is None if they are not known, and then nothing is asked of them."""
    targets: list[Target] = []
    skipped, alert_ids = [], set()
    for path, name, data, selection_model, channel_model in _entries(tree, faults):
        known = [*_keys(selection_model), *_keys(channel_model)]
        for key in [key for key in data if key not in known]:
            faults.add((*path, key), refusal(key, known))
        selection = faults.validate(selection_model, _own(data, selection_model), path, scope)
        channel = faults.validate(channel_model, _own(data, channel_model), path, scope)
        if isinstance(selection, Alert):
            if selection.id in alert_ids:
                faults.add((*path, "id"), f"the alert id '{selection.id}' is taken")
            alert_ids.add(selection.id)
            name = f"{name}.{selection.id}"
            if settings and not settings.storage:
                for field in (field for field, idle in _NEED_MEMORY.items() if getattr(selection, field) != idle):
                    faults.add((*path, str(Alert.model_fields[field].alias)), "it needs a storage in the settings")
        if not selection or not channel or not settings:
            continue
        if channel.is_for_people and not settings.enablers.allow_notifications:
            skipped.append(name)
            continue
        for key, message in channel.faults(settings):
            faults.add((*path, key) if key else path, message)
        targets.append(Target(name, selection, channel))
    if skipped:
        _log.warning("allowNotifications is off, so these targets are skipped: %s", listing(skipped))
    return targets


def _entries(tree: Any, faults: Faults) -> Iterator[tuple[KeyPath, str, Any, type[Selection], type[Channel]]]:
    for key, channels in _items(tree, ("targets",), [*SECTIONS, "checkAlert"], faults):
        section = ALERTS if key == "checkAlert" else key
        by_name = {channel.channel_name: channel for channel in SECTIONS[section]}
        for name, given in _items(channels, ("targets", key), list(by_name), faults):
            path: KeyPath = ("targets", key, name)
            if section == ALERTS and not isinstance(given, list):
                faults.expected(path, "tuple", given)
                continue
            places = (
                [((*path, index), each) for index, each in enumerate(given)] if section == ALERTS else [(path, given)]
            )
            for place, data in places:
                if isinstance(data, dict):
                    yield place, f"{section}.{name}", data, SECTIONS[section][by_name[name]], by_name[name]
                else:
                    faults.expected(place, "model", data)


def _items(tree: Any, path: KeyPath, known: list[str], faults: Faults) -> Iterator[tuple[str, Any]]:
    if not isinstance(tree, dict):
        faults.expected(path, "model", tree)
        return
    for key, value in tree.items():
        if key in known:
            yield key, value
        else:
            faults.add((*path, key), refusal(key, known))


def _keys(model: type[Model]) -> list[str]:
    return [str(field.alias) for field in model.model_fields.values()]


def _own(data: dict[str, Any], model: type[Model]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key in _keys(model)}

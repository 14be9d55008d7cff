"""Names for fields that SQL, which ignores case, can tell apart."""

from collections.abc import Sequence
from dataclasses import replace

from checkmill.syntax.types import Column


def told_apart(fields: Sequence[Column]) -> tuple[Column, ...]:
    taken, used, named = {each.name.lower() for each in fields}, {""}, []
    for each in fields:
        name = each.name
        while name.lower() in used or (name != each.name and name.lower() in taken):
            name += "_"
        used.add(name.lower())
        named.append(each if name == each.name else replace(each, identifier=name))
    return tuple(named)

"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, and a run defines over a hundred such classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")


@overload
def frozen(cls: type[_T], /) -> type[_T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    """A dataclass that is compared and hashed by its fields. Only mypy refuses an assignment to one."""
    if cls is None:
        return lambda cls: _define(cls, kw_only)
    return _define(cls, kw_only)


def _define(cls: Any, kw_only: bool) -> Any:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would spell out the signature
    dataclass(cls, repr=False, eq=False, kw_only=kw_only)
    key = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))
    hashed = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare and each.hash is not False))
    methods = {
        "__eq__": lambda self, other: key(self) == key(other) if type(self) is type(other) else NotImplemented,
        "__hash__": lambda self: hash(hashed(self)),
        "__repr__": _shown,
    }
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _shown(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"

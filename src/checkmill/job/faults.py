"""Collect every fault of a document, in the job file's own terms."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from checkmill.job.resolving import UNSET
from checkmill.job.tree import KeyPath
from checkmill.model import RefusedKey, Scope
from checkmill.secrets import masked_text, may_be_secret
from checkmill.wording import counted

_M = TypeVar("_M", bound=BaseModel)

_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "finite": "a finite number",
    "string": "text",
    "tuple": "a list, as in [a, b]",
    **dict.fromkeys(("model", "dict"), "an object, as in {key: value}"),
}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


class Written(Protocol):
    """A job, settings or rules, which know where their keys stand."""

    def fault(self, path: KeyPath, message: str) -> str: ...


class Faults:
    def __init__(self, document: Written) -> None:
        self._document = document
        self.messages: list[str] = []

    def add(self, path: KeyPath, message: str) -> None:
        self.messages.append(self._document.fault(path, message))

    def expected(self, path: KeyPath, sort: str, found: object) -> None:
        """`sort` is a Pydantic type's name."""
        self._add_unless_unset(path, found, f"expected {_EXPECTED[sort]}, found {_describe(found, path)}")

    def validate(self, model: type[_M], data: Any, path: KeyPath, scope: Scope | None = None) -> _M | None:
        try:
            return model.model_validate(data, context=scope)
        except ValidationError as invalid:
            errors = invalid.errors(include_url=False)
        places = [error["loc"] for error in errors]
        for error in errors:
            place = error["loc"]
            # Pydantic counts only a list's valid items.
            if error["type"] == "too_short" and any(other[: len(place)] == place != other for other in places):
                continue
            self._explain((*path, *place), error)
        return None

    def _explain(self, path: KeyPath, error: Mapping[str, Any]) -> None:
        kind, found, context = error["type"], error["input"], error.get("ctx", {})
        if isinstance(found, RefusedKey):
            self.add(path, found.reason)
        elif kind == "missing":
            self.add(path, "this key is required")
        elif kind == "value_error":
            self._add_unless_unset(path, found, str(context["error"]))
        elif kind in ("too_short", "string_too_short"):
            self.add(path, "it cannot be empty")
        elif kind == "too_long":
            self.add(path, f"expected at most {counted(context['max_length'], 'item')}, found {len(found)}")
        elif bound := next((name for name in _BOUNDS if name in context), None):
            self.add(path, f"expected {_BOUNDS[bound]} {context[bound]}, found {_describe(found, path)}")
        elif (sort := kind.split("_")[0]) in _EXPECTED:
            self.expected(path, sort, found)
        else:
            self.add(path, error["msg"])

    def _add_unless_unset(self, path: KeyPath, found: object, message: str) -> None:
        if not (isinstance(found, str) and UNSET in found):  # the variable has a fault of its own
            self.add(path, message)


def _describe(found: object, path: KeyPath) -> str:
    if isinstance(found, dict | list):
        return "an object" if isinstance(found, dict) else "a list"
    if found is None:
        return "null"
    return "text" if len(path) < 2 or may_be_secret(path, str(found)) else f"'{masked_text(str(found))[:60]}'"

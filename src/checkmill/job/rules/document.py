"""Read rules, lower them to a job, and tell each fault of that job at the user's own line."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from checkmill.errors import ConfigError
from checkmill.job.documents import read_text
from checkmill.job.faults import Faults
from checkmill.job.rules.ids import as_job_id
from checkmill.job.rules.lowered import Lowered
from checkmill.job.rules.lowering import lower
from checkmill.job.rules.model import RulesFile
from checkmill.job.rules.nodes import Node, from_python
from checkmill.job.rules.owners import lower_owners
from checkmill.job.rules.variables import Substitution, names_in
from checkmill.job.tree import KeyPath, show_path
from checkmill.job.variables import Occasion
from checkmill.secrets import masked_text

_log = logging.getLogger(__name__)

_EXAMPLE = "tables: {orders: {path: orders.csv, rules: [notNull: id]}}"
_IDLE_OWNER = "no rule has this owner, so it is told nothing; name it in the owner of a table or a rule"


def _needs_a_value(path: KeyPath) -> bool:
    """Leaving out a key of a table, a rule or a connection could lose a check or a mask in silence."""
    if path[0] == "owners":
        return len(path) in (1, 3)
    return path[0] in ("tables", "connections") and len(path) in (3, 5) and path[2:] != ("rules",)


def _without_secrets(path: KeyPath) -> KeyPath:
    """A URL may stand where its name belongs."""
    return tuple(masked_text(step) if isinstance(step, str) else step for step in path)


class RulesDocument:
    def __init__(self, root: Node, name: str, path: Path | None = None) -> None:
        """`path` is that of the file, if there is one."""
        if not isinstance(root.value, dict):
            found = "it is empty" if root.value is None else "it does not start with keys"
            raise ConfigError(f"{name}: {found}; a rules file is like {_EXAMPLE}")
        self.name, self._default_job_id = name, as_job_id(path.stem) if path else "rules"
        self._folder = os.path.dirname(name) if path else ""  # noqa: PTH120
        self._short_path = f"{path.absolute().parent.resolve().name}/{path.name}" if path else None
        self.substituted = names_in(root)
        self.unset: dict[str, str] = {}
        """After `resolve`: the fault of each variable that has no value."""
        self._written = self._root = root
        self._environment = dict(os.environ)
        self._substitution = Substitution({})
        self._lowered: Lowered | None = None
        self._lines: dict[str, int] = {}

    @classmethod
    def of_file(cls, name: str) -> "RulesDocument":
        from checkmill.job.rules.reading import from_yaml

        return cls(from_yaml(read_text(name), name), name, Path(name))

    @classmethod
    def of_mapping(cls, rules: Mapping[str, Any]) -> "RulesDocument":
        return cls(from_python(rules, "the rules"), "the rules")

    def resolve(self, variables: Mapping[str, str]) -> Any:
        """The rules, with their variables substituted."""
        self._substitution, self._lowered = Substitution({**self._environment, **variables}), None
        self._root = self._substitution.applied(self._written)
        if self._root.broken_limit:
            raise ConfigError(f"{self.name}: with its substitutions, {self._root.broken_limit}")
        self.unset = {name: f"{self._at(line)}: {fault}" for name, (line, fault) in self._substitution.unset.items()}
        return self._root.plain()

    def lower(self, occasion: Occasion) -> dict[str, Any]:
        """The job, after `resolve`. From here on, `fault` takes places in that job."""
        faults = Faults(self)
        for path, message in self._substitution.faults:
            faults.add(path, message)
        rules = faults.validate(RulesFile, self._root.plain(), ())
        for path in filter(_needs_a_value, self._root.blanks()) if rules else ():
            faults.add(path, "it has no value; give one, in quotes if it starts with # or a comma, or remove the key")
        if self.unset or faults.messages or not rules:
            raise ConfigError(*self.unset.values(), *self.in_order(faults.messages))
        job = Lowered(self._root, self._substitution, self._folder)
        lower(rules, self._default_job_id, occasion, job)
        idle = lower_owners(rules.owners, rules.tables, job) if rules.owners else ()
        if job.faults:
            raise ConfigError(*self.in_order(self.fault(path, message) for path, message in job.faults))
        for warning in self.in_order(self.fault(("owners", name), _IDLE_OWNER) for name in idle):
            _log.warning("%s", warning)
        self._lowered = job
        return job.tree

    @property
    def origins(self) -> dict[tuple[str, str], str]:
        """After `lower`: where each entry of the job was written, by family and id."""
        entries = self._lowered.entries if self._lowered else {}
        lines = ((key, path, self._root.along(path)[-1].line) for key, path in entries.items())
        return {key: self._at(line) if line else f"{self.name}, {show_path(path)}" for key, path, line in lines}

    @property
    def table_names(self) -> dict[str, str]:
        """After `lower`: by the id of each source that stands for a table of another name."""
        entries = self._lowered.entries if self._lowered else {}
        tables = {own: str(at[1]) for (family, own), at in entries.items() if family == "source" and len(at) == 2}
        return {own: name for own, name in tables.items() if own != name}

    @property
    def named_after(self) -> str | None:
        """The file and its folder, which is as much as all copies of a project share, unless it has a `job`."""
        return None if "job" in self._root.children else self._short_path

    def fault(self, path: KeyPath, message: str) -> str:
        path = self._lowered.written_at(path) if self._lowered else tuple(step for step in path if step != "[key]")
        line = self._root.along(path)[-1].line
        fault = ": ".join(filter(None, (self._at(line), show_path(_without_secrets(path)), message)))
        self._lines[fault] = line or 0
        return fault

    def in_order(self, faults: Iterable[str]) -> list[str]:
        """By their lines, and each once: a rule is lowered to several entries, which may share its fault."""
        return sorted(dict.fromkeys(faults), key=self._lines.__getitem__)

    def _at(self, line: int | None) -> str:
        return f"{self.name}, line {line}" if line else self.name

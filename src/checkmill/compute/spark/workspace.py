"""What a source's reader works with, and all that it leaves in the session."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from checkmill.compute.executor import InDatabase
from checkmill.compute.primitives import Primitives
from checkmill.compute.spark.columns import describe, never_read
from checkmill.compute.spark.dialect import render
from checkmill.compute.spark.session import Frame, Session
from checkmill.compute.versions import Watch
from checkmill.entries.sources import Source
from checkmill.syntax.sql import Expr, column, literal, named
from checkmill.syntax.types import Column
from checkmill.wording import did_you_mean

_log = logging.getLogger(__name__)

_USUAL_LEVEL = "MEMORY_AND_DISK_DESER"


@dataclass(frozen=True)
class Reader:
    """A source whose columns are known, and whose rows have not been read."""

    columns: tuple[Column, ...]
    outline: Frame
    """It has these columns by their SQL names, and is only used for its types."""
    read: Callable[[Sequence[Column]], Frame]
    """A frame with at least the given columns, persisted if the source is."""
    is_partial: bool = False
    nanoseconds: Callable[[Column], Frame | None] = lambda _: None
    """See `Engine.nanoseconds`."""
    unfiltered: Frame | None = None
    """For a partial one that does not know whether its filters left anything out."""
    columns_vary: Callable[[], bool] = lambda: False
    """See `Relation.columns_vary`."""


class Workspace:
    def __init__(self, session: Session, primitives: Primitives, source: Source) -> None:
        self.session, self.primitives, self._source = session, primitives, source
        self.case_sensitive = session.settings.enablers.enable_case_sensitivity
        self.watches: list[Watch] = []
        self.in_database: InDatabase | None = None
        self._cached: list[Frame] = []
        self._views: list[exp.Table] = []

    def notify(self, notice: str) -> None:
        _log.log(self.session.notice_level, "Source '%s': %s", self._source.id, notice)

    def warn_of_options(self, ignored: Iterable[str], known: Sequence[str] = ()) -> None:
        for name in ignored:
            self.notify(f"the option {name} has no effect on this source{did_you_mean(name, known)}")

    def name(self, frame: Frame, view: exp.Table | None = None) -> exp.Table:
        """Make a frame a new view, or the content of an earlier one."""
        if view is None:
            self._views.append(view := self.session.new_name(self._source.id))
        self.session.unique(frame).createOrReplaceTempView(render(view))
        return view

    def keep(self, frame: Frame, *, unasked: bool = False) -> Frame:
        """Persist the frame if the source asks for it, or, with `unasked`, if it does not say."""
        from pyspark import StorageLevel

        level = self._source.persist
        if unasked and "persist" not in self._source.model_fields_set:
            level = _USUAL_LEVEL
        return frame if level == "NONE" else self._persist(frame, _storage_level(level, StorageLevel))

    def read_once(self, frame: Frame) -> Frame:
        """For rows that could differ if they were read again."""
        from pyspark import StorageLevel

        level = self._source.persist if self._source.is_persisted else _USUAL_LEVEL
        frame = self._persist(frame, _storage_level(level, StorageLevel))
        frame.count()
        return frame

    def reader(self, frame: Frame, *, unfiltered: Frame | None = None, is_volatile: bool = False) -> Reader:
        """For rows that Spark can query where they are."""
        columns, frame = describe(frame, self.case_sensitive)
        reader = Reader(columns, frame, lambda wanted: frame, unfiltered is not None, unfiltered=unfiltered)
        if not is_volatile and not self._source.is_persisted:
            return reader
        hold = self.read_once if is_volatile else self.keep
        return replace(reader, read=lambda wanted: hold(only(frame, wanted)))

    def outline(self, columns: Sequence[Column]) -> Frame:
        return project(self.session.spark.range(1), [never_read(each) for each in columns])

    def forget_rows(self) -> None:
        while self._cached:
            self._cached.pop().unpersist()

    def release(self) -> None:
        self.forget_rows()
        while self._views:
            self.session.frame(exp.Command(this="DROP VIEW", expression=render(self._views.pop()))).collect()

    def _persist(self, frame: Frame, level: object) -> Frame:
        self._cached.append(self.session.unique(frame).persist(level))
        return self._cached[-1]


def project(frame: Frame, outputs: Sequence[Expr]) -> Frame:
    return frame.selectExpr(*(render(each) for each in outputs or [named(literal(1), "#")]))


def only(frame: Frame, wanted: Sequence[Column]) -> Frame:
    return project(frame, [column(each.sql_name) for each in wanted])


def _storage_level(name: str, make: Callable[..., object]) -> object:
    """As Scala's names mean them: PySpark's own are all serialised."""
    is_off_heap, copies = name == "OFF_HEAP", int(name[-1]) if name[-1].isdigit() else 1
    is_deserialised = "MEMORY" in name and "_SER" not in name
    return make("DISK" in name or is_off_heap, "MEMORY" in name or is_off_heap, is_off_heap, is_deserialised, copies)

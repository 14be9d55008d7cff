"""Which columns of a source are sensitive, besides those that it lists itself."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from checkmill.compute.lineage import Lineage
from checkmill.compute.relation import Located, Relation
from checkmill.entries.sources import Source
from checkmill.entries.virtual import FilterSource, JoinSource, VirtualSource


def inherited_secrets(relation: Relation, lineage: Lineage, parents: Sequence[Sequence[Located]]) -> Iterable[Located]:
    """`parents` has the sensitive columns of each."""
    secrets = [(place, each) for place, own in enumerate(parents) for each in own]
    for column in relation.columns:
        name = column.sql_name
        for place, secret in secrets:
            read = [replace(secret, path=path) for parent, path in lineage.parts.get(name, ()) if parent == place]
            if lineage.copies.get(name) == (place, secret.path[0]):
                yield replace(secret, path=(name, *secret.path[1:]))
            elif any(map(secret.overlaps, read)):
                yield Located((name,), column.type)


def sensitive_in(hive_table: str, sources: Mapping[str, Source]) -> list[str]:
    """What the job says of any table of that name, since a database can be written in several ways."""
    own = hive_table.rpartition(".")[2].lower()
    tables = ((getattr(each, "table", None) or "", each) for each in sources.values())
    return [
        name for table, each in tables if table.rpartition(".")[2].lower() == own for name in each.sensitive_columns
    ]


def secrets_of_frame(source_id: str, frame: Relation, sources: Mapping[str, Source]) -> tuple[Located, ...]:
    """A frame in place of a virtual source has no lineage. If a secret may have been renamed, all is masked."""
    ancestors = [(source_id, False)]
    for each, is_renamed in ancestors:
        if isinstance(source := sources[each], VirtualSource):
            is_renamed |= not isinstance(source, FilterSource | JoinSource)
            ancestors += [pair for parent in source.parent_sources if (pair := (parent, is_renamed)) not in ancestors]
    virtual = [source for each, _ in ancestors if isinstance(source := sources[each], VirtualSource)]
    reads_secrets = any(sensitive_in(name, sources) for each in virtual for name in each.hive_tables)
    if reads_secrets or any(is_renamed and sources[each].sensitive_columns for each, is_renamed in ancestors):
        return tuple(Located((each.sql_name,), each.type) for each in frame.columns)
    names = [name for each, _ in ancestors for name in sources[each].sensitive_columns]
    return tuple(frame.locate(name) for name in names if frame.has(name))

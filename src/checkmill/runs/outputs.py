"""Write the rows that a job's sources ask to have written."""

import logging
from collections.abc import Sequence

from checkmill.compute.catalog import Catalog
from checkmill.entries.output import FileOutput
from checkmill.entries.virtual import VirtualSource
from checkmill.errors import DataError
from checkmill.job.loading import Setup
from checkmill.results import WrittenFile
from checkmill.targets.target import folders_of

_log = logging.getLogger(__name__)


def save_sources(setup: Setup, catalog: Catalog) -> tuple[WrittenFile, ...]:
    """The answer is the files of `rejects` and `accepted`. Failures are among the catalog's problems."""
    _save_virtual_sources(setup, catalog)
    if not (sources := [each for each in setup.job.sources if each.row_files]):
        return ()
    from checkmill.runs.rejects import write_row_files

    return tuple(file for source in sources for file in write_row_files(setup, catalog, source))


def _save_virtual_sources(setup: Setup, catalog: Catalog) -> None:
    """Each that has `save`, to a folder that is named after the run, and that no target writes to."""
    job, formats = setup.job, setup.settings.date_time_options
    dates = (
        formats.reference_date_format.format(setup.reference_date),
        formats.execution_date_format.format(setup.execution_date),
    )
    taken = dict(folders_of(job.targets, job.id, dates))
    for source in job.sources:
        if not (isinstance(source, VirtualSource) and source.save):
            continue
        try:
            catalog.load(source.id)
            masked = catalog[source.id].relation.masking(catalog[source.id].sensitive)
            catalog.engine.save(masked, _apart(source.save, job.id, source.id, dates, taken))
        except DataError as error:
            if source.id not in catalog.causes:
                catalog.problems.append(f"Source '{source.id}' cannot be saved: {error}")


def _apart(save: FileOutput, job_id: str, source_id: str, dates: Sequence[str], taken: dict[str, str]) -> FileOutput:
    """A folder's name keeps only the word characters of an id, so `a-b` would overwrite `a.b`."""
    output, number = save.for_run(job_id, source_id, *dates), 1
    first = taken.get(output.place)
    while taken.setdefault(output.place, source_id) != source_id:
        number += 1
        output = save.for_run(job_id, f"{source_id}_{number}", *dates)
    if first:
        folder = output.path.rpartition("/")[2]
        _log.warning("Source '%s' is saved in %s, since '%s' has the folder of its name", source_id, folder, first)
    return output

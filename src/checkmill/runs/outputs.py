"""Write the rows that a job's sources ask to have written."""

from checkmill.compute.catalog import Catalog
from checkmill.job.loading import Setup
from checkmill.results import WrittenFile
from checkmill.runs.rejects import write_row_files
from checkmill.targets.target import folders_of


def save_sources(setup: Setup, catalog: Catalog) -> tuple[WrittenFile, ...]:
    """The answer is the files of `rejects` and `accepted`."""
    job, formats = setup.job, setup.settings.date_time_options
    dates = (
        formats.reference_date_format.format(setup.reference_date),
        formats.execution_date_format.format(setup.execution_date),
    )
    catalog.save_outputs(job.id, dates, folders_of(job.targets, job.id, dates))
    return tuple(file for source in job.sources if source.row_files for file in write_row_files(setup, catalog, source))

"""Write the rows that a job's sources ask to have written."""

from checkmill.compute.catalog import Catalog
from checkmill.job.loading import Setup
from checkmill.runs.rejects import write_row_files
from checkmill.targets.target import folders_of


def save_sources(setup: Setup, catalog: Catalog) -> None:
    job, formats = setup.job, setup.settings.date_time_options
    dates = (
        formats.reference_date_format.format(setup.reference_date),
        formats.execution_date_format.format(setup.execution_date),
    )
    catalog.save_outputs(job.id, dates, folders_of(job.targets, job.id, dates))
    for source in job.sources:
        if source.row_files:
            catalog.problems += write_row_files(setup, catalog, source)

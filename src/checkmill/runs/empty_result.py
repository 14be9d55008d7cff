"""What every result of a job starts from."""

from checkmill.job.loading import Setup
from checkmill.results import JobState, RunResult
from checkmill.runs.namesakes import file_mark
from checkmill.secrets import masked
from checkmill.version import CONFIG_API_VERSION, __version__


def empty_result(setup: Setup) -> RunResult:
    encryption = setup.settings.encryption
    return RunResult(
        job_id=setup.job.id,
        reference_date=setup.reference_date,
        execution_date=setup.execution_date,
        metric_records=(),
        checks=(),
        errors=(),
        source_ids=tuple(source.id for source in setup.job.sources),
        job_state=JobState(
            job=masked(setup.job.config, encryption.key_fields if encryption else ()),
            version_info={"appVersion": __version__, "configAPIVersion": CONFIG_API_VERSION, **file_mark(setup.job)},
        ),
    )

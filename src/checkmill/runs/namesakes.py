"""Rules files of one name in two folders get one job id. Separate commands can tell so only from the storage."""

import json
import logging
from contextlib import suppress

from checkmill.errors import StorageError
from checkmill.job.model import Job
from checkmill.storage.excerpts import Part, Span
from checkmill.storage.protocol import Store
from checkmill.storage.tables import JOB_STATE

_log = logging.getLogger(__name__)

_KEY = "rulesFile"


def file_mark(job: Job) -> dict[str, str]:
    """For the `version_info` of its runs."""
    return {_KEY: job.named_after} if job.named_after else {}


def warn_of_a_namesake(store: Store, job: Job) -> None:
    """It is no error, since the file may have been moved."""
    if job.named_after and (other := _last_file(store, job.id)) and other != job.named_after:
        _log.warning(
            "The job id '%s' comes from the name of %s, but its latest stored run is of %s. Unless the file was moved, "
            "the two overwrite each other's results and share their alerts; give each an id, as in job: eu_%s",
            *(job.id, job.named_after, other, job.id),
        )


def _last_file(store: Store, job_id: str) -> object:
    with suppress(StorageError, ValueError):  # the run tells of a broken storage, and an adopted one may hold anything
        for run in store.excerpts(Span([job_id], latest=1), [Part(JOB_STATE, ("version_info",))]):
            for row in run.rows[JOB_STATE.name]:
                if isinstance(info := json.loads(row["version_info"] or "{}"), dict):
                    return info.get(_KEY)
    return None

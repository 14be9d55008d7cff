"""Expected failures. Each message names the cause, and the remedy where there is one."""


class CheckmillError(Exception):
    """Base of every failure that Checkmill expects."""


class ConfigError(CheckmillError):
    """The job, the settings or an argument is wrong. Nothing was read or written."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


class DataError(CheckmillError):
    """A source cannot be read or a metric cannot be computed. The rest of the job goes on."""


class OutOfMemoryError(DataError):
    """The query may work on fewer rows."""


class StorageError(CheckmillError):
    """The results storage cannot be used."""


class ChecksFailedError(CheckmillError):
    """A check did not succeed, or the run was incomplete."""


class UnexplainedError(CheckmillError):
    """A failed check has no segment to name, though nothing went wrong. The message says why, as a clause."""


def missing_extra(feature: str, extra: str) -> str:
    return f"{feature} needs a library that is not installed; run: pip install 'checkmill[{extra}]'"

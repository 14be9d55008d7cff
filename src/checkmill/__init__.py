"""Data quality checks from rules or a job file. The names in `__all__` are the whole public API."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from checkmill.api import check, run
    from checkmill.errors import CheckmillError, ChecksFailedError, ConfigError, StorageError
    from checkmill.results import CheckResult, Delivery, ErrorRow, MetricResult, RunResult, Status
    from checkmill.version import __version__
else:

    def __getattr__(name: str) -> object:
        # On first use, so that the command can install its Ctrl-C handler before anything slow is imported.
        if name in __all__:
            from checkmill import api, errors, results, version

            return next(vars(module)[name] for module in (api, errors, results, version) if name in vars(module))
        raise AttributeError(f"module 'checkmill' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CheckResult",
    "CheckmillError",
    "ChecksFailedError",
    "ConfigError",
    "Delivery",
    "ErrorRow",
    "MetricResult",
    "RunResult",
    "Status",
    "StorageError",
    "__version__",
    "check",
    "run",
]

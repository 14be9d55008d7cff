"""`appConfig.streaming` with its defaults, and where windows begin and end."""

from dataclasses import dataclass
from datetime import timedelta, tzinfo
from pathlib import Path

from checkmill.errors import ConfigError
from checkmill.filesystems import is_remote, local_path
from checkmill.settings import Settings, StreamingSettings
from checkmill.streaming.clock import MINUTE, SECOND, as_date
from checkmill.syntax.durations import Duration

_MILLISECOND = 1000
_DEFAULT_CHECKPOINTS = ".checkmill/checkpoints"


@dataclass(frozen=True)
class Rules:
    """Lengths are in microseconds."""

    trigger: int
    window: int
    watermark: int
    idle_timeout: int
    max_future_skew: int
    allows_empty_windows: bool
    allows_dropped_records: bool
    checkpoint_dir: Path | None
    zone: tzinfo

    def start_of(self, moment: int) -> int:
        return moment // self.window * self.window

    def end_of(self, moment: int) -> int:
        return self.start_of(moment) + self.window

    def show(self, moment: int) -> str:
        """Not in referenceDateFormat, which may be too coarse to tell windows apart."""
        precision = "milliseconds" if self.window % SECOND else "seconds"
        return as_date(moment, self.zone).isoformat(timespec=precision).replace("+00:00", "Z")


def rules_of(settings: Settings, *, until_idle: bool) -> Rules:
    given, faults = settings.streaming or StreamingSettings(), []

    def length(key: str, duration: Duration | None, default: int, least: int) -> int:
        value = default if duration is None else duration.length // timedelta(microseconds=1)
        if duration and value < least:
            faults.append(f"streaming.{key} must be {'at least 1ms' if least else 'zero or more'}, not {duration}")
        return value

    window = length("window", given.window, 10 * MINUTE, _MILLISECOND)
    if window > _MILLISECOND and window % _MILLISECOND:
        faults.append("streaming.window must be a whole number of milliseconds, as stored dates are")
    if given.checkpoint_dir and is_remote(given.checkpoint_dir):
        faults.append("streaming.checkpointDir must be a folder on a local or mounted disk")
    checkpoints = given.checkpoint_dir or (None if until_idle else _DEFAULT_CHECKPOINTS)
    rules = Rules(
        trigger=length("trigger", given.trigger, 10 * SECOND, _MILLISECOND),
        window=window,
        watermark=length("watermark", given.watermark, 5 * MINUTE, 0),
        idle_timeout=length("idleTimeout", given.idle_timeout, window, _MILLISECOND),
        max_future_skew=length("maxFutureSkew", given.max_future_skew, 60 * MINUTE, 0),
        allows_empty_windows=given.allow_empty_windows,
        allows_dropped_records=given.allow_dropped_records,
        checkpoint_dir=local_path(checkpoints).absolute() if checkpoints else None,
        zone=settings.date_time_options.time_zone,
    )
    if faults:
        raise ConfigError(*faults)
    return rules

"""The `appConfig` section."""

import logging
import re
from datetime import UTC, tzinfo
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from checkmill.calendars import CalendarField
from checkmill.model import (
    DurationField,
    Host,
    Model,
    Pairs,
    PatternField,
    Scope,
    Text,
    as_mapping,
    choose,
    one_of,
    parsed_by,
)
from checkmill.secrets import masked_address, masked_text
from checkmill.syntax.addresses import is_descriptor, parse_any_address, split_parameters
from checkmill.syntax.dates import date_pattern
from checkmill.syntax.zones import parse_zone

_log = logging.getLogger(__name__)


MOST_ERROR_ROWS = 10_000
TOLERANCES = ("none", "critical", "all")
ENGINES = ("auto", "duckdb", "spark")
_DEFAULT_DATE_FORMAT = date_pattern("yyyy-MM-dd'T'HH:mm:ss.SSS")
_SIZE = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([kmgt])(i?b)?\s*", re.IGNORECASE)


def _parse_size(text: str) -> int:
    """`MB` is a power of 1000; `MiB` and Spark's bare `m` are powers of 1024."""
    found = _SIZE.fullmatch(text)
    if not found or not float(found[1]):
        raise ValueError(f"'{text}' is not a size such as 512MB or 4GiB")
    base = 1000 if (found[3] or "").lower() == "b" else 1024
    return int(float(found[1]) * base ** ("kmgt".index(found[2].lower()) + 1))


def _parse_dashboard_url(text: str) -> str:
    """Without a slash at its end. It goes into every alert, and no fault quotes it, in case it holds a secret."""
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not text.isprintable() or re.search(r'[ <>"\\]', text):
        raise ValueError("expected an http or https URL, such as https://quality.example.com")
    if "@" in text or "?" in text or "#" in text:
        raise ValueError("alerts show this URL and add to its path, so it takes no login, query or fragment")
    return text.rstrip("/")


class DateTimeOptions(Model):
    time_zone: Annotated[tzinfo, parsed_by(parse_zone)] = Field(default_factory=lambda: UTC)
    reference_date_format: PatternField = Field(default_factory=lambda: _DEFAULT_DATE_FORMAT)
    execution_date_format: PatternField = Field(default_factory=lambda: _DEFAULT_DATE_FORMAT)
    calendar: CalendarField = None


class Enablers(Model):
    allow_empty: bool = False
    allow_sql_queries: bool = False
    allow_notifications: bool | None = None
    aggregated_kafka_output: bool = False
    enable_case_sensitivity: bool = False
    error_dump_size: int = Field(MOST_ERROR_ROWS, ge=0)
    output_repartition: int = Field(1, ge=1)
    metric_engine_api: Annotated[str, one_of("rdd", "df")] = Field("rdd", alias="metricEngineAPI")
    check_failure_tolerance: Annotated[str, one_of(*TOLERANCES)] | None = None

    @field_validator("error_dump_size")
    @classmethod
    def _cut_to_limit(cls, size: int) -> int:
        if size > MOST_ERROR_ROWS:
            _log.warning("errorDumpSize %d is cut to its limit, %d", size, MOST_ERROR_ROWS)
        return min(size, MOST_ERROR_ROWS)


class EngineSettings(Model):
    name: Annotated[str, one_of(*ENGINES)] = "auto"
    threads: int | None = Field(None, ge=1, le=4096)
    memory_limit: Annotated[int, parsed_by(_parse_size)] | None = None
    temp_directory: Text | None = None
    timeout: DurationField | None = None

    @field_validator("timeout")
    @classmethod
    def _is_positive(cls, timeout: DurationField | None) -> DurationField | None:
        if timeout and timeout.length.total_seconds() <= 0:
            raise ValueError("it must be more than zero; leave it out for no limit")
        return timeout


DEFAULT_STORE = ".checkmill/results.db"


def _known_db_type(given: object, info: ValidationInfo) -> object:
    """Storage lies above the settings, so whoever loads them says which kinds there are."""
    known = info.context.db_types if isinstance(info.context, Scope) else None
    return choose(given, known()) if known else given


class StorageSettings(Model):
    db_type: Annotated[str, BeforeValidator(_known_db_type)]
    url: str = Field("", repr=False, validate_default=True)
    username: str | None = None
    password: SecretStr | None = None
    schema_name: Text | None = Field(None, alias="schema")
    save_errors_to_storage: bool = False

    @field_validator("url")
    @classmethod
    def _has_url(cls, url: str, info: ValidationInfo) -> str:
        if not url and info.data.get("db_type", "hive") != "hive":
            raise ValueError("this key is required")
        if info.data.get("db_type") == "sqlite" and re.match(r"(?!file:/)[A-Za-z][\w+.-]+:|:memory:|~", url):
            raise ValueError("for sqlite this is the path of a local file, with no protocol and no ~")
        return url

    @model_validator(mode="after")
    def _hive_has_schema(self) -> Self:
        if self.db_type == "hive" and not self.schema_name:
            raise ValueError("the key schema is required for hive")
        return self

    @property
    def label(self) -> str:
        """For messages, so without secrets."""
        if self.db_type in ("sqlite", "file", "hive"):
            return f"{self.schema_name if self.db_type == 'hive' else masked_text(self.url)} ({self.db_type})"
        shown = masked_address(self.url, may_be_file=self.db_type == "h2")
        place = parse_any_address(self.url) if is_descriptor(shown) else split_parameters(shown)[0]
        return f"{place} ({self.db_type})"


class EmailSettings(Model):
    host: Host
    port: int = Field(ge=1, le=65535)
    address: Text
    name: Text
    username: str | None = None
    password: SecretStr | None = None
    ssl_on_connect: bool = False
    tls_enabled: bool | None = None


class MattermostSettings(Model):
    host: Text
    token: SecretStr


class EncryptionSettings(Model):
    secret: SecretStr
    key_fields: tuple[Text, ...] = ("password", "secret")
    encrypt_error_data: bool = False

    @field_validator("secret")
    @classmethod
    def _long_enough(cls, secret: SecretStr) -> SecretStr:
        if len(secret) < 32:
            raise ValueError("the secret must have 32 characters or more")
        return secret


class StreamingSettings(Model):
    trigger: DurationField | None = None
    window: DurationField | None = None
    watermark: DurationField | None = None
    allow_empty_windows: bool = False
    allow_dropped_records: bool = False
    checkpoint_dir: Text | None = None
    idle_timeout: DurationField | None = None
    max_future_skew: DurationField | None = None


class Settings(Model):
    """One settings file serves many jobs, so sections that a batch run never uses are checked and accepted."""

    application_name: Text = "Checkmill"
    dashboard_url: Annotated[str, parsed_by(_parse_dashboard_url)] | None = None
    date_time_options: DateTimeOptions = Field(default_factory=DateTimeOptions)
    enablers: Enablers = Field(default_factory=Enablers)
    default_spark_options: Pairs = Field((), repr=False)
    engine: EngineSettings = Field(default_factory=EngineSettings)
    storage: StorageSettings | None = None
    email: EmailSettings | None = None
    mattermost: MattermostSettings | None = None
    encryption: EncryptionSettings | None = None
    streaming: StreamingSettings | None = None

    @property
    def spark_options(self) -> dict[str, str]:
        return {key: value.strip() for key, value in as_mapping(self.default_spark_options).items()}

    @property
    def storage_label(self) -> str:
        """For messages, so without secrets."""
        return self.storage.label if self.storage else "none"

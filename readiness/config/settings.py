"""The pydantic models of `readiness.yaml`, which configures a project's storage and datasets."""

import re
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, SecretStr, field_validator, model_validator

from readiness.common import timestamps
from readiness.common.documents import StrictModel
from readiness.common.user_paths import expand_user
from readiness.config.file_pattern import has_day_placeholder, validate_file_pattern
from readiness.config.format_settings import CsvSettings, FormatName, FormatSettings
from readiness.config.reserved_paths import DEFAULT_STORAGE, expand_publish_shorthand
from readiness.config.task_settings import TaskSettings
from readiness.model.anomalies import AnomalyLevel
from readiness.model.check_settings import AnomalyPolicy, CheckPolicy, CheckSettings
from readiness.model.read_state import Provenance


def parse_day(value: object) -> date:
    if type(value) is date:
        return value
    try:
        day = date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("expected a date like 2026-09-01") from None
    if not 1900 <= day.year <= 2999:
        raise ValueError("expected a date in the years 1900 to 2999")
    return day


def _make_url_validator(*schemes: str) -> AfterValidator:
    def validate_url(url: SecretStr) -> SecretStr:
        if not re.fullmatch(rf"({'|'.join(schemes)})://\S+", url.get_secret_value()):
            raise ValueError(f"expected a URL that starts with {schemes[0]}://")
        return url

    return AfterValidator(validate_url)


def _parse_retention(value: object) -> timedelta:
    """Parse a duration after which data is deleted. Reading months as minutes would delete nearly everything."""
    duration = timestamps.parse_duration(value)
    if str(value).endswith("m"):
        amount = str(value).removesuffix("m").strip()
        raise ValueError(
            f"`{value}` could mean minutes or months; write `{amount}min`, or a number of days such as `180d`"
        )
    return duration


def _parse_fraction(value: object) -> object:
    """Parse a percentage such as `5%`. Any other value is left to the `float` validator."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)\s?%", str(value)):
        return float(Decimal(match[1]) / 100)
    if isinstance(value, int | float) and value > 1:
        raise ValueError(f"expected a fraction from 0 to 1, or a percentage such as `{value}%`")
    return value


def _require_check_ids(value: object) -> object:
    if isinstance(value, str | int | float):
        raise ValueError(f"name the check that may fail at this rate, such as `tolerate: {{records_valid: {value}}}`")
    return value


def describe_directory_pattern(pattern: str) -> str:
    return f"`files: {pattern}` is a directory; name the files in it, such as `{pattern.rstrip('/')}/*.jsonl`"


def _reject_mistaken_pattern(pattern: str) -> str:
    if pattern.startswith(("\u201c", "\u2018")):
        raise ValueError("YAML reads curly quotes as part of the path; replace them with straight quotes")
    if pattern.endswith("/"):
        raise ValueError(describe_directory_pattern(pattern))
    return pattern


FilePattern = Annotated[str, AfterValidator(validate_file_pattern), AfterValidator(_reject_mistaken_pattern)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_parse_fraction, json_schema_input_type=float | str)]
Day = Annotated[date, BeforeValidator(parse_day)]
Duration = Annotated[timedelta, BeforeValidator(timestamps.parse_duration, json_schema_input_type=str | Literal[0])]
Retention = Annotated[timedelta, BeforeValidator(_parse_retention, json_schema_input_type=str | Literal[0])]


class ExpectSettings(StrictModel):
    files: NonNegativeInt = Field(default=0, description="The minimum number of successfully read files in a day.")
    min_records: NonNegativeInt = Field(
        default=0, description="The minimum number of records in a day, not counting repeats of earlier days."
    )


class AnomalySettings(StrictModel):
    level: AnomalyLevel = Field(default="warn", description="What an anomaly makes of its day's verdict.")
    by: list[str] = Field(default=[], description="Fields for each of whose values `volume` is checked too.")
    ignore_fields: list[str] = Field(
        default=[], description="Fields that `drift` leaves out, with their children. `*` matches any text."
    )


def _expand_anomaly_shorthand(value: object) -> object:
    return {"level": value} if isinstance(value, str) else value


class AlertSettings(StrictModel):
    webhook: Annotated[SecretStr, _make_url_validator("https", "http")] = Field(
        description="The URL to which alerts are posted."
    )


class PublishSettings(StrictModel):
    path: str = Field(min_length=1, description="The directory or s3:// prefix.")
    format: Literal["parquet", "delta"] = Field(
        default="parquet",
        description="`parquet` is a Hive-partitioned directory. `delta` is a Delta Lake table, with one version for "
        "each change, and needs the `delta` extra.",
    )
    include_failed: bool = Field(default=False, description="Whether to publish the records of days that fail a check.")
    status: str | None = Field(
        default=None,
        description="The Parquet file, outside `path`, that gets each day's status, verdict, commit and row count. "
        "By default `path` followed by `.status.parquet`.",
    )


class StreamSettings(StrictModel):
    url: Annotated[SecretStr, _make_url_validator("redis", "rediss", "unix")] = Field(
        description="The URL of the Redis server."
    )
    key: str = Field(description="The Redis key of the stream.")
    field: str | None = Field(
        default=None, description="The field of each entry that holds the record, if it has several."
    )


class S3Settings(StrictModel):
    """An omitted setting is resolved as the AWS tools resolve it."""

    endpoint: str | None = None
    region: str | None = None
    access_key: SecretStr | None = None
    secret_key: SecretStr | None = None

    @model_validator(mode="after")
    def _require_both_keys(self) -> Self:
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("give both `access_key` and `secret_key`, or neither")
        return self


class DatasetSettings(StrictModel):
    contract: str = Field(description="A bundled name, a contract's directory or file, or a schema file.")
    files: FilePattern | None = Field(
        default=None, description="A path or glob of the source files. `{day}` is replaced by each day's date."
    )
    ignore_files: list[Annotated[str, AfterValidator(validate_file_pattern)]] = Field(
        default=[], description="Globs of files that are not data. They are neither read nor reported as skipped."
    )
    format: FormatName | None = Field(
        default=None,
        description="The format of files, standard input and requests. By default a file's suffix decides.",
    )
    csv: CsvSettings = Field(default_factory=CsvSettings, description="How CSV and TSV are read.")
    records_path: str | None = Field(
        default=None,
        min_length=1,
        description="The path of the list of records in a JSON document, such as `features`.",
    )
    stream: StreamSettings | None = Field(default=None, description="A Redis stream to ingest records from.")
    start: Day | None = Field(default=None, description="The dataset's first day. Required if `files` has `{day}`.")
    end: Day | None = Field(default=None, description="The dataset's last day.")
    provenance: Provenance | None = Field(
        default=None, description="The supplier's label for the data: real measurements, or synthetic."
    )
    timezone: Annotated[str, AfterValidator(timestamps.validate_time_zone)] = "UTC"
    grace: Duration = Field(
        default=timedelta(0),
        description="How long after its end a day is still pending, so that a missing file fails no check.",
    )
    missing: Literal["ok", "fail"] = Field(
        default="fail", description="Whether a day without a source file fails its checks."
    )
    expect: ExpectSettings = Field(default_factory=ExpectSettings)
    tolerate: Annotated[dict[str, Fraction], BeforeValidator(_require_check_ids)] = Field(
        {}, description="By check id or rule name, the fraction or percentage that may fail while the check only warns."
    )
    anomalies: Annotated[
        AnomalySettings,
        BeforeValidator(_expand_anomaly_shorthand, json_schema_input_type=AnomalyLevel | AnomalySettings),
    ] = Field(
        default_factory=AnomalySettings, description="How days are compared with earlier ones, or only the level."
    )
    on_rewrite: Literal["replace", "add"] | None = Field(
        default=None,
        description="For a file whose ingested records were changed or removed: `replace` excludes the records that "
        "it no longer has, and `add` keeps old and new. If it is unset, the day fails until an operator "
        "chooses.",
    )
    publish: Annotated[
        PublishSettings | None,
        BeforeValidator(expand_publish_shorthand, json_schema_input_type=str | PublishSettings | None),
    ] = Field(
        default=None,
        description="A directory that holds the valid, deduplicated records of the days that do not fail, by day.",
    )
    totals: Annotated[str, AfterValidator(expand_user)] | None = Field(
        default=None,
        description="A CSV file with the columns `day` and `total`: the true record count, against which reports "
        "compute the fraction that was received.",
    )
    retain: Retention | None = Field(
        default=None, description="The retention period. `readiness expire` deletes older records."
    )
    quarantine: Retention | None = Field(
        default=None, description="How long to store rejected lines, so that a later contract can validate them again."
    )
    alert: AlertSettings | None = None
    trusted_keys: list[Annotated[str, Field(min_length=1)]] = Field(
        default=[],
        description="Files or fingerprints of OpenPGP keys. One of them must sign each data file's manifest.",
    )

    @model_validator(mode="after")
    def _validate_days(self) -> Self:
        if self.has_dated_files and not self.start:
            raise ValueError("`start` is required when `files` has {day}")
        if self.start and self.end and self.end < self.start:
            raise ValueError("`end` is before `start`")
        if self.retain == timedelta(0):
            raise ValueError("`retain: 0` would delete everything; leave it out to keep records indefinitely")
        return self

    @property
    def has_dated_files(self) -> bool:
        return self.files is not None and has_day_placeholder(self.files)

    @property
    def format_settings(self) -> FormatSettings:
        return FormatSettings(format=self.format, csv=self.csv, records_path=self.records_path)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def check_settings(self) -> CheckSettings:
        policy = CheckPolicy(
            self.missing == "ok",
            self.expect.files,
            self.expect.min_records,
            self.tolerate,
            requires_signature=bool(self.trusted_keys),
            anomalies=AnomalyPolicy(
                self.anomalies.level, tuple(self.anomalies.by), tuple(self.anomalies.ignore_fields)
            ),
        )
        return CheckSettings(policy, self.timezone, self.grace, self.has_dated_files, self.retain, self.start, self.end)

    def with_check_keys(self, other: DatasetSettings) -> DatasetSettings:
        """Return a copy that has the `check_settings` of `other`."""
        names = (
            "missing",
            "expect",
            "tolerate",
            "timezone",
            "grace",
            "files",
            "retain",
            "start",
            "end",
            "trusted_keys",
            "anomalies",
        )
        return self.model_copy(update={name: getattr(other, name) for name in names})

    def get_day(self, timestamp: int) -> date:
        return self.check_settings.get_day(timestamp)

    def is_pending(self, day: date, timestamp: int) -> bool:
        return self.check_settings.is_pending(day, timestamp)


class ProjectSettings(StrictModel):
    """The keys of `readiness.yaml`."""

    storage: str = Field(
        default=DEFAULT_STORAGE, description="The directory or s3:// prefix for the stored Parquet files."
    )
    database: SecretStr | None = Field(default=None, description="A SQLAlchemy URL for PostgreSQL or SQLite.")
    s3: S3Settings = Field(default_factory=S3Settings)
    datasets: dict[str, DatasetSettings] = Field(min_length=1)
    tasks: dict[str, TaskSettings] = Field(default={}, description="Prediction tasks, for `assess` and `score`.")

    @field_validator("datasets", "tasks")
    @classmethod
    def _validate_names[Settings](cls, settings_by_name: dict[str, Settings]) -> dict[str, Settings]:
        for name in settings_by_name:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
                raise ValueError(f"the name `{name}` may hold only letters, digits, - and _")
        if len({name.lower().replace("-", "_") for name in settings_by_name}) < len(settings_by_name):
            raise ValueError("two names differ only in case, or in - against _")
        return settings_by_name

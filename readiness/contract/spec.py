"""The pydantic models of `contract.yaml`, which states the requirements on a dataset's JSON records.

A *finding* is one validation result for a record, identified by a code such as RD-TYPE. A *quality gate* is one of the
optional pass/fail checks G1 to G8 for physical measurement data.

Field names and defaults are input to the contract's stored SHA-256. Do not change them, and give a new key a default.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from readiness.common.documents import StrictModel
from readiness.common.record_times import validate_time_format
from readiness.contract.inbound_spec import CovarianceGroupSpec, CoverageSpec, GateId, PathSpec, SourceSpec
from readiness.contract.spec_types import (
    DurationText,
    RelativePath,
    ScalarText,
    SemVer,
    SingleLineText,
    TimeZoneName,
    coerce_to_text,
)
from readiness.model.aggregates import AggregateLevel
from readiness.model.codes import FindingLevel

SchemaDraft = Literal["4", "6", "7", "2019-09", "2020-12"]
MAX_DEPTH = 200  # jsonschema-rs reaches its recursion limit slightly above this nesting depth.


def _coerce_to_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _coerce_to_optional_list(value: object) -> object:
    return () if value is None else _coerce_to_list(value)


def _expand_path_shorthand(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class TimeField(StrictModel):
    """A record field that holds a timestamp."""

    path: str = Field(description="The field's path in the record, such as `meta.ts`.")
    unit: Literal["s", "ms", "us", "ns"] | None = Field(
        default=None, description="The unit of a field that is a number since 1970. Omit it for timestamp strings."
    )
    zone: TimeZoneName | None = Field(
        default=None, description="The IANA time zone of timestamps that have no UTC offset."
    )
    format: Annotated[str, AfterValidator(validate_time_format)] | None = Field(
        default=None, description="A `strptime` pattern such as `%d/%m/%Y %H:%M`, for text in another form."
    )

    @model_validator(mode="after")
    def _reject_unit_with_format(self) -> Self:
        if self.unit and self.format:
            raise ValueError("set either `unit`, for an epoch number, or `format`")
        return self


TimeFieldOrPath = Annotated[TimeField, BeforeValidator(_expand_path_shorthand, json_schema_input_type=str | TimeField)]


class VersionOrder(TimeField):
    """What orders the versions of an id: the number or the time at `path`, or else their `arrival`."""

    path: str = Field(default="", description="The path of a number or a time. The highest value is kept.")
    arrival: bool = Field(default=False, description="Whether to keep the last version by day, read and line.")

    @model_validator(mode="after")
    def _require_one_order(self) -> Self:
        if self.arrival == bool(self.path) or (self.arrival and (self.unit or self.zone or self.format)):
            raise ValueError("expected either the path of a field, or `{arrival: true}`")
        return self


class DuplicatesSpec(StrictModel):
    """How the copies of one id are compared."""

    ignore_fields: Annotated[
        tuple[str, ...], BeforeValidator(_coerce_to_list, json_schema_input_type=str | list[str])
    ] = Field(
        default=(),
        description="The paths of fields that a retry may change. Copies that differ only in them are repeats, and "
        "the first is kept whole.",
    )
    latest_by: (
        Annotated[VersionOrder, BeforeValidator(_expand_path_shorthand, json_schema_input_type=str | VersionOrder)]
        | None
    ) = Field(
        default=None,
        description="The path of a number or a time, or `{arrival: true}`. The latest valid version of an id is kept, "
        "and supersedes the earlier ones.",
    )

    @model_validator(mode="after")
    def _require_any_key(self) -> Self:
        if not self.ignore_fields and not self.latest_by:
            raise ValueError("set `ignore_fields`, `latest_by` or both")
        return self


class RecordLimits(StrictModel):
    """Upper bounds on the size of a record and of a list of supplied reads, and on the cost of a rule.

    A supplied read is the records of one source, which the caller read itself and passes in. A record that exceeds a
    limit is rejected. A list that exceeds one is refused as a whole. A rule that exceeds one fails the run.
    """

    line_bytes: PositiveInt = Field(
        default=4 * 1024 * 1024, description="The maximum size of a record's line, in bytes."
    )
    depth: int = Field(
        default=64, ge=1, le=MAX_DEPTH, description="The maximum nesting depth. The record itself is level 1."
    )
    nodes: PositiveInt = Field(
        default=1_000_000, description="The maximum number of JSON values in a record, including objects and lists."
    )
    text: PositiveInt = Field(
        default=1024 * 1024, description="The maximum number of characters in a string or an object key."
    )
    batch_records: PositiveInt = Field(
        default=100_000, description="The maximum total number of records in one list of supplied reads."
    )
    batch_reads: PositiveInt = Field(
        default=10_000, description="The maximum number of entries in one list of supplied reads."
    )
    rule_seconds: int = Field(
        default=10, ge=1, le=86_400, description="The maximum CPU time of one rule on one record, in seconds."
    )
    rule_memory_bytes: int = Field(
        default=1 << 30, ge=1 << 26, le=1 << 50, description="The maximum memory of one rule on one record, in bytes."
    )


class RegisteredField(StrictModel):
    """The metadata of one record field."""

    role: Literal["feature_candidate", "outcome", "meta"] | None = Field(
        default=None,
        description="The field's use in machine learning: a possible model input (`feature_candidate`), a result to "
        "predict (`outcome`), or neither (`meta`). Only a `feature_candidate` is exported as a feature.",
    )
    dated_by: str | None = Field(
        default=None,
        description="When the value became known, so that features exclude later values: `request_start`, "
        "`request_end`, `record_assembly` (when the record was written), or the name of a numeric field "
        "that holds the milliseconds since the request started.",
    )
    unit: ScalarText | None = Field(default=None, description="The unit of the field's values, such as `ms`.")
    meaning: str | None = Field(
        default=None, description="A description of the field. For a time field, no later version may change it."
    )
    null_means: Literal["not_recorded"] | None = Field(
        default=None,
        description="With `not_recorded`, a null or absent value is counted as RD-NOT-RECORDED, and rejects nothing.",
    )
    consumers: Annotated[
        tuple[SingleLineText, ...],
        BeforeValidator(_coerce_to_optional_list, json_schema_input_type=str | list[str] | None),
    ] = Field(
        default=(),
        description="Who or what reads the field, such as a team or a dashboard. `contract diff` and alerts name those "
        "that are affected. An object or a list may have consumers too.",
    )

    @property
    def has_only_consumers(self) -> bool:
        return bool(self.consumers) and self == RegisteredField(consumers=self.consumers)


# A field may be listed by its name alone, which YAML parses as a null value.
RegistryEntry = Annotated[RegisteredField, BeforeValidator(lambda entry: {} if entry is None else entry)]


class DeclaredCode(StrictModel):
    """A finding code that the contract defines for its rules."""

    level: FindingLevel = Field(
        description="The effect on a record: `reject` excludes it, `incomplete` keeps it and fails the "
        "`records_complete` check, and `warn` and `info` are only counted."
    )
    family: str = Field(
        default="Consistency",
        description="The code's category in reports, such as `Time`. It has no effect on validation.",
    )
    meaning: str = Field(default="", description="A description of the code, for reports.")


class RuleSpec(StrictModel):
    """A SQL condition that each record must satisfy."""

    name: str = Field(description="The rule's name in findings. It must be unique in the contract.")
    check: ScalarText = Field(
        description="A boolean DuckDB expression over the record's fields. False is a violation; null is not."
    )
    each: SingleLineText | None = Field(
        default=None,
        description="A path that ends in `[]` or `*`. `check` then runs on every list item or map value there.",
    )
    code: str = Field(
        default="RD-CONSISTENCY",
        description="The finding code of a violation: a built-in code, or one declared under `codes`.",
    )
    meaning: str | None = Field(
        default=None, description="The requirement in words, which reports show instead of the SQL."
    )
    gate: GateId | None = Field(
        default=None,
        description="The quality gate that the rule belongs to. The rule runs only if `quality_gates` lists that "
        "gate, and a violation fails the gate.",
    )


class AggregateSpec(StrictModel):
    """A SQL condition that the kept records of each day must satisfy together."""

    name: str = Field(description="The name in reports and in `tolerate`. No rule or other aggregate may have it.")
    check: ScalarText = Field(
        description="A boolean DuckDB expression over aggregate functions, such as `avg(price) > 0`. False and null "
        "are violations."
    )
    by: Annotated[
        tuple[str, ...], BeforeValidator(_coerce_to_optional_list, json_schema_input_type=str | list[str] | None)
    ] = Field(default=(), description="An expression over one record, or a list of them. `check` runs on each group.")
    level: AggregateLevel = Field(default="fail", description="Whether a violation fails the day, or makes it warn.")
    meaning: str | None = Field(
        default=None, description="The requirement in words, which reports show instead of the SQL."
    )


class MigrationSpec(StrictModel):
    """How rows are converted between the previous MAJOR version and this one."""

    forward: dict[str, ScalarText] = Field(
        description="For each field path of this version, a SQL expression over the previous MAJOR version's columns."
    )
    rollback: dict[str, ScalarText] = Field(
        description="For each field path of the previous MAJOR version, a SQL expression over this version's columns."
    )


class ContractSpec(StrictModel):
    """The keys of `contract.yaml`."""

    name: str | None = Field(
        default=None, description="The name in reports. The default is `source.id`, or else the directory's name."
    )
    version: SemVer | None = Field(
        default=None, description="The contract's semantic version. A breaking change requires a new MAJOR number."
    )
    extends: RelativePath | None = Field(
        default=None,
        description="The path or bundled name of a base contract, whose keys, rules and schema also apply. `none` "
        "disables the base that `path` implies.",
    )
    schema_file: RelativePath | None = Field(
        default=None, alias="schema", description="The JSON Schema file, in JSON or YAML, relative to this file."
    )
    draft: (
        Annotated[SchemaDraft, BeforeValidator(coerce_to_text, json_schema_input_type=SchemaDraft | Literal[4, 6, 7])]
        | None
    ) = Field(
        default=None, description="The JSON Schema draft. It overrides `$schema`; without either, the draft is 2020-12."
    )
    id: Annotated[tuple[str, ...], BeforeValidator(_coerce_to_list, json_schema_input_type=str | list[str])] = Field(
        default=(),
        description="The path, or list of paths, of the fields that identify a record. Records with one id are "
        "deduplicated if they are identical, and are all excluded if they differ, unless `duplicates` applies.",
    )
    duplicates: DuplicatesSpec | None = Field(
        default=None, description="Which differences between the copies of one id are retries or updates."
    )
    event_time: TimeFieldOrPath | None = Field(
        default=None, description="The field that holds the time at which the recorded event happened."
    )
    assembled_at: TimeFieldOrPath | None = Field(
        default=None,
        description="The field that holds the time at which the producer wrote the record. An earlier ingestion time "
        "does not count as the time from which the record was available.",
    )
    zone: TimeZoneName | None = Field(
        default=None,
        description="The default IANA time zone of `event_time` and `assembled_at` values that have no UTC offset.",
    )
    guard: SingleLineText | None = Field(
        default=None,
        description="The required prefix of each source file's first line, such as `<?php exit`, which stops a web "
        "server from serving the file. That line is not a record. A file without it is not ingested.",
    )
    closed: bool = Field(
        default=False, description="Whether to reject unlisted keys in every object whose schema lists `properties`."
    )
    whole_numbers: Literal["strict", "draft"] = Field(
        default="draft",
        description="`strict` rejects `1.0` where the schema requires an integer. With `draft`, the JSON Schema "
        "draft decides.",
    )
    random_ids: bool = Field(
        default=False,
        description="Whether real ids are random. If so, sequential ids in data that is declared `measured` raise "
        "the warning RD-W-SYNTH-MARK, because the data may be synthetic.",
    )
    limits: RecordLimits = Field(
        default_factory=RecordLimits,
        description="The size limits, which are checked before the schema, and the limits of a rule.",
    )
    fields: dict[str, RegistryEntry] = Field(
        default_factory=dict, description="The field registry: metadata by field path, such as `items[].price`."
    )
    codes: dict[str, DeclaredCode] = Field(
        default_factory=dict, description="Additional finding codes for `rules`, by name."
    )
    rules: tuple[RuleSpec, ...] = Field(
        default=(), description="SQL conditions that are checked on each record that passed the schema."
    )
    aggregates: tuple[AggregateSpec, ...] = Field(
        default=(), description="SQL conditions that are checked on the kept records of each day, once it is over."
    )
    migration: MigrationSpec | None = Field(
        default=None, description="The SQL that converts stored rows between the previous MAJOR version and this one."
    )

    # The keys for physical measurement data. `readiness.profiles.inbound` implements them.
    quality_gates: Annotated[
        tuple[GateId, ...], BeforeValidator(_coerce_to_list), AfterValidator(lambda gates: tuple(sorted(set(gates))))
    ] = Field(
        default=(),
        description="The additional checks to run: G1 schema and manifests, G2 citations, G3 integration path, G4 "
        "dimensions, G5 calibration freshness, G6 uncertainty coverage, G7 covariance, G8 uniqueness.",
    )
    source: SourceSpec | None = Field(
        default=None, description="The producer of the records. It is written to the audit log with each ingest."
    )
    units: dict[str, ScalarText] = Field(
        default_factory=dict,
        description="Physical units in pint syntax, by field path or by a last path segment that is unique. Gate G4 "
        "requires a unit for every numeric field.",
    )
    equations: tuple[str, ...] = Field(
        default=(),
        description="Equations between fields. Gate G4 requires both sides of each to have the same dimension.",
    )
    path: PathSpec | None = Field(
        default=None,
        description="The constraints of gate G3 on the physical path of a measurement (not a file or field path). "
        "Setting it implies `extends: inbound`.",
    )
    tau_calib: DurationText | None = Field(
        default=None,
        description="The maximum interval between a record's `acq.ts_start` and its `calib.timestamp`, such as "
        "`24h`. Gate G5 rejects a record that exceeds it.",
    )
    coverage: CoverageSpec | None = Field(
        default=None, description="The value that gate G6 requires in each record's `uncertainty.coverage`."
    )
    cov_groups: dict[str, CovarianceGroupSpec] = Field(
        default_factory=dict,
        description="The covariance groups, by name, that gate G7 allows in a record's `uncertainty.cov_group`. If "
        "there are none, any group is allowed.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_null_keys(cls, data: Any) -> Any:
        """Treat a known key with a null value as absent: `rules:` is null when all its items are commented out."""
        if not isinstance(data, dict):
            return data
        known_keys = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known_keys}

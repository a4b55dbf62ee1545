"""The model of a manifest, and of the result of verifying it against its data file.

A *manifest* is a YAML file in which a producer states a data file's checksum, version and time window. A data file with
its manifest is a *delivery*. The verification result is stored with each attempt to read the file, in the catalog's
`reads` table.
"""

import re
from datetime import date
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from readiness.common import timestamps
from readiness.common.documents import Document, FrozenModel
from readiness.common.errors import ReadinessError
from readiness.contract.spec_types import ScalarText, SemVer
from readiness.model.read import ManifestJson

MAX_MANIFEST_BYTES = 1 << 20
_DAY_MICROS = 86_400_000_000
_MISSPELLING_SIMILARITY = 0.82  # The `SequenceMatcher` ratio from which an unknown key is a misspelt known key.


class ManifestError(ReadinessError):
    """A delivery's manifest is invalid. This fails the schema check G1, and does not abort the command."""


def _normalize_timestamp(text: str) -> str:
    try:
        return timestamps.format_timestamp(timestamps.parse_timestamp(text))
    except timestamps.TimestampError:
        raise ValueError("expected a time with its offset, like 2026-09-01T12:00:00Z") from None


def _parse_partition(value: object) -> date:
    """Accept a day, also as Hive writes it (`date=2026-09-01`) or as a map with one entry."""
    text = str(next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value)
    if not re.fullmatch(r"(\w+=)?[12]\d{3}-\d\d-\d\d", text):
        raise ValueError("expected a day like 2026-09-01; for anything else, give a `window`")
    return date.fromisoformat(text[-10:])


def _convert_pair_to_window(value: object) -> object:
    return dict(zip(("start", "end"), value, strict=True)) if isinstance(value, list) and len(value) == 2 else value


def _flatten_producer(value: object) -> object:
    """A producer may be described by several keys, such as a name and a contact."""
    return ", ".join(f"{key}: {item}" for key, item in value.items()) if isinstance(value, dict) else value


def _make_lowercase_validator(pattern: str, expected: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text.lower()):
            raise ValueError(f"expected {expected}")
        return text.lower()

    return AfterValidator(validate_text)


TimestampText = Annotated[str, AfterValidator(_normalize_timestamp)]


class ManifestChecksum(FrozenModel):
    algo: Annotated[str, _make_lowercase_validator("sha256", "sha256")]
    value: Annotated[ScalarText, _make_lowercase_validator("[0-9a-f]{64}", "64 hexadecimal digits")]


class TimeWindow(FrozenModel):
    start: TimestampText
    end: TimestampText

    @model_validator(mode="after")
    def _require_order(self) -> Self:
        if timestamps.parse_timestamp(self.end) < timestamps.parse_timestamp(self.start):
            raise ValueError("it ends before it starts")
        return self


class DeliveryManifest(FrozenModel):
    """The keys of a manifest file. A producer may add others, which are neither read nor stored."""

    dataset_id: ScalarText
    source_id: ScalarText | None = None
    version: SemVer
    created_at: TimestampText
    producer: Annotated[ScalarText, BeforeValidator(_flatten_producer)]
    see: list[str] = Field(min_length=1)  # Citations of specifications. `references` has additional ones.
    references: list[str] | None = None
    partition: Annotated[date, BeforeValidator(_parse_partition)] | None = None
    window: Annotated[TimeWindow, BeforeValidator(_convert_pair_to_window)] | None = None
    checksum: ManifestChecksum

    @property
    def event_time_range(self) -> tuple[int, int] | None:
        """The first and the last event time that both `window` and `partition` allow."""
        ranges = []
        if self.window:
            ranges.append((timestamps.parse_timestamp(self.window.start), timestamps.parse_timestamp(self.window.end)))
        if self.partition:
            day_end = timestamps.get_day_end(self.partition, ZoneInfo("UTC"))
            ranges.append((day_end - _DAY_MICROS, day_end - 1))
        return (max(start for start, _ in ranges), min(end for _, end in ranges)) if ranges else None


class SignatureVerification(FrozenModel):
    file: str
    sha256: str
    verified: bool = False
    key: str | None = None  # The trusted key that signed.
    problem: str | None = None  # Without this or `verified`, there were no trusted keys to verify it with.


class ManifestVerification(FrozenModel):
    """The result for one data file. Its field names are stored in the `reads.manifest` column and the audit log."""

    file: str | None = None  # None if a manifest was required and there was none.
    sha256: str | None = None
    stated: DeliveryManifest | None = None  # The manifest's content, if it is valid.
    problem: str | None = None  # Why the manifest is invalid.
    signature: SignatureVerification | None = None
    covers: str | None = None  # The SHA-256 of the decompressed data that the manifest's checksum matched.
    overrules: list[str] | None = None  # The `file_hashes` of the manifest that a `manifest` argument overrode.

    @classmethod
    def from_json(cls, manifest: ManifestJson | None) -> ManifestVerification | None:
        return cls.model_validate(manifest) if manifest else None

    def to_json(self) -> ManifestJson:
        return self.model_dump(mode="json", exclude_none=True) | {"file": self.file}

    @property
    def file_hashes(self) -> list[str]:
        """The hashes of the manifest and of its signature."""
        return [sha256 for sha256 in (self.sha256, self.signature and self.signature.sha256) if sha256]


def parse_manifest(name: str, content: bytes) -> DeliveryManifest:
    if len(content) > MAX_MANIFEST_BYTES:
        raise ManifestError(f"{name}: a manifest is at most {MAX_MANIFEST_BYTES:,} bytes")
    document = Document.from_bytes(Path(name), content, ManifestError)
    # Unknown keys are allowed, but a misspelt `window` must not silently disable its check.
    keys = set(document.data) if isinstance(document.data, dict) else set()
    for absent_key in sorted(DeliveryManifest.model_fields.keys() - keys):
        for unknown_key in sorted(keys - DeliveryManifest.model_fields.keys()):
            if _is_misspelling(unknown_key, absent_key):
                raise document.make_error([unknown_key], f"unknown key `{unknown_key}`; did you mean `{absent_key}`?")
    return document.parse_model(DeliveryManifest, document.data)


def _is_misspelling(unknown_key: str, known_key: str) -> bool:
    if known_key == "source_id":  # By similarity, `resource_id` and `source_ip` would be misspellings too.
        return re.sub(r"[\W_]", "", unknown_key.lower()) == "sourceid"
    return SequenceMatcher(None, known_key, unknown_key.strip().lower()).ratio() >= _MISSPELLING_SIMILARITY

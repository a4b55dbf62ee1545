"""The result of `explain`. The field names of these models are the keys that `--json` prints.

A read is one attempt to read a source, and a copy is one occurrence of a record in a source. In the JSON, a source
file is called a `store`. A record is kept while it is valid and no other content has its id, and `available_at` is the
time of its first ingestion.
"""

from datetime import date

from pydantic import BaseModel, Field, SerializeAsAny

from readiness.common.documents import FrozenModel


class CopyFinding(FrozenModel):
    """One problem that validation detected in a copy."""

    code: str
    level: str
    family: str
    path: str | None
    rule: str | None
    expected: str | None
    got: str | None


class RecordCopy(FrozenModel):
    """One copy of the record, with the read and the commit that ingested it."""

    # kept, repeat, superseded, excluded, conflict, withdrawn, replaced, erased or expired; or seen_again, for a copy
    # that a later read of its source validated again.
    status: str
    store: str
    line: int
    day: date | None
    read: int
    supplied: bool  # The caller supplied the read, instead of readiness reading a source.
    provenance: str | None
    ingested_at: str | None
    available_at: str | None
    store_sha256: str | None
    digest: str  # The hash of the record's content.
    # The number or the time in the field that the contract's `latest_by` names.
    version: str | None = Field(default=None, exclude_if=lambda version: version is None)
    contract: str  # The SHA-256 of the contract that the read used.
    valid: bool  # Under that contract. `status` reflects any later revalidation.
    findings: list[CopyFinding]
    commit: int
    audit_sha256: str | None
    run_id: str | None
    # The contract's `source` key, and a profile's verification of the delivery manifest. Their classes are in higher
    # layers, so pass model instances and not dicts. `SerializeAsAny` serializes the fields of the runtime class.
    source: SerializeAsAny[BaseModel] | None = Field(default=None, exclude_if=lambda source: source is None)
    manifest: SerializeAsAny[BaseModel] | None = Field(default=None, exclude_if=lambda manifest: manifest is None)


class ValidityInterval(FrozenModel):
    """A time interval during which the record was kept. `until` is None if it is still kept."""

    since: str | None
    until: str | None
    ended_by: str | None
    # Under the contract's `latest_by`, where the version that was kept is.
    store: str | None = Field(default=None, exclude_if=lambda store: store is None)
    line: int | None = Field(default=None, exclude_if=lambda line: line is None)


class RecordHistory(FrozenModel):
    """The current status of one record, the intervals during which it was kept, and one page of its copies."""

    id: str
    dataset: str
    status: str  # The highest-priority status of all its copies, or `retracted` if it was kept before a conflict.
    available_at: str | None
    # Without an id, or under `latest_by`, each copy has its own intervals. Those of other pages may then be absent.
    kept: list[ValidityInterval]
    total_copies: int
    offset: int  # The number of copies before the page. They are in order of read and line.
    copies: list[RecordCopy]

"""Rows of the ledger's catalog, other than reads. Times are microseconds since 1970 in UTC.

The catalog is the SQL database of commits and file metadata. A read is one attempt to read a source, and a source
generation is a sequence of reads between which the source was only appended to. A contract is a schema with validation
rules.
"""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

# index: one row for each validated line. rows: the valid records. quarantine: rejected lines. keys: id lookup.
FileKind = Literal["index", "rows", "quarantine", "keys"]
# withdraw: the read no longer counts. replace, add: discard or keep the records that a rewritten file lost.
# overrule: the read's file already has the form that a schema migration produces (`--new-form`).
# restore: the withdrawal of the read is undone.
DecisionKind = Literal["withdraw", "restore", "replace", "add", "overrule"]


@dataclass(frozen=True)
class Commit:
    commit: int
    committed_at: int
    action: str
    contract_sha256: str


@dataclass(frozen=True)
class CommitMetadata:
    """What the caller adds to a commit's audit entry."""

    reason: str | None = None
    dagster_run_id: str | None = None
    generator_seed: int | None = None
    reject_over_limit: bool = False  # A record on which a rule exceeds a limit is rejected, and does not fail the run.


@dataclass(frozen=True)
class Decision:
    """A user's decision about a read."""

    commit: int
    read_id: int
    kind: DecisionKind
    decided_at: int
    source_id: int
    source_generation_id: int


@dataclass(frozen=True)
class DataFile:
    """An immutable Parquet file in the object store."""

    path: str
    commit: int
    day: date | None
    kind: FileKind
    # The id by which index rows refer to a rows or quarantine file. For a key file, the last commit that it covers.
    part: int | None
    contract_sha256: str  # The contract whose columns it has.
    created_at: int  # When its content was first stored, even if a deletion has rewritten it since.
    size_bytes: int
    sha256: str
    footer_sha256: str | None = None  # Of the Parquet footer, for a file that is read in parts.
    # For an index file, the number of changes of `id` or `duplicates` before its keys were computed. None stands for 0.
    identity_epoch: int | None = None


class Cursor(NamedTuple):
    """How far a post-commit task has processed one subject, such as a day."""

    commit: int = 0
    state: str = ""  # Encoded by the task.

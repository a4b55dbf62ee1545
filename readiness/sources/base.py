"""The protocols of a source of records.

A `Source` is a configured input, such as a dataset's files or its stream. It creates one `SourceReader` for each
commit. A reader yields batches of undecoded records, and returns a `Read` for each file or message that it tried to
read. Its checkpoint is derived from its earlier reads in the catalog, so it is committed with the data.

A `Read` is the stored result of one such attempt, and its `token` is a random id. Reads are partitioned by day. A
*follower* is a long-running process that polls the sources and ingests new data.
"""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Protocol

from readiness.common.tuning import DEFAULT_TUNING, Tuning
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS, FormatSettings
from readiness.config.settings import DatasetSettings
from readiness.contract import Contract
from readiness.model.batch import RawBatch
from readiness.model.read import KnownFile, Read
from readiness.sources.file_listing import FileLister
from readiness.sources.source_file import SourceFile

ProgressCallback = Callable[[str, int], None]  # Receives a source's name, and the number of bytes just read.


class ReadHistory(Protocol):
    """The catalog queries from which readers build their checkpoints."""

    def list_known_files(self, day: date | None) -> list[KnownFile]: ...

    def get_last_read_id(self, day: date | None) -> int: ...

    def list_reads_with_keys(self, idempotency_keys: Collection[str]) -> list[Read]: ...

    def get_checkpoint_read(self, checkpoint_prefix: str) -> Read | None: ...

    def list_checkpoint_reads(self, checkpoint_prefix: str, before_id: int, limit: int) -> list[Read]: ...

    def find_expired_generations(self, day: date | None, cutoff: int | None) -> frozenset[int]: ...

    def get_applied_cutoffs(self, target_reads: Collection[Read]) -> dict[int, int]: ...


@dataclass(frozen=True)
class ReadContext:
    """The inputs that stay fixed during one commit attempt. `current_time` is in microseconds since 1970."""

    contract: Contract
    current_time: int
    today: date | None = None  # None for a read that belongs to no dataset.
    tuning: Tuning = DEFAULT_TUNING
    on_progress: ProgressCallback | None = None
    format_settings: FormatSettings = DEFAULT_FORMAT_SETTINGS  # For a read that belongs to no dataset.
    retention_cutoff: int | None = None  # `current_time` minus `retain`.


@dataclass(frozen=True)
class SourceOutput:
    """The return value of `SourceReader.read`. Validation adds the line counts to each read."""

    reads: Sequence[Read] = ()  # If there are none, nothing is committed.
    day: date | None = None  # The partition of `reads`. None stands for the day of the commit.
    resumed_reads: Mapping[int, Read] = field(default_factory=dict)  # By `Read.token`, the earlier read it continues.
    files: Mapping[int, SourceFile] = field(default_factory=dict)  # By `Read.token`, content that can be read again.


BatchGenerator = Generator[RawBatch, None, SourceOutput]


class SourceReader[Checkpoint](Protocol):
    """Reads the data of one commit. `read` may be called again after a commit conflict."""

    def load_checkpoint(self, history: ReadHistory) -> Checkpoint:
        """Return the state to resume from. It is loaded again under the write lock, and must then be equal."""

    def read(self, checkpoint: Checkpoint, context: ReadContext) -> BatchGenerator:
        """Yield the batches that follow `checkpoint`, and return the reads that they belong to."""


@dataclass(frozen=True)
class SourceEnvironment:
    """The settings and services that a dataset passes to each `Source`."""

    settings: DatasetSettings
    project_directory: Path
    clock: Callable[[], int]
    tuning: Tuning
    file_lister: FileLister
    open_history: Callable[[], AbstractContextManager[ReadHistory]]
    # Returns the current time minus `retain`, which may have been edited since `settings` was loaded.
    get_retention_cutoff: Callable[[], int | None]

    def get_today(self) -> date:
        return self.settings.get_day(self.clock())


@dataclass(frozen=True)
class IngestRequest:
    """The arguments of a one-off ingest."""

    days: Sequence[date]
    manifest_file: Path | None = None


class Source(Protocol):
    """One kind of input, registered in `registry.SOURCE_TYPES`.

    Every ingest and follower creates one of each kind, so `__init__` must not connect to anything. An ingest calls
    `plan_ingest` even if `is_configured` is False. A follower calls `poll` and `acknowledge` only if it is True.
    """

    is_configured: bool  # The dataset's settings name this input.
    rereads_content: bool  # A read costs as much as the whole input, so a follower sleeps longer after a slow one.

    def __init__(self, environment: SourceEnvironment) -> None: ...

    def plan_ingest(self, request: IngestRequest) -> Iterator[SourceReader[Any]]:
        """Yield the readers of a one-off ingest. Each is committed before the next is requested."""

    def poll(
        self, get_contract: Callable[[], Contract], first_day: date | None, last_day: date | None
    ) -> Iterator[SourceReader[Any]]:
        """Yield readers for the data that arrived since the last `acknowledge`. An idle source yields none."""

    def acknowledge(self, committed_reads: Sequence[Read]) -> list[str]:
        """Record that the last polled reader was committed, and return the lines that a follower prints."""

    def close(self) -> None: ...

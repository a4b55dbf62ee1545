"""Validate a stream of batches, and stage the results as Parquet files in a local directory.

A *part* is the output of one validation task: a file of valid rows and, optionally, a *quarantine* file of rejected
lines. The *index* has each parsed record's id, hash and validation result. A *read token* is the random id of one
attempt to read a source.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

from readiness.common.tuning import Tuning
from readiness.contract import Contract
from readiness.model.batch import RawBatch
from readiness.model.day_statistics import RowStatistics
from readiness.model.index import INDEX_SCHEMA, INDEX_WRITE_OPTIONS
from readiness.validation.batch_validator import BatchSummary, ValidationOptions
from readiness.validation.workers import get_default_worker_count, validate_batches


@dataclass(frozen=True)
class StagedOutput:
    directory: Path
    index_file: Path | None  # One row for each parsed line. None if there was none.
    row_files: Mapping[int, Path]  # The valid records, by part id.
    quarantine_files: Mapping[int, Path]  # The rejected lines, by part id.
    summaries: Mapping[int, Sequence[BatchSummary]]  # By read token.
    row_statistics: Mapping[int, RowStatistics] = field(default_factory=dict)  # By part id.

    @property
    def index_files(self) -> list[Path]:
        return [self.index_file] if self.index_file else []


def validate_to_directory(
    batches: Iterable[RawBatch],
    directory: Path,
    contract: Contract,
    options: ValidationOptions,
    tuning: Tuning,
    worker_count: int | None = None,
) -> StagedOutput:
    index_file, index_writer = directory / "index.parquet", None
    row_files: dict[int, Path] = {}
    quarantine_files: dict[int, Path] = {}
    row_statistics: dict[int, RowStatistics] = {}
    summaries = defaultdict(list)
    tasks = _group_into_tasks(batches, tuning)
    results = validate_batches(contract, options, tasks, worker_count or get_default_worker_count())
    with ExitStack() as stack:
        for result in stack.enter_context(closing(results)):  # type: ignore[type-var]
            for summary in result.summaries:
                summaries[summary.read_token].append(summary)
            if result.index:
                index_writer = index_writer or stack.enter_context(
                    pq.ParquetWriter(index_file, INDEX_SCHEMA, **INDEX_WRITE_OPTIONS)
                )
                index_writer.write_table(result.index)
            if result.rows:
                row_files[result.part] = directory / f"rows-{result.part}.parquet"
                row_files[result.part].write_bytes(result.rows)
            if result.row_statistics:
                row_statistics[result.part] = result.row_statistics
            if result.quarantine:
                quarantine_files[result.part] = directory / f"quarantine-{result.part}.parquet"
                quarantine_files[result.part].write_bytes(result.quarantine)
    return StagedOutput(
        directory, index_file if index_writer else None, row_files, quarantine_files, dict(summaries), row_statistics
    )


def _group_into_tasks(batches: Iterable[RawBatch], tuning: Tuning) -> Iterator[list[RawBatch]]:
    """Group batches, also of different reads, so that many small files still produce a few large parts."""
    task: list[RawBatch] = []
    byte_count = line_count = 0
    for batch in batches:
        task.append(batch)
        byte_count += len(batch.data) + batch.expansion_bytes
        line_count += batch.line_count
        if byte_count >= tuning.task_bytes or line_count >= tuning.task_line_count:
            yield task
            task, byte_count, line_count = [], 0, 0
    if task:
        yield task

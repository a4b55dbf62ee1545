"""Merge a day's small files, in a commit that changes no snapshot.

Data is partitioned by day. Each ingest adds an index file, with one row for each validated line, and rows files with
the valid records. An index row locates its record by `part`, the id of a rows file, and `ordinal`. A compaction merges
index files, merges their rows files, and gives the valid records new locations. Rejected lines keep theirs, since they
are in quarantine files, each of which expires at its own time. A contract is a schema with validation rules.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.common.errors import StorageError
from readiness.common.tuning import Tuning
from readiness.model.index import INDEX_SCHEMA, INDEX_WRITE_OPTIONS, conform_index_table
from readiness.model.ledger_rows import CommitMetadata, DataFile
from readiness.model.read import generate_token
from readiness.storage.layout_queries import list_days_with_index_files
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import open_transaction
from readiness.validation.parquet_encoding import encode_parquet

# A compaction holds its index files in memory, so it takes no more once they total this many times the size limit.
_MAX_INPUT_SIZE_RATIO = 4
logger = logging.getLogger(__name__)


class _InputReplacedError(Exception):
    """Another commit, such as an erasure, replaced an input file, so the merged files are discarded."""


class _MergedFile(NamedTuple):
    local_file: Path
    part: int | None
    input_files: Sequence[DataFile]


@dataclass
class _Relocations:
    """In parallel lists, each merged part, the part that replaces it, and the number that is added to its ordinals."""

    old_parts: list[int | None] = field(default_factory=list)
    new_parts: list[int] = field(default_factory=list)
    ordinal_offsets: list[int] = field(default_factory=list)


def compact_files(repository: DatasetRepository) -> None:
    """Compact the days of the dataset's latest commits, if they have enough small files.

    A failure is logged and not raised: the commit before has succeeded, and the next one causes another attempt.
    """
    ledger, min_file_count = repository.ledger, repository.ledger.tuning.compaction_min_files
    with repository.read_catalog() as catalog:
        last_commit = catalog.last_commit.commit if catalog.last_commit else 0
        recent_files = catalog.list_files("index", after_commit=last_commit - min_file_count)
    try:
        if not sum(_compact_days(repository, {file.day for file in recent_files if file.day})):
            return
        # Storage format 1 had no compaction. Its days are compacted one at a time, so that no commit waits for all.
        with repository.read_catalog() as catalog:
            old_days = list_days_with_index_files(catalog, ledger.last_format_1_commit, min_file_count)
        for day in old_days:
            if any(_compact_days(repository, [day])):
                break
    except StorageError as error:
        logger.warning("The small files of %s were not compacted: %s", repository.name, error)


def _compact_days(repository: DatasetRepository, days: Iterable[date]) -> Iterator[bool]:
    """Attempt one compaction for each day and contract that needs one, and yield whether it was committed."""
    files_by_group = defaultdict(list)
    with repository.read_catalog() as catalog:
        for file in catalog.list_files("index", days=list(days)):
            # The index of an earlier identity epoch refers to the same locations, so those records must not move.
            if file.created_at > catalog.get_epoch_start_time():
                files_by_group[file.day, file.contract_sha256].append(file)
    for files in files_by_group.values():
        if index_files := _select_index_files(files, repository.ledger.tuning):
            yield _compact_index_files(repository, index_files)


def _select_index_files(files: Iterable[DataFile], tuning: Tuning) -> list[DataFile]:
    """Return the files to merge, oldest first, or none.

    No selected file is larger than the others together. A row thus moves to a file of about twice the size or more,
    and is rewritten a logarithmic number of times.
    """
    candidates = sorted(files, key=attrgetter("size_bytes"))
    selected_count = total_bytes = 0
    for file_count, file in enumerate(candidates, 1):
        is_full = total_bytes >= _MAX_INPUT_SIZE_RATIO * tuning.compaction_max_file_bytes
        if file.size_bytes > tuning.compaction_max_file_bytes or (
            is_full and selected_count >= tuning.compaction_min_files
        ):
            break
        if file.size_bytes <= total_bytes:
            selected_count = file_count
        total_bytes += file.size_bytes
    if selected_count < tuning.compaction_min_files:
        return []
    return sorted(candidates[:selected_count], key=attrgetter("created_at"))


def _compact_index_files(repository: DatasetRepository, index_files: Sequence[DataFile]) -> bool:
    """Merge the files without a lock, and commit. Return False if another commit replaced one of them first."""
    days = [day] if (day := index_files[0].day) else []
    with repository.read_catalog() as catalog:
        row_files = {file.part: file for file in catalog.list_files("rows", days=days)}
    with repository.open_staging_directory() as directory:
        index_rows = pa.concat_tables(conform_index_table(repository.read_table(file)) for file in index_files)
        # In order of appearance, so that an export reads each merged file once.
        parts = [part for part in index_rows["part"].unique().to_pylist() if part in row_files]
        merged_files, relocations = _merge_row_files(repository, [row_files[part] for part in parts], directory)
        index_file = directory / "index.parquet"
        pq.write_table(_relocate_records(index_rows, relocations), index_file, **INDEX_WRITE_OPTIONS)
        try:
            _commit_merged_files(repository, days, [_MergedFile(index_file, None, index_files), *merged_files])
        except _InputReplacedError:
            return False
    return True


def _merge_row_files(
    repository: DatasetRepository, files: Iterable[DataFile], directory: Path
) -> tuple[list[_MergedFile], _Relocations]:
    merged_files, relocations = [], _Relocations()
    for tables_by_file in _group_row_files(repository, files):
        if len(tables_by_file) < 2:
            continue
        part, ordinal_offset, renumbered_tables = generate_token(), 0, []
        for file, table in tables_by_file.items():
            relocations.old_parts.append(file.part)
            relocations.new_parts.append(part)
            relocations.ordinal_offsets.append(ordinal_offset)
            ordinals, column_index = table["_rd_ordinal"], table.schema.get_field_index("_rd_ordinal")
            renumbered_tables.append(table.set_column(column_index, "_rd_ordinal", pc.add(ordinals, ordinal_offset)))
            ordinal_offset += pc.max(ordinals).as_py() + 1
        local_file = directory / f"rows-{part}.parquet"
        local_file.write_bytes(encode_parquet(pa.concat_tables(renumbered_tables)))
        merged_files.append(_MergedFile(local_file, part, list(tables_by_file)))
    return merged_files, relocations


def _group_row_files(repository: DatasetRepository, files: Iterable[DataFile]) -> Iterator[dict[DataFile, pa.Table]]:
    """Read the small files, and yield runs with one contract and schema that are no larger than one validation task."""
    tuning = repository.ledger.tuning
    group: dict[DataFile, pa.Table] = {}
    group_format, byte_count, row_count = None, 0, 0
    for file in files:
        if file.size_bytes > tuning.compaction_max_file_bytes:
            continue
        table = repository.read_table(file)
        byte_count, row_count = byte_count + table.nbytes, row_count + len(table)
        file_format = file.contract_sha256, table.schema
        if file_format != group_format or byte_count > tuning.task_bytes or row_count > tuning.task_line_count:
            yield group
            group, group_format, byte_count, row_count = {}, file_format, table.nbytes, len(table)
        group[file] = table
    yield group


def _relocate_records(index_rows: pa.Table, relocations: _Relocations) -> pa.Table:
    """Return `index_rows` with the new `part` and `ordinal` of each record that is stored in a merged rows file."""
    is_in_rows_file = pc.and_(index_rows["valid"], pc.is_null(index_rows["deleted"]))
    old_parts = pc.if_else(is_in_rows_file, index_rows["part"], None)
    indexes = pc.index_in(old_parts, pa.array(relocations.old_parts, pa.int64()))
    new_parts = pa.array(relocations.new_parts, pa.int64()).take(indexes)
    ordinal_offsets = pa.array(relocations.ordinal_offsets, pa.int64()).take(indexes)
    columns = dict(zip(index_rows.column_names, index_rows.columns, strict=True)) | {
        "part": pc.coalesce(new_parts, index_rows["part"]),
        "ordinal": pc.add(index_rows["ordinal"], ordinal_offsets.fill_null(0)),
    }
    return pa.table(columns, INDEX_SCHEMA)


def _commit_merged_files(repository: DatasetRepository, days: list[date], merged_files: Sequence[_MergedFile]) -> None:
    input_files = [file for merged_file in merged_files for file in merged_file.input_files]
    with open_transaction(repository, "compact", CommitMetadata()) as transaction:
        live_paths = {file.path for file in transaction.catalog.list_files("index", "rows", days=days)}
        if not live_paths.issuperset(file.path for file in input_files):
            raise _InputReplacedError
        transaction.removed_files += input_files
        for local_file, part, files in merged_files:
            transaction.add_file(
                local_file,
                files[0].kind,
                files[0].day,
                part,
                contract_sha256=files[0].contract_sha256,
                created_at=min(file.created_at for file in files),
            )
        transaction.audit_counts |= {"merged_files": len(input_files), "new_files": len(merged_files)}

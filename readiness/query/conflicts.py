"""Load a sample of the copies of conflicting ids, and describe how they differ.

A copy is one occurrence of a record, and a conflict is one id with several contents. A valid copy is stored at an
`ordinal` of the rows file `part`, and was last validated as line `validated_line` of the read `validated_read`.
"""

import os
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from heapq import nlargest
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.common.errors import StorageError
from readiness.contract import Contract
from readiness.contract.suggestions.duplicates import (
    MAX_SAMPLE_BYTES,
    MAX_SAMPLED_COPIES,
    GroupAnalysis,
    RecordCopy,
    analyze_groups,
)
from readiness.model.exact_numbers import decode_exact_json
from readiness.model.read import Read
from readiness.model.report import ConflictDiagnosis, ConflictPair, ConflictSide
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.source_lines import read_ingested_lines
from readiness.sources.source_file import SourceFile
from readiness.validation.row_decoding import encode_records

# Given rows of `sql/statistics/sample_conflicts.sql`, yields each that it can find with the JSON text of its record.
TextReader = Callable[[Sequence[dict[str, Any]]], Iterator[tuple[dict[str, Any], bytes]]]
_MAX_REPORTED_IDS = 100
_MAX_REPORTED_PAIRS = 20


def diagnose_conflicts(
    resolved: ResolvedRecords, contract: Contract, reads: Sequence[Read], read_texts: TextReader
) -> ConflictDiagnosis | None:
    """Return None if `read_texts` finds the copies of no id."""
    sampled_groups = _sample_groups(resolved, _MAX_REPORTED_IDS)
    if not (groups := _load_records(sampled_groups, read_texts)):
        return None
    fields, has_unlisted_fields, suggestion = analyze_conflicts(groups, contract)
    return ConflictDiagnosis(
        examined_ids=len(groups),
        fields=fields,
        has_unlisted_fields=has_unlisted_fields,
        causes=suggestion.causes if suggestion else [],
        pairs=_list_pairs(sampled_groups, {read.id: read for read in reads}),
    )


def _list_pairs(groups: list[list[dict[str, Any]]], reads: Mapping[int, Read]) -> list[ConflictPair]:
    """Pair the copy of each id that was read first with the next one that differs, and count the ids by their reads."""

    def make_side(copy: dict[str, Any]) -> ConflictSide:
        read = reads[copy["validated_read"]]
        return ConflictSide(
            store=read.source_name,
            line=copy["validated_line"],
            day=copy["day"],
            read=copy["read"],
            is_valid=copy["valid"],
            is_file=not read.idempotency_key,
        )

    copies_by_reads = defaultdict(list)
    get_content = itemgetter("digest", "exact_digest")
    for group in groups:
        earlier, *others = sorted(group, key=itemgetter("read"))
        if later := next((copy for copy in others if get_content(copy) != get_content(earlier)), None):
            copies_by_reads[earlier["read"], later["read"]].append((earlier, later))
    pairs = []
    for copies in nlargest(_MAX_REPORTED_PAIRS, copies_by_reads.values(), key=len):
        earlier, later = min(copies, key=lambda sides: sides[0]["validated_line"])
        pairs.append(ConflictPair(earlier=make_side(earlier), later=make_side(later), id_count=len(copies)))
    return pairs


def analyze_conflicts(groups: Sequence[Sequence[RecordCopy]], contract: Contract) -> GroupAnalysis:
    latest_by = contract.spec.duplicates.latest_by if contract.spec.duplicates else None
    return analyze_groups(
        groups,
        contract.schema_tree,
        ignored_paths=contract.ignored_paths,
        latest_by=latest_by.model_dump(exclude_defaults=True) if latest_by else None,
        zone=contract.spec.zone,
    )


def load_conflict_groups(
    resolved: ResolvedRecords, read_texts: TextReader, max_id_count: int
) -> list[list[RecordCopy]]:
    """Return the copies of each sampled id in order of arrival. Reading stops after `MAX_SAMPLE_BYTES`."""
    return _load_records(_sample_groups(resolved, max_id_count), read_texts)


def _sample_groups(resolved: ResolvedRecords, max_id_count: int) -> list[list[dict[str, Any]]]:
    copies = resolved.sample_conflicts(max_id_count, MAX_SAMPLED_COPIES).to_pylist()
    return [list(group) for _, group in groupby(copies, itemgetter("id_hash"))]


def _load_records(groups: list[list[dict[str, Any]]], read_texts: TextReader) -> list[list[RecordCopy]]:
    byte_count = 0
    for copy, text in read_texts([copy for group in groups for copy in group if copy["valid"]]):
        with suppress(ValueError):  # The validator's own parser accepts a little more.
            copy["record"] = decode_exact_json(text)
        if (byte_count := byte_count + len(text)) > MAX_SAMPLE_BYTES:
            break
    return [
        [RecordCopy(copy["read"], copy.get("record")) for copy in group]
        for group in groups
        if all("record" in copy for copy in group if copy["valid"])
    ]


def read_row_texts(
    read_part: Callable[[int], pa.Table], contract: Contract, copies: Sequence[dict[str, Any]]
) -> Iterator[tuple[dict[str, Any], bytes]]:
    """A `TextReader` for rows files, once its first two arguments are bound. It reads each file once."""
    copies_by_part = defaultdict(list)
    for copy in copies:
        copies_by_part[copy["part"]].append(copy)
    for part, part_copies in copies_by_part.items():
        rows, ordinals = read_part(part), pa.array([copy["ordinal"] for copy in part_copies])
        rows = rows.take(pc.index_in(ordinals, rows["_rd_ordinal"].combine_chunks()))
        yield from zip(part_copies, encode_records(contract.schema_tree, rows), strict=True)


def diagnose_file_conflicts(
    resolved: ResolvedRecords,
    contract: Contract,
    row_files: Mapping[int, Path],
    reads: Sequence[Read],
    inputs: Iterable[object],
) -> ConflictDiagnosis | None:
    """For `check`, which usually stages no `row_files`. It then reads those `inputs` again that are regular files."""
    if row_files:
        read_texts = partial(read_row_texts, lambda part: pq.ParquetFile(row_files[part]).read(), contract)
        return diagnose_conflicts(resolved, contract, reads, read_texts)
    paths = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    files = {file.name: file for file in map(SourceFile.from_path, filter(Path.is_file, paths))}
    sources = {read.id: (files[read.source_name], read) for read in reads if read.source_name in files}
    with suppress(StorageError):  # A file has changed since it was validated.
        return diagnose_conflicts(resolved, contract, reads, partial(_read_source_texts, sources, contract))
    return None


def _read_source_texts(
    sources: Mapping[int, tuple[SourceFile, Read]], contract: Contract, copies: Sequence[dict[str, Any]]
) -> Iterator[tuple[dict[str, Any], bytes]]:
    """A `TextReader` for source files, by read id. It yields a file's lines only after verifying its hash."""
    for read_id, (file, read) in sources.items():
        pending_copies = {copy["validated_line"]: copy for copy in copies if copy["validated_read"] == read_id}
        texts, byte_count = [], 0
        for first_line, lines in read_ingested_lines(file, read, contract) if pending_copies else ():
            for line_number in pending_copies:
                if 0 <= line_number - first_line < len(lines) and byte_count <= MAX_SAMPLE_BYTES:
                    texts.append((pending_copies[line_number], lines[line_number - first_line].removeprefix(BOM_UTF8)))
                    byte_count += len(texts[-1][1])
        yield from texts

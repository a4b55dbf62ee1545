"""Read the samples of `readiness init` whose format yields JSON lines: JSON lines, JSON documents and Parquet.

A *guard* is a prefix of each file's first line, such as `<?php exit`; that line is not a record. A `Read` is the
outcome of reading one file. A *damaged* line is not valid JSON.
"""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from readiness.common.text import format_count
from readiness.config.format_settings import FormatSettings
from readiness.contract.spec import MAX_DEPTH, ContractSpec, RecordLimits
from readiness.formats.json_document.detection import find_records_path
from readiness.formats.jsonl.decoder import JsonLinesDecoder
from readiness.formats.jsonl.line_parser import DamagedLineError, LimitExceededError, parse_line, strip_line
from readiness.ingest.pipeline import finalize_state
from readiness.model.batch import RawBatch
from readiness.model.read import Read
from readiness.scaffold.sample_reading import list_file_notes, make_sample_contract
from readiness.sources.file_content import read_file_batches, start_read
from readiness.sources.source_file import SourceFile

_MAX_LIMITS = RecordLimits(line_bytes=1 << 28, depth=MAX_DEPTH, nodes=1 << 28, text=1 << 28)
# The readers of Parquet and JSON documents size their buffers by `line_bytes`.
_DOCUMENT_LIMITS = _MAX_LIMITS.model_copy(update={"line_bytes": 1 << 25})
_DOCUMENT_HEAD_BYTES = 1 << 20
_PHP_GUARD_PATTERN = re.compile(rb"<\?php(\s+(exit|die))?")
_TEXT_GUARD_PATTERN = re.compile(rb"(?![{\[])[ -~]{1,200}")
_DEFECT_REASON = "NaN, Infinity, a lone surrogate, or a key given twice with different values"


def detect_records_path(sample_files: list[Path]) -> str | None:
    """Return the path of the list of records in JSON documents, if most of the samples have the same one."""
    path_counts = Counter[str | None]()
    for path in sample_files:
        with closing(SourceFile.from_path(path).open_stream()) as stream:
            path_counts[find_records_path(stream.read(_DOCUMENT_HEAD_BYTES))] += 1
    return next((path for path, count in path_counts.items() if 2 * count > len(sample_files)), None)


def starts_with_record(path: Path) -> bool:
    """Return True if the file's first line, or the one after a guard, starts a JSON object."""
    return any(strip_line(line).startswith(b"{") for line in _read_head(path).split(b"\n", 2)[:2])


def _read_head(path: Path) -> bytes:
    with closing(SourceFile.from_path(path).open_stream()) as stream:
        return stream.head


def detect_guard(sample_files: list[Path]) -> str | None:
    """Return the guard line: a PHP prefix of every file, or a first line that is not JSON and that all files share.

    A guard that is not PHP needs two files or more, because one file's first line may just be damaged.
    """
    first_lines = [strip_line(head.partition(b"\n")[0]) for head in map(_read_head, sample_files) if head]
    php_guards = [match[0] for match in map(_PHP_GUARD_PATTERN.match, first_lines) if match]
    if php_guards and len(php_guards) == len(first_lines):
        return php_guards[0].decode() if len(set(php_guards)) == 1 else "<?php"
    if len(first_lines) > 1 and len(set(first_lines)) == 1 and _TEXT_GUARD_PATTERN.fullmatch(first_lines[0]):
        return first_lines[0].decode()
    return None


class JsonSampleReader:
    """Yields the records that some contract could accept, and counts the lines that none could."""

    def __init__(self, guard: str | None, format_settings: FormatSettings) -> None:
        self.max_line_bytes = 0
        self._guard, self._format_settings = guard, format_settings
        self._decoder = JsonLinesDecoder(make_sample_contract(ContractSpec()), use_typed_decoder=False)
        self._reads: list[Read] = []
        self._damage_hint: str | None = None  # For the first damaged line of the current file.
        self._unacceptable_counts: Counter[str] = Counter()  # By reason.

    def read_records(self, path: Path) -> Iterator[object]:
        file = SourceFile.from_path(path)
        stream = file.open_stream()
        read = start_read(file, stream, self._format_settings)
        spec = ContractSpec(guard=self._guard, limits=_DOCUMENT_LIMITS if read.format_settings else _MAX_LIMITS)
        batches = read_file_batches(file, stream, read, make_sample_contract(spec))
        parsed_line_count, damaged_line_numbers, self._damage_hint = 0, list[int](), None
        try:
            while True:
                parsed_line_count += yield from self._decode_batch(next(batches), damaged_line_numbers)
        except StopIteration as stop:  # The generator returns the completed read.
            read = replace(stop.value, parsed_line_count=parsed_line_count, hint=stop.value.hint or self._damage_hint)
        read = read.add_damaged_lines(len(damaged_line_numbers), damaged_line_numbers)
        self._reads.append(finalize_state(read) if read.is_usable else read)

    def list_notes(self) -> list[str]:
        notes = list_file_notes(self._reads)
        for reason, count in self._unacceptable_counts.items():
            notes.append(f"No contract can keep {format_count(count, 'sample')}: {reason}.")
        return notes

    def _decode_batch(self, batch: RawBatch, damaged_line_numbers: list[int]) -> Generator[object, None, int]:
        """Yield the batch's records, add its damaged lines to the list, and return the number of parsed lines."""
        chunk, lines = self._decoder.decode_chunk(batch.data), self._decoder.split_lines(batch.data)
        self.max_line_bytes = max(self.max_line_bytes, max(map(len, lines), default=0))
        self._damage_hint = self._damage_hint or chunk.damage_hint
        damaged_line_numbers += [batch.first_line + position for position in chunk.damaged_positions]
        records = [
            (record, index in group.defects) for group in chunk.groups for index, record in enumerate(group.records)
        ]
        oversized_count = 0
        for position in chunk.limit_violations:  # Past the default limits, which the inferred contract can raise.
            try:
                parsed_line = parse_line(lines[position], _MAX_LIMITS)
                records.append((parsed_line.value, bool(parsed_line.defects)))
            except DamagedLineError:
                damaged_line_numbers.append(batch.first_line + position)
            except LimitExceededError as limit:
                self._unacceptable_counts[f"the most that a contract can allow is {limit}"] += 1
                oversized_count += 1
        for record, has_defects in records:
            if has_defects:
                self._unacceptable_counts[_DEFECT_REASON] += 1
            else:
                yield record
        return len(records) + oversized_count

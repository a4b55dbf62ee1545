"""Read rejected records again, from their source files or the quarantine, for `contract suggest`.

The quarantine is optional storage for lines that failed validation. A read is one attempt to read a source, such as a
file. A source generation is a sequence of reads between which the source was only appended to.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from readiness.common.text import format_count
from readiness.formats.decoder import get_json_line
from readiness.formats.jsonl.line_parser import DamagedLineError, LimitExceededError, parse_line
from readiness.ingest.stored_sources import find_source_files
from readiness.query.quarantine import read_quarantined_lines
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.query.source_lines import read_ingested_lines


class RejectedRecords:
    """An iterable of JSON values. After the iteration, `list_notes` reports how many lines were skipped, and why."""

    def __init__(
        self, snapshot: Snapshot, resolved: ResolvedRecords, skipped_lines: dict[int, list[int]] | None = None
    ) -> None:
        """`skipped_lines` has, by read id, the numbers of the rejected lines to leave out."""
        self._snapshot = snapshot
        self._reads = {read.id: read for read in snapshot.resolution_input.reads}
        self._remaining_lines: dict[int, set[int]] = defaultdict(set)  # By source generation id.
        for read_id, line_numbers in resolved.get_rejected_lines().items():
            remaining_numbers = set(line_numbers).difference((skipped_lines or {}).get(read_id, ()))
            self._remaining_lines[self._reads[read_id].source_generation_id].update(remaining_numbers)
        self._unread_count = sum(map(len, self._remaining_lines.values()))
        self._unacceptable_count = 0

    def __iter__(self) -> Iterator[Any]:
        for line in chain(self._read_from_files(), self._read_from_quarantine()):
            self._unread_count -= 1
            with suppress(DamagedLineError, LimitExceededError):
                parsed_line = parse_line(line, self._snapshot.contract.spec.limits)
                if not parsed_line.defects:
                    yield parsed_line.value
                    continue
            self._unacceptable_count += 1

    def list_notes(self) -> list[str]:
        counts_by_reason = {
            "can no longer be read from a source file or the quarantine": self._unread_count,
            "cannot be accepted by any schema: past a limit, NaN, or a key given twice": self._unacceptable_count,
        }
        return [
            f"{format_count(count, 'rejected line')} {reason}." for reason, count in counts_by_reason.items() if count
        ]

    def _read_from_files(self) -> Iterator[bytes]:
        contract = self._snapshot.contract
        for file, read in find_source_files(self._snapshot, set(self._remaining_lines)):
            line_numbers = self._remaining_lines.pop(read.source_generation_id)
            for batch in read_ingested_lines(file, read, contract):
                numbered_lines = enumerate(batch.lines, batch.first_line)
                yield from (line for line_number, line in numbered_lines if line_number in line_numbers)

    def _read_from_quarantine(self) -> Iterator[bytes]:
        snapshot = self._snapshot
        generation_ids = {read.token: read.source_generation_id for read in self._reads.values()}
        for file in snapshot.catalog.list_files("quarantine", days=snapshot.days) if self._remaining_lines else ():
            for line in read_quarantined_lines(snapshot.repository, file, snapshot.resolution_input.index_files):
                line_numbers = self._remaining_lines.get(generation_ids[line.read_token], set())
                if line.line_number in line_numbers:
                    line_numbers.remove(line.line_number)
                    yield get_json_line(line.text)

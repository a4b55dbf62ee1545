"""Validate quarantined lines again under a new contract or new `csv` settings, if their source cannot be read again.

The quarantine stores lines that failed validation, and a contract is the schema and rules that they failed. A read is
one attempt to read a source, identified by its `token`. A source generation is a sequence of reads between which the
source was only appended to.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any

from readiness.config.format_settings import DELIMITED_FORMAT_NAMES, FormatSettings
from readiness.contract import Contract
from readiness.formats.base import SplitOptions
from readiness.formats.registry import get_format_of_read
from readiness.model.read import CHANGES_WITHOUT_RECORDS, Read
from readiness.model.replacement import list_replacements
from readiness.model.withdrawal import NEVER
from readiness.query.quarantine import read_quarantined_lines
from readiness.sources.base import BatchGenerator
from readiness.sources.extension import get_manifest_extension
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository


class QuarantineReplay:
    """The quarantined lines of `day`, or of all days, that were rejected under another contract or settings."""

    def __init__(
        self,
        repository: DatasetRepository,
        catalog: CatalogReader,
        contract: Contract,
        day: date | None,
        directory: Path,
    ) -> None:
        self._repository, self._contract = repository, contract
        files = catalog.list_files("quarantine", days=[day] if day else None)
        has_csv_settings = bool(repository.settings.csv.model_dump(exclude_defaults=True))
        self._files = [file for file in files if has_csv_settings or file.contract_sha256 != contract.sha256]
        days = {file.day for file in self._files if file.day}
        reads = catalog.list_reads_of_days(days) if days else []
        replacements = list_replacements(reads, catalog.list_decisions())
        replaced_ids = {replacement.read_id for replacement in replacements if replacement.reverted_at == NEVER}
        self._earlier_reads = [read for read in reads if read.id not in replaced_ids]
        index_files = catalog.list_files("index", days=days) if self._select_original_reads(()) else []
        self._index_files = repository.fetch_files(index_files, directory)

    def append_to(self, file_batches: BatchGenerator, day: date) -> BatchGenerator:
        """Yield `file_batches`, and then the quarantined lines of the sources that were not among them."""
        output = yield from file_batches
        original_reads = self._select_original_reads(output.reads)
        replay_reads: dict[int, Read] = {}  # By source generation id.
        for file in self._files if original_reads else ():
            all_lines = read_quarantined_lines(self._repository, file, self._index_files)
            lines = [line for line in all_lines if line.read_token in original_reads]
            # A batch has consecutive lines of one read, and `line_number - index` is constant within such a run.
            for _, run in groupby(enumerate(lines), lambda item: (item[1].read_token, item[1].line_number - item[0])):
                run_lines = [line for _, line in run]
                original = original_reads[run_lines[0].read_token]
                replay_read = replay_reads.setdefault(
                    original.source_generation_id, _make_replay_read(original, day, self._get_format_settings(original))
                )
                options = SplitOptions(
                    replay_read.token,
                    run_lines[0].line_number,
                    self._contract.spec.limits,
                    delivery_context=get_manifest_extension().get_delivery_context(
                        original.manifest, self._contract.spec
                    ),
                    settings=FormatSettings.from_stored(replay_read.format_settings),
                )
                yield from get_format_of_read(original).batch_records([line.text for line in run_lines], options)
        # The replays get the lower read ids, so that a `replace` in this same commit applies to them.
        return replace(output, reads=[*replay_reads.values(), *output.reads])

    def _select_original_reads(self, new_reads: Sequence[Read]) -> dict[int, Read]:
        """Return, by token, the reads whose rejected lines need a replay."""
        reads = [read for read in self._earlier_reads if read.is_usable and read.change not in CHANGES_WITHOUT_RECORDS]
        # Only a generation's last full validation, and the appends after it, determine the rejected lines.
        last_full_reads = {read.source_generation_id: read for read in reads if read.change != "grown"}
        up_to_date_ids = {read.source_generation_id for read in new_reads if read.is_usable} | {
            generation_id
            for generation_id, read in last_full_reads.items()
            if read.contract_sha256 == self._contract.sha256 and read.format_settings == self._get_format_settings(read)
        }
        return {
            read.token: read
            for read in reads
            if read.source_generation_id not in up_to_date_ids
            and read.id >= last_full_reads.get(read.source_generation_id, read).id
        }

    def _get_format_settings(self, read: Read) -> dict[str, Any] | None:
        """Return the format settings of `read` with, for CSV, the dataset's current `csv` settings."""
        settings = FormatSettings.from_stored(read.format_settings)
        if settings.format not in DELIMITED_FORMAT_NAMES:
            return read.format_settings
        return settings.model_copy(update={"csv": self._repository.settings.csv}).to_stored()


def _make_replay_read(original: Read, day: date, format_settings: dict[str, Any] | None) -> Read:
    """Return a read without an ingestion time: a replay must not count as the first ingestion of a record."""
    return Read(
        original.source_name,
        day=day,
        change="replayed",
        format_settings=format_settings,
        is_supplied=True,
        source_id=original.source_id,
        source_generation_id=original.source_generation_id,
        idempotency_key=original.idempotency_key,
    )

"""Write copies of index files with the keys of another identity. Nothing is committed here.

An index row describes one validated line, identified by `line` and by the `token` of its read (one attempt to read a
source). Its `part` and `ordinal` locate the content in a rows file (valid records) or a quarantine file (rejected
lines). Its *keys* are the columns that depend on the contract's `id` and `duplicates`, which are its *identity*. A
source generation is a sequence of reads between which the source only grew.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.contract import Contract
from readiness.contract.identity import get_identity
from readiness.formats.decoder import get_json_line
from readiness.ingest.record_keys import KEY_COLUMNS, compute_keys, make_content_batches, make_line_batches
from readiness.model.batch import RawBatch
from readiness.model.index import INDEX_SCHEMA, get_lookup_keys
from readiness.model.ledger_rows import DataFile
from readiness.query.source_lines import match_source_files, read_ingested_lines
from readiness.storage.catalog import CatalogReader
from readiness.storage.duckdb_session import DuckDBSession, open_session
from readiness.storage.index_files import write_index_file
from readiness.storage.repository import DatasetRepository
from readiness.storage.tombstones import create_reads_table

_KEYS = ", ".join(f"keys.{name}" for name in KEY_COLUMNS)
_SOURCE_LINE = "source_generation_id, coalesce(idempotency_key, '') as idempotency_key, line"
# The rows whose content may be in no stored file. An erased row keeps its keyed hashes.
_IS_UNSTORED = "deleted = 'expired' or (deleted is null and not valid)"
_PENDING_ROWS = "(from old_rows anti join new_keys using (token, line) where deleted is distinct from 'erased')"


@dataclass
class IndexRekeyer:
    """Converts index rows from the identity of `old_contract` to that of `new_contract`.

    Attributes:
        staged_files: The local files of content files that are not in the object store yet.
        counts: The copies so far that were `rekeyed`, and `not_rekeyed` since their text or a key field is missing.
    """

    repository: DatasetRepository
    catalog: CatalogReader
    old_contract: Contract
    new_contract: Contract
    directory: Path
    staged_files: Mapping[DataFile, Path] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=lambda: Counter(rekeyed=0, not_rekeyed=0))

    def rekey_dataset(self) -> dict[DataFile, Path]:
        """Return a local copy with the new keys for each index file of the catalog."""
        catalog, identity = self.catalog, get_identity(self.new_contract)
        index_files = catalog.list_files("index")
        local_files = dict(zip(index_files, self.repository.fetch_files(index_files, self.directory), strict=True))
        source_key_files = self.compute_source_keys(list(local_files.values()))
        # After a rollback, the files of that earlier epoch have the keys of the lines whose text is gone.
        epochs = [epoch for epoch, other in enumerate(catalog.epoch_contracts) if get_identity(other) == identity]
        output_files: dict[DataFile, Path] = {}
        for day in sorted({file.day for file in index_files if file.day}):
            day_files = catalog.list_files("index", days=[day])
            all_files = catalog.list_files("index", days=[day], all_epochs=True)
            earlier_files = [file for file in all_files if (file.identity_epoch or 0) in epochs[-1:]]
            day_output = self.rekey_day(
                day,
                [local_files[file] for file in day_files],
                catalog.list_files("rows", "quarantine", days=[day]),
                source_key_files,
                self.repository.fetch_files(earlier_files, self.directory),
            )
            output_files.update(zip(day_files, day_output, strict=True))
        return output_files

    def compute_source_keys(self, index_files: Sequence[Path]) -> list[Path]:
        """Key the rejected and expired lines that their source files still have, with the generation id as `token`."""
        with open_session() as session:
            session.create_parquet_view("old_rows", index_files)
            create_reads_table(session, self.catalog.list_reads_with_records())
            session.execute(
                f"""create temp table unstored_lines as
                    select distinct source_generation_id, line, day from old_rows join reads using (token)
                    where idempotency_key is null and ({_IS_UNSTORED}) order by all"""
            )
            return self._compute_keys(self._read_source_batches(session))

    def rekey_day(
        self,
        day: date,
        index_files: Sequence[Path],
        content_files: Iterable[DataFile],
        source_key_files: Sequence[Path],
        earlier_index_files: Sequence[Path] = (),
    ) -> list[Path]:
        """Return a copy of each of `index_files`. `earlier_index_files` are the day's with the new identity, if any."""
        stored_key_files = self._compute_keys(self._read_content_batches(content_files))
        with open_session(thread_count=1) as session:  # The process still has the memory that validation took.
            session.create_parquet_view("old_rows", index_files)
            session.create_parquet_view("stored_keys", stored_key_files)
            session.create_parquet_view("source_keys", source_key_files)
            session.create_parquet_view("earlier_keys", earlier_index_files)
            create_reads_table(session, self.catalog.list_reads_with_records([day]))
            _collect_new_keys(session)
            self._count_copies(session)
            return [self._write_index(session, index_file) for index_file in index_files]

    def _compute_keys(self, batches: Iterable[RawBatch]) -> list[Path]:
        return compute_keys(batches, self.new_contract, self.repository.ledger.tuning, self.directory)

    def _read_content_batches(self, files: Iterable[DataFile]) -> Iterator[RawBatch]:
        for file in files:
            staged_file = self.staged_files.get(file)
            content = pq.read_table(staged_file, partitioning=None) if staged_file else self.repository.read_table(file)
            contract, _ = self.catalog.contracts[file.contract_sha256]
            yield from make_content_batches(file.part or 0, content, contract, is_valid=file.kind == "rows")

    def _read_source_batches(self, session: DuckDBSession) -> Iterator[RawBatch]:
        generations = session.fetch_rows("select distinct source_generation_id, day from unstored_lines")
        generation_ids = {generation_id for generation_id, _ in generations}
        reads = self.catalog.list_reads_of_days({day for _, day in generations})
        reads = [read for read in reads if read.source_generation_id in generation_ids]
        for file, read in match_source_files(self.repository, self.new_contract, reads):
            read_contract, _ = self.catalog.contracts[read.contract_sha256]
            for first_line, lines in read_ingested_lines(file, read, read_contract):
                line_numbers = session.fetch_rows(
                    "select line from unstored_lines where source_generation_id = ? and line >= ? and line < ?",
                    [read.source_generation_id, first_line, first_line + len(lines)],
                )
                selected_lines = {number: get_json_line(lines[number - first_line]) for (number,) in line_numbers}
                yield from make_line_batches(read.source_generation_id, selected_lines)

    def _get_keyed_condition(self) -> str:
        """Return SQL that is true if a row has new `keys`. A rejected line needs no id, as when it is ingested."""
        lacks_id = "old_rows.valid and keys.id_hash is null" if self.new_contract.id_paths else "false"
        return f"(keys.digest is not null and not ({lacks_id}))"

    def _count_copies(self, session: DuckDBSession) -> None:
        ((copy_count, keyed_count),) = session.fetch_rows(
            f"""select count(*), count(*) filter (is_keyed) from (
                    select {_SOURCE_LINE}, bool_or({self._get_keyed_condition()}) as is_keyed
                    from old_rows join reads using (token) left join new_keys as keys using (token, line)
                    where deleted is distinct from 'erased' group by all
                )"""
        )
        self.counts.update(rekeyed=keyed_count, not_rekeyed=copy_count - keyed_count)

    def _write_index(self, session: DuckDBSession, index_file: Path) -> Path:
        session.create_parquet_view("old_rows", [index_file])
        columns = ", ".join(f"{sql} as {name}" for name, sql in self._get_column_expressions().items())
        query = f"select old_rows.* replace ({columns}) from old_rows left join new_keys as keys using (token, line)"
        batches = (batch.cast(INDEX_SCHEMA) for batch in session.fetch_batches(query))
        return write_index_file(map(_set_lookup_keys, batches), self.directory)

    def _get_column_expressions(self) -> dict[str, str]:
        """Return the SQL for each key column, over `old_rows` and its `keys`, which are null if its text is gone."""
        if self.old_contract.id_paths == self.new_contract.id_paths:
            old_id_hash, old_id = "old_rows.id_hash", "old_rows.id"
        else:  # Hashed again, so that such copies still match each other, and no new id that has the same text.
            old_id_hash, old_id = "unhex(md5(old_rows.id_hash))" if self.new_contract.id_paths else "null", "null"
        is_keyed, keep_rule = self._get_keyed_condition(), self.new_contract.keep_rule
        id_hash = f"if(deleted = 'erased', old_rows.id_hash, if({is_keyed}, keys.id_hash, {old_id_hash}))"
        old_identity, new_identity = get_identity(self.old_contract), get_identity(self.new_contract)
        old_version = "old_rows.version" if old_identity.version_source == new_identity.version_source else "null"
        exact_digest = "coalesce(keys.exact_digest, old_rows.exact_digest)"
        return {
            "id_hash": id_hash,
            "keep_rule": f"if({id_hash} is null, null, '{keep_rule}')" if keep_rule else "null::text",
            "version": f"if(keys.digest is null, {old_version}, keys.version)",
            "id": f"if(deleted is null, if({is_keyed}, keys.id, {old_id}), null)",
            "digest": "coalesce(keys.digest, old_rows.digest)",
            # Storage format 1 has none, and may have stored the rounded decimals.
            "exact_digest": f"if(old_rows.exact_digest is null, null, {exact_digest})",
        }


def _collect_new_keys(session: DuckDBSession) -> None:
    """Create the table `new_keys`, with the keys of each of `old_rows` from the first table that has them."""
    session.execute(
        f"""create temp table new_keys as
            select old_rows.token, old_rows.line, {_KEYS}
            from old_rows join stored_keys as keys on keys.token = old_rows.part and keys.line = old_rows.ordinal
            where old_rows.deleted is null"""
    )
    if not session.fetch_value(f"select exists (from old_rows where {_IS_UNSTORED})"):
        return
    pending_lines = f"(select token, {_SOURCE_LINE} from {_PENDING_ROWS} join reads using (token)) as pending"
    keyed_lines = f"(select {_SOURCE_LINE}, {_KEYS} from new_keys as keys join reads using (token)) as keys"
    for join in (
        "source_keys as keys on keys.token = source_generation_id and keys.line = pending.line",
        f"{keyed_lines} using (source_generation_id, idempotency_key, line)",  # Another validation of the line.
        "earlier_keys as keys using (token, line)",
    ):
        session.execute(
            f"""insert into new_keys
                select distinct on (pending.token, pending.line) pending.token, pending.line, {_KEYS}
                from {pending_lines} join {join}"""
        )


def _set_lookup_keys(index_rows: pa.RecordBatch) -> pa.RecordBatch:
    keys = pc.coalesce(get_lookup_keys(index_rows["id_hash"]), get_lookup_keys(index_rows["digest"]))
    return index_rows.set_column(INDEX_SCHEMA.get_field_index("key"), INDEX_SCHEMA.field("key"), keys)

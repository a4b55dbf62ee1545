"""Recognize erased records whose hashes have changed since they were barred.

The values of a CSV or Parquet row, and so its hashes, depend on its *typing*: the contract's schema and the `csv`
settings. Incoming rows are therefore also read with the typings of the erased records. A line that is validated again
is recognized by its position too, whatever its format. A read is one attempt to read a source.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from readiness.config.format_settings import FormatSettings
from readiness.contract import Contract
from readiness.formats.registry import get_format_of_read
from readiness.ingest.record_keys import make_line_batches
from readiness.model.batch import RawBatch
from readiness.model.index import encode_canonical
from readiness.model.read import REVALIDATION_CHANGES, Read
from readiness.query.source_lines import read_ingested_lines
from readiness.sources.source_file import SourceFile
from readiness.storage import erasures
from readiness.storage.duckdb_session import DuckDBSession, load_query
from readiness.storage.tombstones import create_reads_table
from readiness.storage.transaction import Transaction


class TypedSource(NamedTuple):
    """The lines of `file` from `first_line` on, with the schema of `contract` and the format settings of `read`."""

    file: SourceFile
    read: Read
    contract: Contract
    first_line: int

    def read_batches(self) -> Iterator[RawBatch]:
        for first_line, lines in read_ingested_lines(self.file, self.read, self.contract, self.first_line):
            yield from make_line_batches(self.read.token, dict(enumerate(lines, first_line)))

    def encode_typing(self) -> bytes:
        schemas = [schema.content for schema in self.contract.schemas]
        return encode_canonical([schemas, list(self.contract.text_time_zones.items()), self.read.format_settings])

    def hash_values(self) -> bytes:
        """Hash the JSON text, which takes far less time than computing each record's hashes."""
        content_hash = sha256()
        for batch in self.read_batches():
            content_hash.update(batch.data)
        return content_hash.digest()


def list_retyped_sources(
    transaction: Transaction, session: DuckDBSession, source_files: Mapping[int, SourceFile]
) -> list[TypedSource]:
    """Return the session's `arriving_rows` in each typing of erased records that gives them other values.

    `source_files` has the content of the transaction's reads, by `Read.token`.
    """
    reads = [read for read in transaction.reads if read.token in source_files and _has_typing(read)]
    if not reads:
        return []
    typings = erasures.list_erased_typings(transaction.catalog)
    first_lines = dict(session.fetch_rows("select token, min(line) from arriving_rows group by token"))
    retyped_sources = []
    for read in (read for read in reads if read.token in first_lines):
        source = TypedSource(source_files[read.token], read, transaction.contract, first_lines[read.token])
        retyped_sources += _select_other_values(source, (_apply_typing(source, *typing) for typing in typings))
    return retyped_sources


def create_erased_lines(transaction: Transaction, session: DuckDBSession, directory: Path) -> bool:
    """Create the table `erased_lines` from the session's `arriving_rows`, or return False if none is revalidated."""
    catalog = transaction.catalog
    if not (source_ids := {read.source_id for read in transaction.reads if read.change in REVALIDATION_CHANGES}):
        return False
    days = catalog.get_days_with_records(source_ids)
    index_files = transaction.repository.fetch_files(catalog.list_files("index", days=days), directory)
    session.create_parquet_view("stored_rows", index_files)
    create_reads_table(session, [*catalog.list_reads_with_records(days), *transaction.reads])
    session.execute(f"create temp table erased_lines as {load_query('deletion/select_erased_lines')}")
    return True


def _has_typing(read: Read) -> bool:
    return get_format_of_read(read).name not in ("jsonl", "json")


def _apply_typing(source: TypedSource, contract: Contract, settings: FormatSettings) -> TypedSource:
    read_settings = get_format_of_read(source.read).resolve_settings(settings, b"")
    return source._replace(contract=contract, read=replace(source.read, format_settings=read_settings.to_stored()))


def _select_other_values(source: TypedSource, candidates: Iterable[TypedSource]) -> list[TypedSource]:
    """Return one of `candidates` for each distinct result, other than that of `source`."""
    by_typing = {candidate.encode_typing(): candidate for candidate in candidates}
    by_typing.pop(source.encode_typing(), None)
    if not by_typing:
        return []
    by_values = {candidate.hash_values(): candidate for candidate in by_typing.values()}
    by_values.pop(source.hash_values(), None)
    return list(by_values.values())

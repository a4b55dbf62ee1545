"""Count the records that a file lost in a rewrite, and record the user's decisions about rewrites.

A read is one attempt to read a source, such as a file. A file's generation is a sequence of reads between which it was
only appended to; a rewrite starts the next. If a rewrite drops copies (occurrences of records), the day's checks fail
until there is a decision. A decision is a stored user choice about a read: `replace` discards the dropped copies, `add`
keeps them, and `withdraw` revokes the read.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from readiness.model.ledger_rows import Decision, DecisionKind
from readiness.model.read import Read
from readiness.model.replacement import list_active_replace_decisions
from readiness.model.withdrawal import get_generation_commits, list_withdrawals
from readiness.query.day_state import get_decided_generation_ids
from readiness.storage.duckdb_session import DuckDBSession, load_query, open_session
from readiness.storage.transaction import Transaction
from readiness.validation.staged_output import StagedOutput


def mark_format_rewrites(
    transaction: Transaction, staged: StagedOutput, resumed_reads: Mapping[int, Read]
) -> dict[int, Read]:
    """Start a new generation for each file in which other format settings leave a line without its record.

    A revalidation only replaces the result of a line, so that record would stay. Return the other `resumed_reads`.
    """
    remaining_reads = dict(resumed_reads)
    for index, read in enumerate(transaction.reads):
        resumed_read = resumed_reads.get(read.token)
        has_new_settings = resumed_read and resumed_read.format_settings != read.format_settings
        if has_new_settings and read.is_usable and _has_lost_lines(transaction, staged, read):
            transaction.reads[index] = replace(read, change="rewritten", source_generation_id=read.token)
            del remaining_reads[read.token]
    return remaining_reads


def _has_lost_lines(transaction: Transaction, staged: StagedOutput, read: Read) -> bool:
    earlier_tokens = [
        other.token
        for other in transaction.catalog.list_reads_of_source(read.source_id)
        if other.is_usable and other.source_generation_id == read.source_generation_id
    ]
    with open_source_index(transaction, staged, [read.source_id]) as session:
        sql = """select exists (select line from source_index_rows where token in (select unnest(?::bigint[]))
                                except select line from source_index_rows where token = ?)"""
        return bool(session.fetch_value(sql, [earlier_tokens, read.token]))


def decide_rewrites(
    transaction: Transaction,
    staged: StagedOutput,
    resumed_reads: Mapping[int, Read],
    requested_kind: DecisionKind | None,
) -> None:
    """Set each rewritten file's `dropped_copy_count`, and apply `requested_kind` or the `on_rewrite` setting.

    `resumed_reads` maps the `token` (unique identifier) of a new read to the earlier read whose checkpoint it resumed.
    """
    decisions = transaction.catalog.list_decisions()
    decided_ids = get_decided_generation_ids(decisions)
    kind, rewritten_reads = requested_kind or transaction.repository.settings.on_rewrite, []
    for index, read in enumerate(transaction.reads):
        is_file_read = read.is_usable and not read.idempotency_key and read.change != "replayed"
        is_first_generation = read.source_generation_id == read.source_id  # The file was never rewritten.
        if not is_file_read or is_first_generation:
            continue
        if read.source_generation_id not in decided_ids:
            resumed_read = resumed_reads.get(read.token)
            # Reuse the previous count if the file is unchanged, or if it was 0: appended lines can only lower it.
            if (
                resumed_read
                and resumed_read.is_usable
                and (read.change == "unchanged" or not resumed_read.dropped_copy_count)
            ):
                dropped_copy_count = resumed_read.dropped_copy_count
            else:
                dropped_copy_count = _count_dropped_copies(transaction, staged, read, decisions)
            read = transaction.reads[index] = replace(read, dropped_copy_count=dropped_copy_count)
        rewritten_reads.append(read)
    selected_reads = [read for read in rewritten_reads if read.dropped_copy_count]
    if requested_kind == "replace":
        selected_reads += _select_added_reads(transaction, staged, rewritten_reads, decisions)
    if kind:
        for read in selected_reads:
            transaction.add_decision(kind, read)


def _select_added_reads(
    transaction: Transaction, staged: StagedOutput, reads: list[Read], decisions: list[Decision]
) -> list[Read]:
    """Return the `reads` whose earlier `add` an explicit `replace` overrides: none, if it may mean another file."""
    replacements = list_active_replace_decisions(decisions)
    replaced_ids = {decision.source_generation_id for decision in replacements}
    if any(read.dropped_copy_count or read.source_generation_id in replaced_ids for read in reads):
        return []
    other_decisions = [decision for decision in decisions if decision.kind not in ("add", "replace")] + replacements
    return [read for read in reads if _count_dropped_copies(transaction, staged, read, other_decisions)]


def _count_dropped_copies(transaction: Transaction, staged: StagedOutput, read: Read, decisions: list[Decision]) -> int:
    """Count the copies that the file has had since its last `replace` or `add` among `decisions`, and now lacks."""
    repository, catalog = transaction.repository, transaction.catalog
    history = [*catalog.list_reads_of_source(read.source_id), read]
    source_decisions = [decision for decision in decisions if decision.source_id == read.source_id]
    withdrawals = list_withdrawals(source_decisions, repository.ledger.last_format_1_commit)
    last_covered_commits = {row.read_id: row.last_covered_commit for row in withdrawals if row.is_active()}
    generation_commits = get_generation_commits(history)
    last_decided_id = max(
        (decision.read_id for decision in source_decisions if decision.kind in ("replace", "add")), default=0
    )
    undecided_generation_ids = {other.source_generation_id for other in history if other.id >= last_decided_id}
    source_reads = [
        {
            "token": other.token,
            "read": other.id,
            "source_generation_id": other.source_generation_id,
            "generation_commit": generation_commits[other.source_generation_id],
            "last_covered_commit": last_covered_commits.get(other.id, 0),
            "is_undecided": other.source_generation_id in undecided_generation_ids,
        }
        for other in history
    ]
    with open_source_index(transaction, staged, [read.source_id]) as session:
        session.create_table("source_reads", pa.Table.from_pylist(source_reads))
        parameters = {"generation_id": read.source_generation_id}
        return int(session.fetch_value(load_query("ingest/count_dropped_copies"), parameters))


@contextmanager
def open_source_index(
    transaction: Transaction, staged: StagedOutput, source_ids: Iterable[int]
) -> Iterator[DuckDBSession]:
    """Yield a session whose view `source_index_rows` has at least the stored and staged index rows of these sources."""
    catalog = transaction.catalog
    stored_files = catalog.list_files("index", days=catalog.get_days_with_records(source_ids))
    index_files = transaction.repository.fetch_files(stored_files, staged.directory) + staged.index_files
    with open_session() as session:
        session.create_parquet_view("source_index_rows", index_files)
        yield session

"""`erase`: delete every copy of the records that match a SQL condition, and bar them from being stored again.

A copy is one occurrence of a record. An index row describes one validated line, identified by `line` and by the `token`
of its read (one attempt to read a source). Its `id_hash` and `digest` hash the record's id and content, and its `key`
is a prefix of one of them. An erased row stays as a tombstone in which all three derive from HMACs.
"""

from collections.abc import Iterable, Sequence

from readiness.common.errors import UsageError
from readiness.contract import Contract
from readiness.maintenance.deletion import DeletionContext, DeletionResult, has_commits, open_deletion, replace_files
from readiness.maintenance.erasure_condition import ErasureCondition, UnknownFieldError
from readiness.maintenance.erasure_selection import ConditionSelector
from readiness.model.ledger_rows import CommitMetadata
from readiness.storage import erasures, key_index
from readiness.storage.duckdb_session import load_query
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction


def erase_records(
    repository: DatasetRepository, contract: Contract, where: str, metadata: CommitMetadata, *, dry_run: bool
) -> DeletionResult:
    condition = ErasureCondition.parse(where, contract)
    if not has_commits(repository):
        return DeletionResult(0)
    with open_deletion(repository, "erase", metadata, dry_run=dry_run) as context:
        session = context.session
        context.load_index()
        selector = ConditionSelector(context, contract, condition)
        selector.select_rows()
        _select_earlier_ids(context, condition.listed_ids)
        select_all_copies(context, "deleted is distinct from 'erased'")
        record_count = session.fetch_value(
            """select count(distinct coalesce(id_hash, digest))
               from tombstones semi join selected_rows using (token, line)"""
        )
        untested_count = session.fetch_value(load_query("deletion/count_untested_lines"))
        # A damaged line has no index row, and may be a matching record once its producer has repaired it.
        untested_count += sum(file.latest_read.damaged_line_count for file in context.catalog.list_known_files(None))
        if context.transaction:
            context.transaction.audit_counts |= {"deleted": record_count, "untested": untested_count}
            if record_count:
                erase_tombstoned_rows(context.transaction, context)
                erasures.add_bars(context.transaction, selector.decoded_digests)
    return DeletionResult(record_count, context.commit, untested_count)


def list_datasets_with_fields(repositories: Iterable[DatasetRepository], where: str) -> list[str]:
    """Return the names of the ingested datasets whose contract has every field that `where` reads.

    Raises:
        UsageError: If no ingested dataset has the fields, or `where` is invalid for one that has them.
    """
    names, errors = [], []
    for repository in repositories:
        with repository.read_catalog() as catalog:
            contract = catalog.contract
        if not contract:
            continue
        try:
            ErasureCondition.parse(where, contract)
            names.append(repository.name)
        except UnknownFieldError as error:
            errors.append(f"{repository.name}: {error}")
        except UsageError as error:
            raise UsageError(f"{repository.name}: {error}", parameters=["where"]) from None
    if errors and not names:
        raise UsageError("\n".join(["`where` applies to no dataset.", *errors]), parameters=["where"])
    return names


def select_all_copies(context: DeletionContext, has_plain_hashes_sql: str) -> None:
    """Create the session's table `tombstones`, from its `selected_rows` and every other copy of their records.

    `has_plain_hashes_sql` is a condition on an index row, which is false if the row's hashes are already keyed.
    """
    session = context.session
    session.execute(
        f"""create temp view erasable_rows as
            select token, line, key, id_hash, digest, exact_digest, 'erased' as reason, null::text as findings, day,
                   source_generation_id, coalesce(idempotency_key, '') as idempotency_key
            from all_index_rows join reads using (token) where {has_plain_hashes_sql}"""
    )
    session.execute("create temp table tombstones as from erasable_rows semi join selected_rows using (token, line)")
    added_count = session.fetch_value("select count(*) from tombstones")
    while added_count:
        added_count = session.fetch_value(f"insert into tombstones {load_query('deletion/select_other_copies')}")


def _select_earlier_ids(context: DeletionContext, listed_ids: Sequence[str | None] | None) -> None:
    """Add to `selected_rows` the rows that have no id now, and one of `listed_ids` from before a change of `id`."""
    if not listed_ids or not (files := context.list_earlier_index_files()):
        return
    context.session.create_parquet_view("earlier_index_rows", context.repository.fetch_files(files, context.directory))
    context.session.execute(
        """insert into selected_rows
           select token, line from earlier_index_rows
           semi join (from all_index_rows where id is null) using (token, line)
           where id in (select unnest(?))""",
        [list(listed_ids)],
    )


def erase_tombstoned_rows(transaction: Transaction, context: DeletionContext) -> None:
    """Rewrite the data files and key files that have the session's `tombstones`, and bar their hashes."""
    session = context.session
    replace_files(transaction, context)
    session.execute(
        """create temp table replaced_keys as
           select distinct key, new_key from tombstones join keyed_hashes on plain_hash = coalesce(id_hash, digest)"""
    )
    key_index.replace_keys(transaction, session, "replaced_keys", context.directory)
    batches = session.fetch_batches("select plain_hash from keyed_hashes")
    erasures.add_bars(transaction, (value for batch in batches for value in batch["plain_hash"].to_pylist()))

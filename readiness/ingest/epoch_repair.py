"""During a repair, restore the index rows that one identity epoch lacks from those of another.

An index file has one row for each line that a read (one attempt to read a source, identified by `token`) validated. An
*identity epoch* is the commits between two changes of the contract's `id` or `duplicates`. Each has its own index
files, for every read that was committed before its end.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path

from readiness.ingest.index_rekeying import IndexRekeyer
from readiness.model.ledger_rows import DataFile
from readiness.storage.duckdb_session import open_session
from readiness.storage.index_files import write_index_file
from readiness.storage.transaction import Transaction


def restore_identity_epochs(transaction: Transaction, day: date, directory: Path) -> None:
    """Add the missing index files of `day` to `transaction`, which has removed the damaged ones.

    Raises:
        DamagedFileError: If a rows or quarantine file of the day is damaged.
    """
    repository, catalog = transaction.repository, transaction.catalog
    stored_files = catalog.list_files("index", "rows", "quarantine", days=[day], all_epochs=True)
    files = [file for file in stored_files if file not in transaction.removed_files] + list(transaction.added_files)
    content_files = [file for file in files if file.kind != "index"]
    paths_by_epoch: dict[int, list[Path]] = defaultdict(list)
    for file in files:
        if file.kind == "index":
            paths_by_epoch[file.identity_epoch or 0].append(_fetch_file(transaction, file, directory))
    tokens_by_epoch = {epoch: _list_tokens(paths) for epoch, paths in paths_by_epoch.items()}
    reads = catalog.list_reads_with_records([day])
    for epoch, contract in enumerate(catalog.epoch_contracts):
        missing_reads = {read.token: read for read in reads if catalog.get_identity_epoch(read.commit) <= epoch}
        missing_tokens = missing_reads.keys() - tokens_by_epoch.get(epoch, set())
        for other_epoch in sorted(tokens_by_epoch, key=lambda other_epoch: abs(other_epoch - epoch)):
            if not (tokens := missing_tokens & tokens_by_epoch[other_epoch]):
                continue
            missing_tokens -= tokens
            old_contract = catalog.epoch_contracts[other_epoch]
            rekeyer = IndexRekeyer(repository, catalog, old_contract, contract, directory, transaction.added_files)
            index_files = [_select_reads(paths_by_epoch[other_epoch], tokens, directory)]
            (local_file,) = rekeyer.rekey_day(day, index_files, content_files, rekeyer.compute_source_keys(index_files))
            first_read = min((missing_reads[token] for token in tokens), key=lambda read: read.id)
            transaction.add_file(
                local_file,
                "index",
                day,
                contract_sha256=first_read.contract_sha256,
                created_at=catalog.get_commit_times([first_read.commit])[first_read.commit],
                identity_epoch=epoch,
            )


def _fetch_file(transaction: Transaction, file: DataFile, directory: Path) -> Path:
    return transaction.added_files.get(file) or transaction.repository.fetch_files([file], directory)[0]


def _list_tokens(index_files: Sequence[Path]) -> set[int]:
    with open_session() as session:
        session.create_parquet_view("index_rows", index_files)
        return {token for (token,) in session.fetch_rows("select distinct token from index_rows")}


def _select_reads(index_files: Sequence[Path], tokens: Collection[int], directory: Path) -> Path:
    """Return one index file with the rows of `index_files` that have one of `tokens`."""
    with open_session() as session:
        session.create_parquet_view("index_rows", index_files)
        batches = session.fetch_batches("from index_rows where token in (select unnest(?))", [list(tokens)])
        return write_index_file(batches, directory)

"""Find the index rows that match the condition of `erase`, from stored content or else from the source files.

An index row describes one validated line, identified by `line` and by the `token` of its read (one attempt to read a
source). Its `part` and `ordinal` locate the content in a `rows` file (valid records) or a `quarantine` file (rejected
lines). An expired row has no content, id or event time, and a rejected one has content only while it is quarantined.
A source generation is a sequence of reads between which the source only grew. A digest is a hash of the content.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.errors import ContractError
from readiness.contract import Contract
from readiness.formats.base import SplitOptions
from readiness.formats.decoder import get_json_line
from readiness.formats.registry import get_format
from readiness.maintenance.deletion import DeletionContext
from readiness.maintenance.erasure_condition import INDEX_COLUMNS, ErasureCondition
from readiness.model.index import hash_ids
from readiness.query.quarantine import convert_lines_to_rows
from readiness.query.row_migration import get_migration_epochs, migrate_rows
from readiness.query.source_lines import LineBatch, match_source_files, read_ingested_lines
from readiness.validation.batch_validator import BatchValidator, ValidationOptions
from readiness.validation.ignored_fields import compute_digest
from readiness.validation.wide_integers import Unrepresentable, find_unrepresentable, widen_rows

_CONDITION_COLUMNS = "token, line, ordinal, id_hash, " + ", ".join(
    f"{sql} as {name}" for name, (_, sql) in INDEX_COLUMNS.items()
)
_SELECT_PART_INDEX = f"""
    select {_CONDITION_COLUMNS} from day_index_rows join reads using (token) where part = ? and """
_SELECT_UNSTORED_ROWS = f"""
    select {_CONDITION_COLUMNS}, digest, valid, deleted, contract_sha256, source_generation_id,
           coalesce(idempotency_key, '') as idempotency_key
    from all_index_rows join reads using (token)"""
_PENDING_ROWS = "unstored_rows anti join tested_rows using (token, line)"


class ConditionSelector:
    """`select_rows` creates the session's tables `selected_rows`, `unstored_rows` and `tested_rows`.

    The first has the `token` and `line` of each match. `sql/deletion/count_untested_lines.sql` describes the others.

    Attributes:
        decoded_digests: The digests that the matching lines without an id have once they are decoded. A line that is
            over one of the contract's `limits` has another in the index, until a later contract raises the limit.
    """

    def __init__(self, context: DeletionContext, contract: Contract, condition: ErasureCondition) -> None:
        self.decoded_digests: set[bytes] = set()
        self._context, self._session, self._contract, self._condition = context, context.session, contract, condition
        self._validators: dict[str, BatchValidator] = {}  # By contract hash.
        self._migration_epochs = get_migration_epochs(context.catalog.contracts)

    def select_rows(self) -> None:
        session, condition = self._session, self._condition
        if condition.reads_content:
            is_unstored = "deleted = 'expired' or (deleted is null and not valid)"
        else:
            is_unstored = (
                "deleted = 'expired'" if condition.reads_expiring_columns and not condition.listed_ids else "false"
            )
        session.execute(
            f"""create temp table selected_rows (token bigint, line bigint);
                create temp table tested_rows (token bigint, line bigint, is_conclusive boolean);
                create temp table unstored_rows as {_SELECT_UNSTORED_ROWS} where {is_unstored}
                order by source_generation_id, line"""
        )
        if condition.listed_ids:  # Their hashes also find the rows that have no `id`.
            session.create_table("listed_ids", pa.table({"id_hash": hash_ids(condition.listed_ids)}))
            session.execute(
                "insert into selected_rows select token, line from all_index_rows semi join listed_ids using (id_hash)"
            )
            return
        for day in sorted({file.day for file in self._context.catalog.list_files("index") if file.day}):
            self._select_stored_rows(day)
        self._select_source_lines()

    def _select_stored_rows(self, day: date) -> None:
        repository, catalog, session = self._context.repository, self._context.catalog, self._session
        index_files = repository.fetch_files(catalog.list_files("index", days=[day]), self._context.directory)
        session.create_parquet_view("day_index_rows", index_files)
        if not self._condition.reads_content:
            is_testable = "deleted is null" if self._condition.reads_expiring_columns else "true"
            for (part,) in session.fetch_rows("select distinct part from day_index_rows"):
                index_rows = session.fetch_table(_SELECT_PART_INDEX + is_testable, [part])
                self._insert_matches(index_rows, self._condition.evaluate_rows(index_rows, None, repository.name))
            return
        for file in catalog.list_files("rows", "quarantine", days=[day]):
            content = repository.read_table(file)
            index_rows = session.fetch_table(_SELECT_PART_INDEX + "deleted is null", [file.part])
            index_rows = index_rows.take(pc.index_in(content["_rd_ordinal"], index_rows["ordinal"].combine_chunks()))
            if file.kind == "rows":
                rows = migrate_rows(content, file.contract_sha256, self._contract.sha256, catalog.contracts)
                self._select_valid_rows(index_rows, rows)
            else:
                read_contract, _ = catalog.contracts[file.contract_sha256]
                lines = list(map(get_json_line, content["text"].to_pylist()))
                self._select_lines(index_rows, lines, read_contract, is_valid=False)

    def _select_valid_rows(self, index_rows: pa.Table, rows: pa.Table) -> None:
        """Test stored `rows`. One whose value no column can hold counts as untested, like a rejected line."""
        unrepresentable = find_unrepresentable(self._contract.schema_tree, rows, self._condition.expression.reads_path)
        _, is_conclusive = self._select_representable(index_rows, rows, unrepresentable)
        if is_conclusive.false_count:
            positions = index_rows.select(["token", "line"]).append_column("is_conclusive", is_conclusive)
            self._session.insert_rows("tested_rows", positions.filter(pc.invert(is_conclusive)))
            self._session.execute(
                f"""insert into unstored_rows {_SELECT_UNSTORED_ROWS}
                    semi join tested_rows using (token, line) anti join unstored_rows using (token, line)"""
            )

    def _select_source_lines(self) -> None:
        """Test the `unstored_rows` that are in no quarantine file, if their source file still has them."""
        repository, catalog = self._context.repository, self._context.catalog
        pending_rows = self._session.fetch_rows(f"select distinct source_generation_id, _rd_day from {_PENDING_ROWS}")
        generation_ids = {generation_id for generation_id, _ in pending_rows}
        reads = catalog.list_reads_of_days({date.fromisoformat(day) for _, day in pending_rows})
        reads = [read for read in reads if read.source_generation_id in generation_ids]
        for file, read in match_source_files(repository, self._contract, reads):
            for batch in read_ingested_lines(file, read, self._contract):
                self._select_source_batch(read.source_generation_id, batch)

    def _select_source_batch(self, generation_id: int, batch: LineBatch) -> None:
        pending_rows = self._session.fetch_table(
            f"from {_PENDING_ROWS} where source_generation_id = ? and line >= ? and line < ?",
            [generation_id, batch.first_line, batch.first_line + len(batch.lines)],
        )
        for group in pending_rows.group_by(["contract_sha256", "valid"]).aggregate([]).to_pylist():
            index_rows = pending_rows.filter(
                (pc.field("contract_sha256") == group["contract_sha256"]) & (pc.field("valid") == group["valid"])
            )
            lines = [batch.lines[line - batch.first_line] for line in index_rows["line"].to_pylist()]
            read_contract, _ = self._context.catalog.contracts[group["contract_sha256"]]
            if self._condition.reads_expiring_columns:
                index_rows = self._restore_expiring_columns(index_rows, lines, read_contract)
            self._select_lines(index_rows, lines, read_contract, is_valid=group["valid"])

    def _restore_expiring_columns(self, index_rows: pa.Table, lines: list[bytes], contract: Contract) -> pa.Table:
        """Return `index_rows` with the id and event time that validating their `lines` under `contract` gives."""
        if contract.sha256 not in self._validators:
            options = ValidationOptions(keep_rows=False, reject_over_limit=True)  # Only ids and times are needed.
            self._validators[contract.sha256] = BatchValidator(contract, options)
        batches = get_format().batch_records(lines, SplitOptions(0, 0, contract.spec.limits))
        index = self._validators[contract.sha256].validate_batches(list(batches)).index
        index = index.take(pc.index_in(pa.arange(0, len(lines)), index["ordinal"].combine_chunks()))
        index_rows = index_rows.drop_columns(["_rd_id", "_rd_event_time"])
        return index_rows.append_column("_rd_id", index["id"]).append_column("_rd_event_time", index["event_time"])

    def _select_lines(
        self, index_rows: pa.Table, lines: list[bytes], read_contract: Contract, *, is_valid: bool
    ) -> None:
        """Test `lines`, which are aligned with `index_rows` and were validated under `read_contract`."""
        texts = pa.table({"_rd_ordinal": index_rows["ordinal"], "text": pa.array(lines, pa.binary())})
        # A valid line has the form of the contract that accepted it. A rejected one may have the current form instead.
        rows, unrepresentable = self._convert_lines(texts, read_contract if is_valid else self._contract)
        if (
            not is_valid
            and self._migration_epochs[read_contract.sha256] != self._migration_epochs[self._contract.sha256]
        ):
            with suppress(ContractError):  # The migration need not accept a rejected line.
                self._select_representable(index_rows, *self._convert_lines(texts, read_contract))
        matches, is_conclusive = self._select_representable(index_rows, rows, unrepresentable)
        for text in texts["text"].filter(pc.and_(matches, pc.is_null(index_rows["id_hash"]))).to_pylist():
            with suppress(ValueError, RecursionError):
                self.decoded_digests.add(compute_digest(self._contract, text))
        tested_rows = index_rows.select(["token", "line"]).append_column("is_conclusive", is_conclusive)
        self._session.insert_rows("tested_rows", tested_rows)

    def _convert_lines(self, texts: pa.Table, contract: Contract) -> tuple[pa.Table, Unrepresentable]:
        """Return the result of `convert_lines_to_rows` under `contract`, migrated to the current contract."""
        rows, unrepresentable = convert_lines_to_rows(texts, contract.schema_tree)
        contracts = self._context.catalog.contracts
        return migrate_rows(rows, contract.sha256, self._contract.sha256, contracts), unrepresentable

    def _select_representable(
        self, index_rows: pa.Table, rows: pa.Table, unrepresentable: Unrepresentable
    ) -> tuple[pa.Array, pa.Array]:
        """Select the matches, reading integers past 64 bits from a wider column.

        Returns:
            For each row, whether it matches, and whether the condition could read all its values.
        """
        condition, dataset_name = self._condition, self._context.repository.name
        reads_path, root = condition.expression.reads_path, self._contract.schema_tree
        unrepresentable = {path: indexes for path, indexes in unrepresentable.items() if reads_path(path)}
        inconclusive_indexes = set[int]().union(*unrepresentable.values())
        matches = pa.chunked_array([condition.evaluate_rows(index_rows, rows, dataset_name)]).combine_chunks()
        if widened := widen_rows(root, rows, unrepresentable):
            condition = replace(
                condition, schema_tree=condition.schema_tree.widen_integers(widened.schema_tree.widened_paths)
            )
            wide_matches = condition.evaluate_rows(index_rows.take(widened.source_indexes), widened.rows, dataset_name)
            is_widened = _make_mask(widened.source_indexes, len(rows))
            matches = pc.replace_with_mask(matches, is_widened, pa.array(wide_matches.to_pylist(), pa.bool_()))
            inconclusive_indexes.difference_update(widened.source_indexes)
            for path, indexes in widened.unrepresentable.items():
                inconclusive_indexes.update(widened.source_indexes[index] for index in indexes if reads_path(path))
        self._insert_matches(index_rows, matches)
        return matches, pc.invert(_make_mask(inconclusive_indexes, len(rows)))

    def _insert_matches(self, index_rows: pa.Table, matches: pa.Array) -> None:
        self._session.insert_rows("selected_rows", index_rows.filter(matches).select(["token", "line"]))


def _make_mask(indexes: Collection[int], length: int) -> pa.Array:
    return pc.is_in(pa.arange(0, length), pa.array(indexes, pa.int64()))

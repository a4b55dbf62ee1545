"""Read and append to the transaction log of a Delta Lake table. Only this module imports deltalake.

The log gets no column statistics, so no value of a record is ever in it, or in its checkpoints.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from readiness.common.errors import StorageError
from readiness.export.partitions import DELTA_LOG_DIRECTORY, PARTITION_KEY

# A reader, and so each sync, replays the versions since the last checkpoint. The default interval is 100.
_TABLE_PROPERTIES = {"delta.checkpointInterval": "10"}
_BACKTRACE_PATTERN = re.compile(r"\n +0: .*", re.DOTALL)  # With `RUST_BACKTRACE`, it ends the message.


class DeltaLog:
    """The latest version of a table, at the time of `load`. Until then, the table is taken not to exist."""

    def __init__(self, location: str, storage_options: dict[str, str], application_id: str) -> None:
        self._location, self._storage_options, self._application_id = location, storage_options, application_id
        self._table: DeltaTable | None = None
        self.active_paths: set[str] = set()  # Of the version's data files, relative to the table.
        self.has_own_version = False  # Some version was written with `application_id`.

    def load(self) -> None:
        with self._translate_errors(
            f"read {DELTA_LOG_DIRECTORY} in", ". If the log is damaged, delete it and ingest again"
        ):
            self._table = DeltaTable(self._location, storage_options=self._storage_options)
            self.has_own_version = self._table.transaction_version(self._application_id) is not None
            self.active_paths = set(self._table.get_add_actions().column("path").to_pylist())

    def has_schema(self, file_schema: pa.Schema) -> bool:
        """Compare names and types, and ignore what a user may add, such as a column's comment."""
        expected_schema = pa.schema(_convert_schema(file_schema).to_arrow())
        return self._table is not None and bool(pa.schema(self._table.schema().to_arrow()).equals(expected_schema))

    def list_expired_paths(self) -> list[str]:
        """Return the files that no version within the table's `delta.deletedFileRetentionDuration` has."""
        with self._translate_errors("list the files of"):
            # A real vacuum would add two versions, and delete the user's files too.
            return self._table.vacuum(dry_run=True, full=True) if self._table else []

    def add_version(
        self, files: Mapping[str, tuple[date, int, int]], commit: int, new_schema: pa.Schema | None
    ) -> None:
        """Replace the table's content in one transaction.

        Args:
            files: The day, size in bytes and row count of each data file, by path.
            commit: The ledger's commit, which the version carries.
            new_schema: That of `files`, if the table lacks it. None of them may then be in the table already.
        """
        time_millis = time.time_ns() // 1_000_000
        additions = [
            AddAction(path, size, {PARTITION_KEY: str(day)}, time_millis, True, json.dumps({"numRecords": row_count}))
            for path, (day, size, row_count) in files.items()
            if path not in self.active_paths
        ]
        properties = CommitProperties(
            {"readiness.commit": commit},
            max_commit_retries=0,  # Another writer's version must be examined first.
            app_transactions=[Transaction(self._application_id, commit)],
        )
        with self._translate_errors("add a version to"):
            if not self._table:
                create_table_with_add_actions(
                    self._location,
                    _convert_schema(new_schema),
                    additions,
                    partition_by=PARTITION_KEY,
                    configuration=_TABLE_PROPERTIES,
                    storage_options=self._storage_options,
                    commit_properties=properties,
                )
                return
            actions: list[AddAction | RemoveAction] = [*additions]
            if new_schema is None:
                mode, schema = "append", self._table.schema()
                actions += [RemoveAction(path, True, time_millis) for path in sorted(self.active_paths - files.keys())]
            else:  # Only this mode changes the schema. It removes every file itself.
                mode, schema = "overwrite", _convert_schema(new_schema)
            self._table.create_write_transaction(actions, mode, schema, PARTITION_KEY, commit_properties=properties)

    @contextmanager
    def _translate_errors(self, action: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError, ValueError) as error:
            cause = " ".join(_BACKTRACE_PATTERN.sub("", str(error)).split())
            raise StorageError(f"cannot {action} the Delta table {self._location}: {cause}{advice}") from None


def _convert_schema(file_schema: pa.Schema) -> Schema:
    return Schema.from_arrow(file_schema.append(pa.field(PARTITION_KEY, pa.date32())))

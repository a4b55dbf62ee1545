"""What the catalog stores about prediction tasks: each definition that was used, and each assessed status.

A definition is in the audit entry of a `task` commit. A status is a row of `progress`, outside the audit chain.
"""

import hashlib
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import select

from readiness.config.task_settings import TaskSettings
from readiness.model.ledger_rows import CommitMetadata, Cursor
from readiness.model.report import TaskReadiness
from readiness.storage import tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import open_transaction

_ACTION = "task"


class DefinitionRecord(NamedTuple):
    commit: int | None  # None for a definition that is not recorded.
    recorded_at: int
    definition: dict[str, Any]


def hash_definition(task: TaskSettings) -> str:
    return hashlib.sha256(msgspec.json.encode(task.definition, order="sorted")).hexdigest()


def list_definitions(catalog: CatalogReader, task_name: str) -> list[DefinitionRecord]:
    """Return a task's definitions, oldest first, from the commits of every dataset: its `dataset` may have changed."""
    columns = tables.commits.c
    commits = catalog.connection.scalars(select(columns.commit).where(columns.action == _ACTION)).all()
    commit_times = catalog.get_commit_times(commits)
    return [
        DefinitionRecord(entry["commit"], commit_times[entry["commit"]], entry["task"]["definition"])
        for entry in catalog.read_audit_entries(commits)
        if entry["task"]["name"] == task_name
    ]


def commit_definition(repository: DatasetRepository, task_name: str, task: TaskSettings) -> None:
    with open_transaction(repository, _ACTION, CommitMetadata()) as transaction:
        transaction.audit_fields["task"] = {"name": task_name, "definition": task.definition}


def load_status(catalog: CatalogReader, task_name: str, task: TaskSettings, last_commit: int) -> TaskReadiness | None:
    """Return the status of this definition at the latest assessed commit, up to `last_commit`."""
    columns = tables.cursors.c
    statement = select(columns.state).where(
        columns.dataset == catalog.dataset_name,
        columns.task == _format_cursor_task(task_name, task),
        columns.commit <= last_commit,
    )
    state = catalog.connection.scalar(statement.order_by(columns.commit.desc()).limit(1))
    return TaskReadiness.model_validate_json(state) if state else None


def save_status(repository: DatasetRepository, task: TaskSettings, status: TaskReadiness) -> None:
    assert status.commit
    with repository.lock_catalog() as catalog:
        cursor = Cursor(status.commit, status.model_dump_json())
        catalog.set_cursor(_format_cursor_task(status.task, task), str(status.commit), cursor)


def _format_cursor_task(task_name: str, task: TaskSettings) -> str:
    return f"assess {task_name} {hash_definition(task)}"

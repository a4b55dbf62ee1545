"""Compare a task's definition with those in the audit log. A change after the holdout began may be fitted to it."""

from itertools import pairwise

from readiness.common.timestamps import MAX_TIMESTAMP, format_timestamp
from readiness.model.assessment import TaskDefinition
from readiness.prediction.task_view import TaskView
from readiness.storage.task_records import DefinitionRecord, hash_definition, list_definitions


def load_task_definition(view: TaskView) -> TaskDefinition:
    """Use the whole log, whatever the view's commit is, because the definition in use is always the current one."""
    repository, definition = view.repositories[view.settings.dataset], view.settings.definition
    with repository.read_catalog() as catalog:
        records = list_definitions(catalog, view.name)
    if not records or records[-1].definition != definition:
        records.append(DefinitionRecord(None, repository.ledger.clock(), definition))
    holdout_start = -MAX_TIMESTAMP if view.holdout_start is None else view.holdout_start
    changed_keys = {
        key
        for old, new in pairwise(records)
        if new.recorded_at >= holdout_start
        for key in old.definition | new.definition
        if old.definition.get(key) != new.definition.get(key)
    }
    return TaskDefinition(
        sha256=hash_definition(view.settings),
        commit=records[-1].commit,
        defined_at=format_timestamp(records[-1].recorded_at),
        changed_after_holdout_began=bool(changed_keys),
        changed_keys=sorted(changed_keys),
    )

"""Choose a contract's `id` and `duplicates` if the samples repeat an id with different contents.

`latest_by` drops earlier copies without failing a day, so it is only *applied* on conclusive evidence. Otherwise it is
*proposed*, as a comment in `contract.yaml`. A *snapshot* is a file that restates and revises the rows of earlier dates.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

from readiness.contract.schema_tree import SchemaNode
from readiness.contract.suggestions.duplicates import DuplicatesSuggestion, suggest_duplicates
from readiness.contract.suggestions.record_differences import FieldRole, classify_field
from readiness.scaffold.inference.candidates import IdChoice, extract_column
from readiness.scaffold.inference.field_names import KeyPath, is_code_field

# For each sample file, oldest first, a function that reads its records again.
SampleSources = Sequence[Callable[[], Iterable[Any]]]

_MAX_SNAPSHOT_RECORDS = 100_000
_MAX_LABEL_CANDIDATES = 8
_MAX_LABELS_IN_KEY = 3
_MIN_RESTATED_SHARE = 0.5


class DuplicatesChoice(NamedTuple):
    id_paths: tuple[KeyPath, ...]
    suggestion: DuplicatesSuggestion
    is_applied: bool


def choose_duplicates(
    sources: SampleSources,
    schema_tree: SchemaNode,
    id_choice: IdChoice,
    date_paths: list[KeyPath],
    scalar_paths: list[KeyPath],
) -> DuplicatesChoice | None:
    """Return an id whose copies look like retries or updates, with the `duplicates` that resolves them.

    Args:
        sources: The samples.
        schema_tree: Their inferred schema.
        id_choice: The id that is unique in them, if any, and the best one that is not.
        date_paths: The fields that hold a date alone.
        scalar_paths: The scalar fields that most records have, in schema order.
    """
    if id_choice.paths and not id_choice.includes_time:
        return None
    snapshot_key = _find_snapshot_key(sources, schema_tree, id_choice.repeated_paths, date_paths, scalar_paths)
    id_paths = snapshot_key or id_choice.repeated_paths
    if not id_paths:
        return None
    suggestion = suggest_duplicates((read_records() for read_records in sources), schema_tree, id_paths, zone="UTC")
    if not suggestion:
        return None
    # A series of measurements also has one record for each entity and time.
    latest_by = suggestion.duplicates.get("latest_by")
    is_ordered_by_event_time = isinstance(latest_by, str) and classify_field((latest_by,)) is FieldRole.TIME
    is_applied = suggestion.is_conclusive and (bool(snapshot_key) or not is_ordered_by_event_time)
    return DuplicatesChoice(id_paths, suggestion, is_applied)


def _find_snapshot_key(
    sources: SampleSources,
    schema_tree: SchemaNode,
    repeated_id_paths: tuple[KeyPath, ...],
    date_paths: list[KeyPath],
    scalar_paths: list[KeyPath],
) -> tuple[KeyPath, ...]:
    """Return a date and the fewest labels that are unique within each file, and that the last file mostly restates."""
    if len(sources) < 2 or not date_paths:
        return ()
    label_paths = [
        path
        for path in scalar_paths
        if path not in date_paths and (schema_tree.get_node(path).kind == "text" or is_code_field(path))
    ][:_MAX_LABEL_CANDIDATES]
    paths = [*date_paths, *label_paths, *repeated_id_paths]
    tables = [_read_columns(read_records, paths) for read_records in sources[-2:]]
    if repeated_id_paths and all(_list_unique_keys(table, repeated_id_paths) for table in tables):
        return ()
    for label_count in range(_MAX_LABELS_IN_KEY + 1):
        for key in ((date, *labels) for labels in combinations(label_paths, label_count) for date in date_paths):
            previous_keys, last_keys = (_list_unique_keys(table, key) for table in tables)
            restated_count = len(previous_keys & last_keys)
            if restated_count > 1 and restated_count >= _MIN_RESTATED_SHARE * len(previous_keys):
                earlier_tables = (_read_columns(read_records, key) for read_records in sources[:-2])
                if all(_list_unique_keys(table, key) or not table[key[0]] for table in earlier_tables):
                    return key
    return ()


def _read_columns(read_records: Callable[[], Iterable[Any]], paths: Sequence[KeyPath]) -> dict[KeyPath, list[Any]]:
    columns: dict[KeyPath, list[Any]] = {path: [] for path in paths}
    records = islice(read_records(), _MAX_SNAPSHOT_RECORDS)
    while batch := list(islice(records, 1000)):
        for path, column in columns.items():
            column += [hash(value) if type(value) in (str, int) else None for value in extract_column(batch, path)]
    return columns


def _list_unique_keys(table: dict[KeyPath, list[Any]], key: Sequence[KeyPath]) -> set[tuple[Any, ...]]:
    """Return the values of `key`, or an empty set if one is repeated or is no valid id."""
    keys = set(zip(*(table[path] for path in key), strict=True))
    return keys if len(keys) == len(table[key[0]]) and not any(None in table[path] for path in key) else set()

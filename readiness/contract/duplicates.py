"""Verify the paths under a contract's `duplicates` key, which says how the copies of one id are compared."""

from readiness.common.documents import Document
from readiness.contract.contract import Contract
from readiness.contract.schema_tree import FieldPath, Wildcard
from readiness.contract.spec import VersionOrder


def validate_duplicates(contract: Contract, document: Document) -> None:
    """Raise `ContractError` at the offending line of `document`, the last file that sets `duplicates`."""
    duplicates = contract.spec.duplicates
    assert duplicates
    if not contract.spec.id:
        raise document.make_error(["duplicates"], "`duplicates` compares the copies of one id, so it needs `id`")
    compared_paths = dict.fromkeys(contract.id_paths, "id")
    if duplicates.latest_by and not duplicates.latest_by.arrival:
        with document.locate_errors(["duplicates", "latest_by"]):
            compared_paths[_resolve_version_path(contract, duplicates.latest_by)] = "latest_by"
    for index, path_text in enumerate(duplicates.ignore_fields):
        with document.locate_errors(["duplicates", "ignore_fields", index]):
            path = contract.parse_path(path_text)
            if isinstance(path[-1], Wildcard):
                raise ValueError(f"`{path_text}` must end in a key; to ignore a whole list or map, name its key")
            for compared_path, key in compared_paths.items():
                if compared_path[: len(path)] == path:
                    raise ValueError(f"`{path_text}` cannot be ignored, because `{key}` reads it")


def _resolve_version_path(contract: Contract, field: VersionOrder) -> FieldPath:
    if field.path == "arrival" and "arrival" not in contract.schema_tree.fields:
        raise ValueError("`arrival` is not in the schema; for the order of arrival, write `latest_by: {arrival: true}`")
    path = contract.parse_path(field.path)
    if any(isinstance(segment, Wildcard) for segment in path):
        raise ValueError(f"`{field.path}` is inside a list or map, so a record has no single value for it")
    if path in contract.id_paths:
        raise ValueError(f"`{field.path}` is part of `id`, so all copies of an id have the same value")
    json_types = contract.schema_tree.get_node(path).types - {"null"}
    is_number, is_text = json_types <= {"integer", "number"}, json_types == {"string"}
    is_epoch = bool(contract.version_field and contract.version_field.unit)
    if not json_types or not (is_number or is_text or (is_epoch and json_types <= {"integer", "number", "string"})):
        raise ValueError(f"the schema must make `{field.path}` either a number or a time as text")
    if is_number and (field.zone or field.format):
        raise ValueError(f"`{field.path}` is a number, so `zone` and `format` do not apply")
    return path

"""Find the consumers that the registry lists for fields: the dashboards, models or teams that read them."""

from collections.abc import Iterable

from readiness.contract.contract import Contract


def list_consumers(contract: Contract, paths: Iterable[str | None]) -> list[str]:
    """Return, sorted, the consumers of `paths`, of their ancestors and of their descendants.

    A path is in the form of `Contract.format_path`, and need not be in the schema. None or "" is the whole record.
    """
    paths, consumers = set(paths), set[str]()
    for path_text, field in contract.spec.fields.items():
        if field.consumers:
            field_path = contract.format_path(contract.parse_path(path_text))
            if any(not path or _contains_path(path, field_path) or _contains_path(field_path, path) for path in paths):
                consumers.update(field.consumers)
    return sorted(consumers)


def _contains_path(ancestor: str, path: str) -> bool:
    return path == ancestor or path.startswith((f"{ancestor}.", f"{ancestor}[]"))

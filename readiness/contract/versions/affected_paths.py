"""Find the consumers that a change between two contracts affects."""

from readiness.contract.consumers import list_consumers
from readiness.contract.contract import Contract
from readiness.contract.versions.changes import ContractChange


def add_consumers(change: ContractChange, old: Contract, new: Contract, key: str | None = None) -> ContractChange:
    """Return `change` with the consumers that either contract lists. It is to the spec's `key`, or else to a field."""
    if not any(field.consumers for contract in (old, new) for field in contract.spec.fields.values()):
        return change
    paths = [path for contract in (old, new) for path in _list_affected_paths(change, contract, key)]
    consumers = {*list_consumers(old, paths), *list_consumers(new, paths)}
    return change.model_copy(update={"consumers": tuple(sorted(consumers))})


def _list_affected_paths(change: ContractChange, contract: Contract, key: str | None) -> list[str]:
    """The path "" is the whole record."""
    spec, name = contract.spec, change.path.removeprefix(f"{key}.")
    if key == "migration":  # Even a PATCH changes the values that it converts.
        return (
            [contract.format_path(contract.parse_path(text)) for text in spec.migration.forward]
            if spec.migration
            else []
        )
    if change.step == "patch":
        return []
    if key == "rules":
        expressions = [contract.parse_rule(rule) for rule in spec.rules if rule.name == name]
        return [contract.format_path(path) for expression in expressions for path in expression.input_paths]
    if key == "aggregates":
        from readiness.contract.aggregates import list_aggregate_paths

        aggregates = [aggregate for aggregate in spec.aggregates if aggregate.name == name]
        return [path for aggregate in aggregates for path in list_aggregate_paths(contract, aggregate) or [""]]
    if key in (None, "fields"):
        return [change.path]
    return [""] if change.step == "major" else []  # It can change which records are kept.

"""The identity of a contract: the keys `id` and `duplicates`, which decide when two copies are the same record."""

from typing import NamedTuple

from readiness.contract.contract import Contract
from readiness.contract.schema_tree import FieldPath
from readiness.model.index import KeepRule


class VersionSource(NamedTuple):
    """What a record's version depends on. A number is taken as it is, so only a time as text has the last two."""

    path: FieldPath
    zone: str | None = None
    time_format: str | None = None


class Identity(NamedTuple):
    id_paths: tuple[FieldPath, ...]
    ignored_paths: frozenset[FieldPath]
    keep_rule: KeepRule | None
    version_source: VersionSource | None


def get_identity(contract: Contract) -> Identity:
    """Return a value that is equal for two contracts if they key records alike, however they spell their paths."""
    version_source = None
    if field := contract.version_field:
        version_source = VersionSource(contract.parse_path(field.path))
        if contract.has_time_versions:
            version_source = VersionSource(version_source.path, field.zone or contract.spec.zone, field.format)
    return Identity(tuple(contract.id_paths), frozenset(contract.ignored_paths), contract.keep_rule, version_source)


def has_same_identity(contract: Contract, other_contract: Contract) -> bool:
    return contract.sha256 == other_contract.sha256 or get_identity(contract) == get_identity(other_contract)

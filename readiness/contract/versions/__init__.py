"""Semantic versioning of contracts: the changes between two contracts, the version they require, and migrations."""

from readiness.contract.versions.diff import (
    ContractDiff,
    diff_contracts,
    parse_version,
    require_valid_correction,
    require_valid_successor,
)
from readiness.contract.versions.migration import parse_migration_steps

__all__ = [
    "ContractDiff",
    "diff_contracts",
    "parse_migration_steps",
    "parse_version",
    "require_valid_correction",
    "require_valid_successor",
]

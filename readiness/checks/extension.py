"""The extension point through which a profile adds checks.

A *profile* is a bundled contract with its own code, in `readiness/profiles/`. A *finding* is a coded problem in a
*copy*, which is one occurrence of a record. The *kept* records are the valid ones, without repeats and without ids that
have conflicting contents.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from readiness.checks.context import Check, CheckOutcome
from readiness.common.extensions import load_extensions
from readiness.contract import Contract
from readiness.model.finding import Finding
from readiness.model.statistics import RecordCounts


class CheckExtension(Protocol):
    copy_scoped_codes: tuple[str, ...]  # Findings that belong to one copy, and not to identical copies elsewhere.
    internal_codes: tuple[str, ...]  # Findings that only a check reads, and that reports do not list.
    duplicate_check_ids: tuple[str, ...]  # Checks that compare records with each other.

    def get_checks(self, contract: Contract) -> Mapping[str, Check]:
        """Return the checks that `contract` enables, by id."""

    def get_unique_fields(self, contract: Contract) -> Mapping[str, Finding]:
        """Return the top-level fields that must be unique among kept records, each with the finding for a duplicate."""

    def get_report_fields(
        self, contract: Contract, counts: RecordCounts, outcomes: Mapping[str, CheckOutcome]
    ) -> Mapping[str, Any]:
        """Return values for the optional fields of `Report`."""


def get_check_extensions() -> list[CheckExtension]:
    return load_extensions("check")


def get_copy_scoped_codes() -> list[str]:
    return [code for extension in get_check_extensions() for code in extension.copy_scoped_codes]

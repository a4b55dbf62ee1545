"""The extension point through which a profile (a bundled contract) supplies the wording for its own checks."""

from collections.abc import Mapping
from typing import Protocol

from pydantic import BaseModel

from readiness.common.extensions import load_extensions


class ReportingExtension(Protocol):
    """The `EXTENSION` object of a module `profiles/*/reporting_extension.py`."""

    check_names: Mapping[str, str]  # By check id, a short name to print after an id that is not descriptive.
    check_descriptions: Mapping[str, str]  # By check id, the question that the check answers.
    stop_names: Mapping[str, str]  # By stop id. A stop is a check failure that blocks a release.
    finding_advice: Mapping[str, str]  # By finding code, what the user should do. Code goes between backticks.

    def describe_manifest(self, manifest: BaseModel) -> str | None:
        """Return the one-line summary of `RecordCopy.manifest` for `explain`, or None to print no summary."""


def get_reporting_extensions() -> list[ReportingExtension]:
    """Return the reporting extension of each profile that has one."""
    return load_extensions("reporting")

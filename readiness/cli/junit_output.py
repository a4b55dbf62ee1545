"""`--junit` for the commands that have no single API call: `report --all` and `contract diff`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from readiness import Report
    from readiness.config.reserved_paths import ProjectPaths
    from readiness.contract.versions import ContractDiff


def resolve_junit_path(path: Path, *, project: ProjectPaths | None = None, inputs: Iterable[Path] = ()) -> Path:
    """Return `path` with `~` expanded. Raise `UsageError` if it would replace anything but an earlier JUnit report."""
    from readiness.common.user_paths import expand_user
    from readiness.export.earlier_outputs import require_replaceable
    from readiness.export.guard import require_safe_outputs

    path = Path(expand_user(path))
    require_safe_outputs([path], project=project, inputs=inputs)
    require_replaceable(path, "JUnit report")
    return path


def write_datasets_junit(path: Path, results: Mapping[str, Report | str]) -> None:
    """Write a test suite for each dataset. `results` has its report, or else its error message."""
    from readiness.common.output_files import write_text
    from readiness.reporting.junit import JunitCase, iterate_report_cases, render_junit

    suites = {
        name: [JunitCase("report", "error", result)] if isinstance(result, str) else iterate_report_cases(result)
        for name, result in results.items()
    }
    write_text(path, render_junit(suites))


def write_diff_junit(path: Path, contract_name: str, diff: ContractDiff) -> None:
    from readiness.common.output_files import write_text
    from readiness.reporting.junit import iterate_diff_cases, render_junit

    write_text(path, render_junit({contract_name: iterate_diff_cases(diff)}))

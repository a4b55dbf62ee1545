"""The optional files that `check` and `Dataset.report` both write."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from readiness.common.output_files import PathLike, write_json_lines, write_text
from readiness.config.reserved_paths import ProjectPaths
from readiness.export.earlier_outputs import require_replaceable
from readiness.export.guard import JSON_LINES_SUFFIXES, require_safe_outputs, require_suffix
from readiness.model.report import Report
from readiness.query.kept_rows import describe_excluded_copies
from readiness.query.resolved_records import ResolvedRecords


class ReportOutputs(NamedTuple):
    """None stands for a file that was not requested."""

    rejected: PathLike | None
    html: PathLike | None
    junit: PathLike | None
    kept: PathLike | None = None

    def require_writable(self, *, project: ProjectPaths | None = None, inputs: Iterable[PathLike] = ()) -> None:
        """Raise UsageError if a file has the wrong suffix, or would replace anything but an earlier such output."""
        require_suffix(self.kept, ".parquet")
        require_suffix(self.rejected, *JSON_LINES_SUFFIXES)
        require_safe_outputs(self, project=project, inputs=inputs)
        require_replaceable(self.kept, "export")
        require_replaceable(self.rejected, "list of rejected records")
        require_replaceable(self.html, "HTML report")
        require_replaceable(self.junit, "JUnit report")

    def write_rejected(self, resolved: ResolvedRecords, source_names: Mapping[int, str]) -> None:
        if self.rejected is not None:
            write_json_lines(self.rejected, describe_excluded_copies(resolved, source_names))

    def write_junit(self, report: Report) -> None:
        if self.junit is not None:
            from readiness.reporting.junit import render_report_junit

            write_text(self.junit, render_report_junit(report))

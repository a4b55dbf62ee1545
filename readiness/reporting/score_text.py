"""The terminal renderer for the result of `score`."""

from collections.abc import Iterator

from readiness.model.scores import ScoreResult
from readiness.reporting.formatting import format_identifier, format_percent, sanitize_text
from readiness.reporting.score_tables import Table, build_tables, list_counts
from readiness.reporting.text import apply_ansi_style, format_check_lines

_MAX_TABLE_ROWS = 20
_STATUS_STYLES = {"scored": "pass", "ready": "warn", "not_ready": "fail"}


def render_scores(result: ScoreResult, *, use_color: bool = False) -> str:
    """Render the status, the counts, the checks, the tables and the notes."""
    status = format_identifier(result.status).upper()
    subject = [result.task, result.as_of and f"as of {result.as_of}", result.commit and f"commit {result.commit}"]
    lines = [
        f"{apply_ansi_style(status, _STATUS_STYLES[result.status], use_color=use_color)}  "
        + ", ".join(part for part in subject if isinstance(part, str)),
        "",
        *(f"  {count:>9,}  {name:<21}  {description}" for name, count, description in list_counts(result)),
    ]
    if (coverage := result.coverage).share is not None:
        description = f"{coverage.seen:,} of {coverage.total:,} predicted examples have a record"
        lines.append(f"  {format_percent(coverage.share):>9}  {'coverage':<21}  {description}")
    failed_checks = [check for check in result.assessment.checks if check.result in ("fail", "warn")]
    lines += ["", *format_check_lines([*failed_checks, *result.checks], use_color=use_color)]
    for table in build_tables(result):
        title = apply_ansi_style(table.title, "heading", use_color=use_color)
        lines += ["", f"{title}. {table.description}", *_format_table(table)]
    return "\n".join([*lines, "", *result.notes])


def _format_table(table: Table) -> Iterator[str]:
    """Each row's intervals are on a line below it."""
    rows = [table.headings]
    for cells in table.rows[:_MAX_TABLE_ROWS]:
        rows.append([sanitize_text(cell.text) for cell in cells])
        if any(cell.interval for cell in cells):
            rows.append([cell.interval for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:], strict=True)]).rstrip()
    if len(table.rows) > _MAX_TABLE_ROWS:
        yield f"  and {len(table.rows) - _MAX_TABLE_ROWS:,} more; use --json to list all"

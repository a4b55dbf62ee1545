"""The terminal renderer for the result of `assess`."""

from readiness.model.assessment import Assessment
from readiness.reporting.formatting import escape_control_characters
from readiness.reporting.text import apply_ansi_style, format_check_lines

_COUNT_NAMES = {
    "boolean": ("examples", "running", "positives", "negatives", "pending"),
    "number": ("examples", "settled", "pending"),
}
_OMISSION_PHRASES = {
    "late": "ingested after the holdout began",
    "no_decision_time": "without a decision time",
    "excluded": "invalid or in conflict",
    "deleted": "deleted",
}


def render_assessment(assessment: Assessment, *, use_color: bool = False) -> str:
    """Render the status, the counts of each side, the checks and the notes."""
    style = "pass" if assessment.status == "ready" else "fail"
    status = apply_ansi_style(assessment.status.replace("_", " ").upper(), style, use_color=use_color)
    subject = [
        assessment.task,
        f"dataset {assessment.dataset}",
        assessment.holdout_from and f"holdout from {assessment.holdout_from}",
        assessment.as_of and f"as of {assessment.as_of}",
        f"commit {assessment.commit}" if assessment.commit else None,
    ]
    names = _COUNT_NAMES[assessment.outcome]
    lines = [
        f"{status}  {', '.join(filter(None, subject))}",
        "",
        f"  {'':<7}{''.join(f'{name:>12}' for name in names)}",
    ]
    for side, counts in (("train", assessment.train), ("holdout", assessment.holdout)):
        lines.append(f"  {side:<7}{''.join(f'{getattr(counts, name):>12,}' for name in names)}")
    if omissions := [f"{count:,} {_OMISSION_PHRASES[name]}" for name, count in assessment.left_out if count]:
        lines.append(f"  On neither side: {', '.join(omissions)}")
    lines += ["", *format_check_lines(assessment.checks, use_color=use_color), "", *assessment.notes]
    if assessment.files:
        lines += ["", escape_control_characters(f"Wrote {', '.join(assessment.files)}.")]
    return "\n".join(lines)

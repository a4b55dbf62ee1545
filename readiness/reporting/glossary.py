"""Descriptions of the checks, states and limits in a report, for a reader who has not read the manual.

A *read* is one recorded attempt to read a source (a file, stream or request). A *finding* is a coded problem in a
record. A *profile* is a bundled contract with its own checks.
"""

from readiness.model.anomalies import ANOMALY_CHECKS
from readiness.model.codes import FindingLevel
from readiness.model.read_state import ReadState
from readiness.model.report import CheckReport, DayStatus
from readiness.reporting.extension import get_reporting_extensions

_CHECK_DESCRIPTIONS = {
    "registry": "Does the field registry match the schema?",
    "reads_usable": "Could every expected source be read?",
    "lines_open": "Can every line be parsed?",
    "records_valid": "Does every record conform to the contract?",
    "no_conflicts": "Does each id have one current content?",
    "records_complete": "Is every kept record complete?",
    "availability": "Is each record's ingestion time known?",
    "provenance": "Does the data match its declared label?",
    "aggregates": "Does each day meet the contract's aggregates?",
    "volume": "Is the number of records as usual?",
    "drift": "Are the values of each field as usual?",
    "freshness": "Are the event times as usual?",
}

# What would give a result to a check that was not assessed, although there are records.
_ASSESSMENT_REQUIREMENTS = {
    "registry": "A `fields` key in the contract that lists every field.",
    "no_conflicts": "An `id` in the contract.",
    "provenance": "A label, `measured` or `synthetic`, in the dataset's `provenance` or in `check --provenance`.",
    "aggregates": "A day that is over, was read, and has kept records.",
} | dict.fromkeys(ANOMALY_CHECKS, "A day that is over, with 7 usable days before it, and `anomalies` not `off`.")

DAY_STATUS_DESCRIPTIONS: dict[DayStatus, str] = {
    "read": "Read, and contained records",
    "quiet": "Read, and contained no records",
    "withdrawn": "Its records were withdrawn",
    "damaged": "A line or a source could not be read",
    "missing": "An expected source was not found",
    "pending": "Not ended; more records may arrive",
    "not_read": "Ended, and not ingested since",
}

READ_STATE_DESCRIPTIONS: dict[ReadState, str] = {
    "ok": "Every line was parsed",
    "partial": "Some lines could not be parsed",
    "no_records": "Not empty, but has no line to parse",
    "corrupt": "No line could be parsed",
    "missing": "The file does not exist",
    "unreadable": "The file exists, but reading it failed",
    "empty": "The file has zero bytes",
    "wrong_guard": "The first line does not start with the guard",
    "malformed": "A supplied read has an invalid structure",
    "skipped": "It looks like data, but its name does not match",
}

# What happens to a record that has a finding of each level.
LEVEL_DESCRIPTIONS: dict[FindingLevel, str] = {
    "reject": "excluded",
    "incomplete": "kept, incomplete",
    "warn": "kept, with a warning",
    "info": "kept, with a note",
}

LIMIT_DESCRIPTIONS = {
    "line_bytes": "Bytes in a line",
    "depth": "Nesting levels in a record",
    "nodes": "Values in a record",
    "text": "Characters in a string",
    "batch_records": "Records in a supplied batch",
    "batch_reads": "Reads in a supplied batch",
    "rule_seconds": "CPU seconds of a rule on a record",
    "rule_memory_bytes": "Bytes of memory of a rule on a record",
}


def get_assessment_requirement(check: CheckReport) -> str:
    """Return what would give a result to a check that was not assessed."""
    if check.seen in ("no records", "no kept records", "no lines") or check.id == "reads_usable":
        return "Records: ingest a day that has some."
    return _ASSESSMENT_REQUIREMENTS.get(check.id, "The input that the reason names.")


def get_check_description(check_id: str) -> str:
    """Return the question that a built-in or profile check answers, or an empty string if `check_id` is unknown."""
    for extension in get_reporting_extensions():
        if check_id in extension.check_descriptions:
            return extension.check_descriptions[check_id]
    return _CHECK_DESCRIPTIONS.get(check_id, "")

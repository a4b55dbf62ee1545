"""The built-in finding codes. A contract may declare more.

A finding is one problem that validation detected, and a contract is a schema with validation rules. At level `reject`
the record is excluded, at `incomplete` it is kept and flagged, and at `warn` or `info` the finding is only counted.
`family` is a category for reports.
"""

from typing import Literal, NamedTuple

FindingLevel = Literal["reject", "incomplete", "warn", "info"]


class CodeDefinition(NamedTuple):
    level: FindingLevel
    family: str
    meaning: str


CORE_CODES = {
    "RD-SHAPE": CodeDefinition("reject", "Structure", "The wrong structure, a key given twice, or past a limit"),
    "RD-UNKNOWN": CodeDefinition("reject", "Allowlist", "A key that the schema does not allow"),
    "RD-IDENT": CodeDefinition(
        "reject", "Allowlist", "Unlisted text that resembles an identifier, link or contact detail"
    ),
    "RD-MISSING": CodeDefinition("reject", "Schema", "A required key or the id is absent"),
    "RD-NULL": CodeDefinition("reject", "Schema", "Null where null is not allowed"),
    "RD-TYPE": CodeDefinition("reject", "Schema", "The wrong kind of scalar"),
    "RD-VALUE": CodeDefinition("reject", "Schema", "A value that the schema does not allow"),
    "RD-TIME-FORMAT": CodeDefinition("reject", "Time", "Not a real time in the required form"),
    "RD-TIME-ORDER": CodeDefinition("reject", "Time", "Times in an impossible order"),
    "RD-CONSISTENCY": CodeDefinition("reject", "Consistency", "Fields that contradict each other"),
    "RD-RULE-LIMIT": CodeDefinition(
        "reject", "Consistency", "A rule exceeded its time or memory limit, and the operator chose to reject the record"
    ),
    "RD-CONFLICT": CodeDefinition("reject", "Duplicates", "One id with different contents"),
    "RD-AVAIL-UNKNOWN": CodeDefinition("info", "Availability", "No read of the record has an ingestion time"),
    "RD-W-AVAIL-ORDER": CodeDefinition(
        "warn", "Availability", "Every timestamped read is earlier than the record's assembly"
    ),
    "RD-NOT-RECORDED": CodeDefinition("info", "Missing is not zero", "Null here means not recorded, not zero"),
    "RD-W-COLUMN": CodeDefinition("warn", "Schema", "A valid value that its column cannot hold"),
    "RD-W-TIME-MEANING": CodeDefinition("warn", "Time", "The event time seems to have become receipt time"),
    "RD-W-TIME-UNIT": CodeDefinition("warn", "Time", "An epoch number that is dated 1970, and fits another unit"),
    "RD-W-RETAIN": CodeDefinition("warn", "Time", "Older than `retain` on arrival, and so not stored"),
    "RD-W-SYNTH-MARK": CodeDefinition("warn", "Provenance", "Declared measured, but the ids are a counter"),
}

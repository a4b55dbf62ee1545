"""Advice on how to resolve a finding (a problem in a record), an anomaly or a source's problem, with shell commands.

A *read* is one recorded attempt to read a source (a file, stream or request). A *copy* is one occurrence of a record,
and a finding's *family* is the category of its code. A source *awaits a decision* if it was rewritten without records
that were already ingested. The *ledger* is the project's store: a SQL catalog and Parquet files.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from operator import attrgetter
from typing import NamedTuple

from readiness.common.text import join_truncated
from readiness.model.codes import FindingLevel
from readiness.model.read_state import ReadState
from readiness.model.report import (
    ConflictDiagnosis,
    ConflictPair,
    DayReport,
    DayStatus,
    FindingReport,
    Report,
    SourceProblem,
)
from readiness.reporting.anomalies import AnomalyPeriod
from readiness.reporting.extension import get_reporting_extensions
from readiness.reporting.formatting import MAX_TEXT_LENGTH

_ADVICE_BY_CODE = {
    "RD-SHAPE": "Have the producer write the expected structure, or allow this one in the schema.",
    "RD-UNKNOWN": "Reports omit unknown keys, so find the key in the file. Stop sending it, or add it to the schema.",
    "RD-IDENT": "The value may be personal data. Inspect the line before you allow the value in the schema.",
    "RD-MISSING": "Have the producer write the field, or make it optional in the schema.",
    "RD-NULL": "Have the producer write a value, or allow null in the schema.",
    "RD-TYPE": "Types are never coerced. Have the producer write the expected type, or allow this type in the schema.",
    "RD-VALUE": "Fix the producer, or change the contract if the value is correct.",
    "RD-TIME-FORMAT": (
        "Have the producer write a valid timestamp in the expected format. "
        "For timestamps without a UTC offset, set `zone` in the contract; for epoch numbers, check `unit`."
    ),
    "RD-RULE-LIMIT": (
        "Raise `limits.rule_seconds` or `limits.rule_memory_bytes`, or simplify the rule, and ingest again."
    ),
    "RD-CONFLICT": "All copies of such an id are excluded, including one that was kept earlier. Compare them first.",
    "RD-AVAIL-UNKNOWN": "Supply the reads with `ingested_at`. Until then, no as-of snapshot includes these records.",
    "RD-W-AVAIL-ORDER": (
        "Check the producer's clock. The first ingest after that time gives these records an availability."
    ),
    "RD-NOT-RECORDED": "No action is required. Downstream, treat these nulls as unknown, never as zero.",
    "RD-W-COLUMN": (
        "The column is null in these rows, and `_rd_json` has the value. For a whole number, give the field "
        "`format: decimal38` (38 digits) or `format: json-text` (any size); for a value of another type, give the "
        "field a `type`."
    ),
    "RD-W-TIME-MEANING": (
        "Ask whether the producer now writes the receipt time in this field. If so, it needs a new field name."
    ),
    "RD-W-TIME-UNIT": (
        "These records are dated 1970. Fix the producer, or correct `unit` in a new MAJOR version whose `migration` "
        "copies the field to itself, and ingest again."
    ),
    "RD-W-RETAIN": (
        "Check `retain`, the unit of the contract's `event_time`, and the clock. "
        "Once that is corrected, the next ingest stores these records from their files. "
        "If a migration keeps them out, ingest once under the contract from before it."
    ),
    "RD-W-SYNTH-MARK": "Ask the supplier whether these records were generated, and if so declare them `synthetic`.",
}
# The fallback for a finding that a contract rule raised, or whose code has no advice.
_ADVICE_BY_LEVEL: dict[FindingLevel, str] = {
    "reject": "Compare the line with the rule. Fix the producer, or change the rule if the data is correct.",
    "incomplete": "Find out why the producer wrote incomplete records. In exports, their `_rd_complete` is false.",
    "warn": "Inspect the line to check that the producer measures this value correctly.",
    "info": "No action is required.",
}
# RD-SHAPE also has causes other than a wrong type, which its `got` tells apart.
_SHAPE_ADVICE_BY_GOT = {
    "more": "Have the producer write smaller records, or raise this limit under the contract's `limits`.",
    "a key twice, with different values": "Have the producer write each key once.",
}
_DUPLICATES_ADVICE = "set `duplicates` in the contract, so that one copy of each id is kept."
_REPLACE_OPTIONS = "--replace --why 'the file was corrected'"
_REVALIDATION_ADVICE = "Then ingest again. If a file was corrected, add `--replace` and `--why`."
_REPLACE_ADVICE = "If one copy is incorrect, correct or remove its line, and ingest that file's day again."
_WITHDRAW_ADVICE = (
    "Only if a whole read is incorrect, withdraw it, which drops all of its records. Preview that for {reads}. "
    "To apply it, replace `--dry-run` with `--why` and a reason."
)
_ADVICE_BY_DAY_STATUS: dict[DayStatus, str] = {
    "quiet": (
        "The source was read, and had no records. If nothing happened on that day, no action is required. "
        "Otherwise have the records delivered, and ingest them."
    ),
    "pending": "The day is not over, so an export has only the records so far. Ingest it again after it ends.",
    "not_read": "The day has not been ingested since it ended. Ingest it.",
    "withdrawn": "The day's reads were withdrawn. Ingest a corrected file, or restore the read.",
}
_UNDATED_DAY_ADVICE = (
    "Nothing was read on that day, so an export has no records for it. "
    "Records belong to the day on which they are read: ingest at least daily."
)
_DELETED_DAY_ADVICE = "The day's records have expired or were erased, so an export has none of them."
_LOW_COVERAGE_ADVICE = "Find out whether records were lost or the `totals` file is wrong, and ingest any that arrive."
_EXCESS_COVERAGE_ADVICE = "There are more ids than requests, so check the `totals` file."
# For a check whose problem is in no finding, source, anomaly or aggregate.
_ADVICE_BY_CHECK = {
    "registry": "List each field of the schema under the contract's `fields`, and no other.",
    "reads_usable": "Have the missing data delivered and ingest it, or correct the dataset's `expect`.",
}
_DEFAULT_CHECK_ADVICE = "Correct what the message names, in the data or in the contract, and validate again."
_REPAIR_DAMAGED_LINES = "Repair the damaged lines, or have the file sent again."
_ADVICE_BY_READ_STATE: dict[ReadState, str] = {
    "partial": f"Some lines could not be parsed; the others were validated. {_REPAIR_DAMAGED_LINES}",
    "corrupt": "No line is valid JSON. Convert the file to JSON Lines, or have it sent again.",
    "missing": "The file was not found. Check the path, and that the file was delivered.",
    "unreadable": "The file could not be read. Check that it is a regular file and that you have read permission.",
    "skipped": "The file was not read. Rename or unpack it, change `files` to match it, or list it in `ignore_files`.",
    "empty": "The file has zero bytes. Check that its delivery finished. For no records, give it one blank line.",
    "wrong_guard": (
        "The first line does not start with the contract's `guard`, so no record was read. "
        "Check that this is the correct file and the correct `guard`."
    ),
    "malformed": "The supplied read has an invalid structure, so no record was read. Correct the supplied read.",
}
_REWRITE_ADVICE = (
    "The file was rewritten after it was ingested, or new format settings skip some of its records. "
    "Use --replace if it corrects the earlier records, or --add if it is new data."
)
_ANOMALY_ADVICE = (
    "If the data is incorrect, have it corrected and ingest the day again. Otherwise acknowledge the day, "
    "and add `--new-baseline` if the change will last."
)
_LASTING_ANOMALY_ADVICE = "If the change is intended, make its first day the new baseline."
# The finding families for which `contract suggest` can propose a schema change.
_SCHEMA_FAMILIES = ("Structure", "Allowlist", "Schema")
# Short enough that a whole command fits in `MAX_TEXT_LENGTH`.
_MAX_ARGUMENT_LENGTH = MAX_TEXT_LENGTH // 3
_MAX_LISTED_FIELDS = 5


class Advice(NamedTuple):
    text: str  # Code goes between backticks.
    commands: tuple[str, ...] = ()  # Each runs as it is, in the project's directory.
    next_steps: tuple[Advice, ...] = ()  # Further remedies, the least destructive first.

    def list_steps(self) -> list[Advice]:
        return [self, *self.next_steps]


@dataclass(frozen=True)
class Advisor:
    """Builds advice whose commands select the dataset, the days and the snapshot of `report`."""

    report: Report
    is_pinned: bool = False  # The user selected the report's commit.

    @property
    def has_ledger(self) -> bool:
        """False for a report from `check`, which stores nothing, so commands that read a ledger do not apply."""
        return self.report.dataset is not None or self.report.commit is not None

    @property
    def is_historical(self) -> bool:
        """True if the problems may already be fixed, in which case no command that fixes them is given."""
        return self.is_pinned or bool(self.report.as_of)

    def get_finding_advice(self, finding: FindingReport) -> Advice:
        text = _get_finding_advice_text(finding)
        commands = self._build_explain_commands(finding) if finding.level != "info" else ()
        if finding.code == "RD-CONFLICT":
            return Advice(text, commands, self._list_conflict_remedies(finding))
        if finding.rule is None and finding.family in _SCHEMA_FAMILIES and finding.got not in _SHAPE_ADVICE_BY_GOT:
            commands += self._build_repair_commands("contract suggest", finding.days)
        if (
            finding.level == "reject"
            and finding.days
            and (ingest_commands := self._build_ingest_commands(finding.days))
        ):
            return Advice(text, commands, (Advice(_REVALIDATION_ADVICE, ingest_commands),))
        return Advice(text, commands)

    def get_source_advice(self, source: SourceProblem) -> Advice:
        """Return the advice for `source`. Its text is empty if there is nothing to repair."""
        days = [source.day] if source.day else []
        if source.awaits_decision:
            return Advice(_REWRITE_ADVICE, self._build_ingest_commands(days, _REPLACE_OPTIONS, "--add"))
        if source.state not in _ADVICE_BY_READ_STATE and not source.damaged_lines:
            commands = self._build_restore_commands([source])
            return Advice("Ingest a corrected file, or undo the withdrawal." if commands else "", commands)
        text = _ADVICE_BY_READ_STATE.get(source.state, _REPAIR_DAMAGED_LINES)
        return Advice(f"{text} Then ingest it again.", self._build_ingest_commands(days)) if days else Advice(text)

    def get_anomaly_advice(self, period: AnomalyPeriod) -> Advice:
        """Return the advice for `period`. Its text is empty if it is acknowledged, or the report is historical."""
        if period.is_acknowledged or self.is_historical:
            return Advice("")
        if period.last_day > period.first_day:
            text, options = _LASTING_ANOMALY_ADVICE, "--why 'the change is intended' --new-baseline"
        else:
            text, options = _ANOMALY_ADVICE, "--why 'the data is correct'"
        return Advice(text, self._build_repair_commands("acknowledge", [period.first_day], options))

    def get_day_advice(self, days: Sequence[DayReport]) -> Advice:
        """Return the advice for the status and the coverage that consecutive `days` share. It may be empty."""
        day = days[0]
        if day.status == "not_read" and not self.report.has_dated_files:
            return Advice(_UNDATED_DAY_ADVICE)
        text = _LOW_COVERAGE_ADVICE if day.has_low_coverage and day.status != "not_read" else ""
        if day.is_deleted:
            return Advice(_DELETED_DAY_ADVICE)
        text = text or _ADVICE_BY_DAY_STATUS.get(day.status, "")
        commands = self._build_ingest_commands([day.day, days[-1].day]) if text else ()
        if day.status == "withdrawn":
            dates = {day.day for day in days}
            commands += self._build_restore_commands([source for source in self.report.stores if source.day in dates])
        if day.coverage.status == "over_100":
            text = f"{text} {_EXCESS_COVERAGE_ADVICE}".lstrip()
        return Advice(text, commands)

    def get_check_advice(self, check_id: str) -> Advice:
        """Return the advice for a check whose problem is in no finding, source, anomaly or aggregate."""
        return Advice(_ADVICE_BY_CHECK.get(check_id, _DEFAULT_CHECK_ADVICE))

    def build_query_command(self, subcommand: str, options: str = "", days: Sequence[DayReport] = ()) -> str:
        """Return a command that reads the report's snapshot, for `days` or else for all of its days."""
        report = self.report
        snapshot_options = [
            f"--commit {report.commit}" if self.is_pinned else "",
            f"--as-of {shlex.quote(report.as_of)}" if report.as_of else "",
        ]
        return self.build_command(subcommand, [day.day for day in days or report.days], *snapshot_options, options)

    def build_export_command(self, days: Sequence[DayReport]) -> str:
        file_name = f"kept-{self.report.dataset}-{days[0].day}.parquet"
        return self.build_query_command("export", f"-o {shlex.quote(file_name)}", days)

    def build_command(self, subcommand: str, days: Sequence[date], *options: str) -> str:
        """Return a command for the report's dataset, and for the range from the first to the last of `days`."""
        dataset = shlex.quote(self.report.dataset) if self.report.dataset else ""
        day_options = ""
        if days:
            day_options = f"--day {days[0]}" if days[0] == days[-1] else f"--from {days[0]} --to {days[-1]}"
        return " ".join(filter(None, ["readiness", subcommand, dataset, day_options, *options]))

    def _build_restore_commands(self, sources: Sequence[SourceProblem]) -> tuple[str, ...]:
        read_ids = () if self.is_historical else filter(None, (source.withdrawn_read for source in sources))
        return tuple(f"readiness restore {read_id} --why 'the withdrawal was a mistake'" for read_id in read_ids)

    def _list_conflict_remedies(self, finding: FindingReport) -> tuple[Advice, ...]:
        diagnosis, remedies = self.report.conflicts, []
        if diagnosis and diagnosis.causes:
            commands = self._build_repair_commands("contract suggest", finding.days, "--duplicates-only")
            text = f"If they are {' or '.join(diagnosis.causes)}, {_DUPLICATES_ADVICE}"
            remedies.append(Advice(text, commands))
            if diagnosis.causes == ["retries"]:  # No copy is incorrect.
                return tuple(remedies)
        if not (diagnosis and diagnosis.pairs and self.has_ledger) or self.is_historical:
            return (*remedies, Advice("If one copy is incorrect, correct it at its source."))
        return (*remedies, *self._list_pair_remedies(diagnosis.pairs[0]))

    def _list_pair_remedies(self, pair: ConflictPair) -> Iterator[Advice]:
        """The side that is more probably incorrect is first: a rejected copy, or else the later one."""
        sides = sorted([pair.later, pair.earlier], key=attrgetter("is_valid"))
        commands = [
            command
            for side in sides
            if side.is_file and side.day
            for command in self._build_ingest_commands([side.day], _REPLACE_OPTIONS)
        ]
        if commands:
            yield Advice(_REPLACE_ADVICE, tuple(dict.fromkeys(commands)))
        if pair.later.read != pair.earlier.read or not commands:
            suspects = {side.read: side.day for side in sides if side.is_valid == sides[0].is_valid}
            reads = " or ".join(f"read {read_id} of {day}" for read_id, day in suspects.items())
            previews = tuple(f"readiness withdraw {read_id} --dry-run" for read_id in suspects)
            yield Advice(_WITHDRAW_ADVICE.format(reads=reads), previews)

    def _build_repair_commands(self, subcommand: str, days: Sequence[date], *variants: str) -> tuple[str, ...]:
        """Return one command for each of the option `variants`, or none if the report's problems cannot be repaired."""
        if self.is_historical or not self.has_ledger:
            return ()
        return tuple(self.build_command(subcommand, days, options) for options in variants or [""])

    def _build_ingest_commands(self, days: Sequence[date], *variants: str) -> tuple[str, ...]:
        """A source without `{day}` can only be read as it is today."""
        return self._build_repair_commands("ingest", days if self.report.has_dated_files else [], *variants)

    def _build_explain_commands(self, finding: FindingReport) -> tuple[str, ...]:
        """Return the command for the first example whose id no renderer would escape or truncate, if there is one."""
        dataset = self.report.dataset
        dataset_option = f" --dataset {shlex.quote(dataset)}" if dataset else ""
        for example in finding.examples if self.has_ledger else ():
            if example.id is None or not example.id.isprintable():
                continue
            if len(id_argument := shlex.quote(example.id)) <= _MAX_ARGUMENT_LENGTH:
                if example.id.startswith("-"):
                    return (f"readiness explain{dataset_option} -- {id_argument}",)
                return (f"readiness explain {id_argument}{dataset_option}",)
        return ()


def describe_conflicts(diagnosis: ConflictDiagnosis) -> str:
    """Return the fields that differ and the probable causes as sentences, or "" if neither is known."""
    names = [f"`{path}`" for path in diagnosis.fields]
    differences = [join_truncated(names, _MAX_LISTED_FIELDS)] if names else []
    differences += ["keys that the schema does not list"] if diagnosis.has_unlisted_fields else []
    sentences = [f"The copies differ in {', and in '.join(differences)}."] if differences else []
    sentences += [f"The conflicts look like {' and '.join(diagnosis.causes)}."] if diagnosis.causes else []
    return " ".join(sentences)


def _get_finding_advice_text(finding: FindingReport) -> str:
    if finding.code == "RD-SHAPE" and finding.got in _SHAPE_ADVICE_BY_GOT:
        return _SHAPE_ADVICE_BY_GOT[finding.got]
    if finding.rule is None or finding.code == "RD-RULE-LIMIT":
        if finding.code in _ADVICE_BY_CODE:
            return _ADVICE_BY_CODE[finding.code]
        for extension in get_reporting_extensions():
            if finding.code in extension.finding_advice:
                return extension.finding_advice[finding.code]
    return _ADVICE_BY_LEVEL[finding.level]

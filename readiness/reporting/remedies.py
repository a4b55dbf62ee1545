"""Map each check to the entries of a report that explain its result, and say what to do about it.

An entry is a finding (a problem in a record), a source with a problem, a period of anomalies or an unmet aggregate.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from readiness.common.timestamps import list_days
from readiness.model.aggregates import AGGREGATES_CHECK, AggregateViolation
from readiness.model.report import DayReport, FindingReport, Report, SourceProblem
from readiness.reporting.anomalies import AnomalyPeriod

_CHECKS_BY_CODE = {
    "RD-CONFLICT": "no_conflicts",
    "RD-AVAIL-UNKNOWN": "availability",
    "RD-W-AVAIL-ORDER": "availability",
    "RD-W-SYNTH-MARK": "provenance",
    "RD-W-COLUMN": "records_valid",
    "RD-W-RETAIN": "records_valid",
    "RD-W-TIME-UNIT": "records_valid",
}
_CHECKS_BY_LEVEL = {"reject": "records_valid", "incomplete": "records_complete"}


def get_finding_check(finding: FindingReport) -> str | None:
    """Return the id of the built-in check that `finding` makes fail or warn, if there is one."""
    return _CHECKS_BY_CODE.get(finding.code) or _CHECKS_BY_LEVEL.get(finding.level)


def list_conflicting_days(report: Report, days: Sequence[DayReport]) -> list[date]:
    """Return the other days on which the report's sample has a copy that conflicts with one on `days`."""
    dates = {day.day for day in days}
    day_pairs = ({pair.earlier.day, pair.later.day} for pair in (report.conflicts.pairs if report.conflicts else ()))
    return sorted({day for pair in day_pairs if pair & dates for day in pair - dates if day})


def get_source_checks(source: SourceProblem) -> list[str]:
    """Return the ids of the checks that `source` can make fail or warn."""
    check_ids = ["lines_open"] if source.damaged_lines else []
    return check_ids if source.state == "partial" and not source.awaits_decision else [*check_ids, "reads_usable"]


class RemedyLink(NamedTuple):
    section: str  # The singular name of the entry's list.
    position: int  # In that list, from 1.
    action: str
    subject: str


@dataclass(frozen=True)
class RemedyIndex:
    """The entries of a page, each list in the order in which it is shown."""

    findings: Sequence[FindingReport]
    sources: Sequence[SourceProblem]
    periods: Sequence[AnomalyPeriod]
    violations: Sequence[AggregateViolation]
    gates_by_rule: Mapping[str | None, str | None]

    def list_links(self, check_id: str, days: Sequence[DayReport] = ()) -> list[RemedyLink]:
        """Return the links to the entries behind a check's result on `days`, or else in the whole report."""
        keys: list[date | None] = [day.day for day in days] if days else [None]
        return list(dict.fromkeys(link for key in keys for link in self._links.get((check_id, key), ())))

    @cached_property
    def _links(self) -> dict[tuple[str | None, date | None], list[RemedyLink]]:
        """By check id and day. The day None has the links of all days."""
        links = defaultdict(list)

        def add_link(link: RemedyLink, check_ids: Sequence[str | None], days: Sequence[date | None]) -> None:
            for key in {(check_id, day) for check_id in check_ids for day in (*days, None)}:
                links[key].append(link)

        for position, finding in enumerate(self.findings, 1):
            action = "Resolve" if finding.code == "RD-CONFLICT" else "Fix"
            subject = " ".join(filter(None, [finding.code, finding.rule or finding.path]))
            check_ids = [get_finding_check(finding), self.gates_by_rule.get(finding.rule)]
            add_link(RemedyLink("finding", position, action, subject), check_ids, finding.days)
        for position, source in enumerate(self.sources, 1):
            action = "Locate" if source.state == "missing" else "Repair"
            action = "Decide on" if source.awaits_decision or source.withdrawn_read else action
            add_link(RemedyLink("source", position, action, source.store), get_source_checks(source), [source.day])
        for position, period in enumerate(self.periods, 1):
            check_ids = [anomaly.check for anomaly in period.anomalies if not anomaly.acknowledged]
            link = RemedyLink("anomaly", position, f"Review the anomalies of {period.first_day}", "")
            add_link(link, check_ids, list_days(period.first_day, period.last_day))
        for position, violation in enumerate(self.violations, 1):
            add_link(RemedyLink("aggregate", position, "Review", violation.name), [AGGREGATES_CHECK], [violation.day])
        return links

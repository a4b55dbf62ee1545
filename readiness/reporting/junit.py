"""Render reports and contract diffs as JUnit XML, which CI systems show as test results.

A document has a failure exactly if its command exits with status 1. It has no value from a record.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple
from xml.etree import ElementTree

from readiness.model.report import CheckResult, Report
from readiness.reporting.formatting import escape_control_characters, format_check_name
from readiness.reporting.redaction import remove_record_values
from readiness.reporting.text import render_text

if TYPE_CHECKING:
    from readiness.contract.versions import ContractDiff

_TAGS_BY_RESULT = {"fail": "failure", "error": "error", "not_assessed": "skipped"}
_COUNT_ATTRIBUTES = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class JunitCase(NamedTuple):
    name: str
    result: CheckResult | Literal["error"]
    message: str
    details: str = ""


def render_junit(suites: Mapping[str, Iterable[JunitCase]]) -> str:
    """Render one test suite for each entry of `suites`. JUnit has no warning, so `warn` passes with its message."""
    root = ElementTree.Element("testsuites", name="readiness")
    for suite_name, cases in suites.items():
        suite = _add_element(root, "testsuite", name=suite_name)
        for case in cases:
            element = _add_element(suite, "testcase", classname=suite_name, name=case.name)
            if tag := _TAGS_BY_RESULT.get(case.result):
                _add_element(element, tag, case.details, message=case.message)
            else:
                _add_element(element, "system-out", f"{case.result}: {case.message}\n{case.details}".rstrip())
    for parent in (root, *root):
        parent.set("tests", str(len(parent.findall(".//testcase"))))
        for tag, attribute in _COUNT_ATTRIBUTES.items():
            parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def render_report_junit(report: Report) -> str:
    return render_junit({report.dataset or report.contract.name: iterate_report_cases(report)})


def iterate_report_cases(report: Report) -> Iterator[JunitCase]:
    """Yield a case for each check of the whole range. A failure has the text report, with its files and lines."""
    report_text = render_text(remove_record_values(report))
    for check in report.checks:
        details = report_text if check.result == "fail" else ""
        yield JunitCase(format_check_name(check.id), check.result, check.seen, details)


def iterate_diff_cases(diff: ContractDiff) -> Iterator[JunitCase]:
    """Yield a case for the version increment, and one for the other reasons to refuse the new contract."""
    changes = "\n".join(escape_control_characters(change) for change in diff.changes)
    if diff.old_version and diff.new_version:
        message = f"the version goes from {diff.old_version} to {diff.new_version}, and must be at least {diff.needs}"
        yield JunitCase("version", "pass" if diff.sufficient else "fail", message, changes)
    else:
        yield JunitCase("version", "not_assessed", "a contract has no `version`", changes)
    yield JunitCase("obstacles", "fail" if diff.obstacles else "pass", " ".join(diff.obstacles) or "none")


def _add_element(parent: ElementTree.Element, tag: str, text: str = "", **attributes: str) -> ElementTree.Element:
    """Escape non-printable characters, most of which XML 1.0 cannot represent. ElementTree escapes the markup."""
    escaped_attributes = {name: escape_control_characters(value) for name, value in attributes.items()}
    element = ElementTree.SubElement(parent, tag, escaped_attributes)
    element.text = "\n".join(map(escape_control_characters, text.split("\n")))
    return element

"""Assertions for the tests of a program that produces records."""

from collections.abc import Iterator

from readiness.api.check import CheckInput, check
from readiness.common.output_files import PathLike
from readiness.contract import Contract
from readiness.model.report import Report
from readiness.reporting.text import render_text
from readiness.sources.in_memory import ArrowStream

__all__ = ["assert_valid"]

_NO_RECORDS_MESSAGE = "expected at least one record, and got none"


def assert_valid(records: CheckInput, contract: PathLike | Contract) -> Report:
    """Assert that `records` satisfy `contract`.

    Args:
        records: Anything that `readiness.check` takes: dicts, a data frame or another Arrow stream, or paths.
        contract: A loaded contract, a bundled name, a contract's directory or file, or a schema file.

    Returns:
        The report, which may have warnings.

    Raises:
        AssertionError: If there is no record, one is excluded or damaged, or the verdict is `fail`. The message is the
            report.
        ContractError: If the contract does not load.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if isinstance(records, Iterator) and not isinstance(records, ArrowStream):
        records = list(records)
    if isinstance(records, list | tuple) and not records:  # `check` would take that for no paths.
        raise AssertionError(_NO_RECORDS_MESSAGE)
    report = check(records, contract=contract)
    counts = report.counts
    if not counts.processed:
        raise AssertionError(f"{_NO_RECORDS_MESSAGE}\n{render_text(report)}")
    if report.verdict == "fail" or counts.excluded or counts.damaged_lines:
        raise AssertionError(f"the records do not satisfy the contract {report.contract.name}\n{render_text(report)}")
    return report

"""Request coverage, and the `totals` file that gives its denominators.

*Coverage* is a day's number of distinct record ids, including those of invalid records, divided by the number of
requests that the user's CSV file states for that day. `workspace` is a temporary project with a clock that the test
moves and one dataset, `events`, whose records have a string `id` and an integer `n`, so `make_record("b", "text")` is
invalid.
"""

from datetime import date

import pytest

import readiness
from readiness.config.totals import read_totals
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

EXPECTED_TOTALS = {date(2026, 9, 1): 1200, date(2026, 9, 13): 7}


@pytest.mark.parametrize(
    "content",
    [
        b"day,total\n2026-09-01,1200\n2026-09-13,7",
        b"\xef\xbb\xbfDay,Total\r\n2026-09-01,1200\r\n\r\n2026-09-13,7\r\n,\r\n",
        b"sep=;\nday;total\n01.09.2026;1200,0\n13.09.2026;7\n",
        b"total\tnote\tday\n1 200\tcaf\xe9\t2026/09/01\n7\t\t2026/09/13\n",
        b'Requests by day,\n,\n"day","total"\n9/1/2026,"1,200"\n9/13/2026,7\nTotal,"1,207"\n',
        b"day,total\n2026-09-01,1.200E+03\n2026-09-13,7.00E+00\n",
        b"day, total\n01/09/2026, 1200.0\n13/09/2026, 7\n14/09/2026,\n",
        b"day,total\r2026-09-01 00:00:00,1200\r13-Sep-26,7\r2026-09-01,1200\r",
    ],
)
def test_read_totals_accepts_spreadsheet_export_formats(tmp_path, content):
    (tmp_path / "totals.csv").write_bytes(content)
    assert read_totals(tmp_path / "totals.csv") == EXPECTED_TOTALS


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"day,total\n01/09/2026,5\n", ":2: `01/09/2026` could be day first or month first"),
        (b"day;total\n2026-09-01;1.200\n", ":2: `1.200` could have a thousands separator"),
        (b"day,total\n2026-09-01,1,200\n", ":2: more cells than the header"),
        (b"day,total\n2026-09-01,5\n2026-09-01,6\n", ":3: 2026-09-01 is given twice"),
        (b"day,total\n2026-09-01,1.2E+06\n", ":2: `1.2E\\+06` may have been rounded"),
        (b"day,total\n2026-09-01,-5\n", ":2: `-5` is not a whole number"),
        (b"day,total\n2026-09-01,1.25E+01\n", ":2: `1.25E\\+01` is not a whole number"),
        (b"day,total\n,requests\n", ":2: the row has no day"),
        (b"day,total\n46266,5\n", ":2: `46266` is not a day"),
        (b"date,count\n2026-09-01,5\n", "no header with the columns `day` and `total`"),
        ("day,total\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_ambiguous_or_invalid_totals_file_aborts_ingest(workspace, content, expected_message):
    (workspace.directory / "totals.csv").write_bytes(content)
    workspace.write_settings(totals="totals.csv")
    workspace.write_log(DAY, make_record("a"))
    with pytest.raises(readiness.SettingsError, match=expected_message):
        workspace.ingest()
    assert workspace.project.audit() == []


def test_coverage_is_distinct_id_count_over_total_where_both_are_known(workspace):
    (workspace.directory / "totals.csv").write_text(f"day,total\n{DAY},4\n{NEXT_DAY},1\n{THIRD_DAY},9\n")
    workspace.write_settings(totals="totals.csv", end="2026-09-04")
    workspace.write_log(DAY, make_record("a"), make_record("a"), make_record("b", "text"))
    workspace.write_log(NEXT_DAY, make_record("c"), make_record("d"))
    workspace.write_log("2026-09-04", make_record("e"))
    report = workspace.events.ingest()
    day_coverage = [(day.coverage.status, day.coverage.share) for day in report.days]
    assert day_coverage == [("known", 0.5), ("over_100", 2), ("not_known", None), ("not_known", None)]
    assert (report.coverage.status, report.coverage.share, report.coverage.days_known) == ("over_100", 0.8, 2)

"""Comparison of a ledger that had failures or concurrent writers with one that had neither.

The *ledger* is the project's store: a SQL database (the *catalog*) and Parquet files. A report's `fingerprint` is a
hash of its valid, deduplicated records. An *orphan* file is one that no commit references. The `publish` setting names
a directory with a Parquet copy of the records.
"""

import pyarrow.parquet as pq


def assert_matches_reference(workspace, reference_report):
    """Assert that `workspace` has the records of `reference_report`, no orphan files and an up-to-date `publish`."""
    report = workspace.events.report()
    assert (report.fingerprint, report.counts) == (reference_report.fingerprint, reference_report.counts)
    verification = workspace.project.verify()
    assert verification.problems == []
    assert len(list((workspace.directory / ".readiness").rglob("*.parquet"))) == verification.files
    if publish := workspace.events.settings.publish:
        withheld_days = {day.day for day in report.days if day.verdict == "fail" and not publish.include_failed}
        expected_rows = [row for row in workspace.read_rows() if row["_rd_day"] not in withheld_days]
        directory = workspace.directory / publish.path
        published_ids = [
            record_id
            for path in directory.rglob("*")
            if path.is_file()
            for record_id in pq.ParquetFile(path).read()["id"].to_pylist()
        ]
        assert sorted(published_ids) == sorted(row["id"] for row in expected_rows)
        row_counts = pq.read_table(f"{directory}.status.parquet")["row_count"].to_pylist()
        assert sum(row_counts) == len(expected_rows)

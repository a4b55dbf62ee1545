"""After each step of a random history, Polars reads from the Delta table what `export` gives."""

import os
import random
from contextlib import suppress

import polars
import pytest
from polars.testing import assert_frame_equal

import readiness
from readiness_tests.export.delta_tables import DELTA_PUBLISH, get_table_path, open_table, read_export, read_table
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, THIRD_DAY, make_record, read_all_stored_bytes

DAYS = [DAY, NEXT_DAY, THIRD_DAY]
SEED_COUNT = int(os.environ.get("READINESS_TEST_MODEL_RUNS", 2))


class RandomHistory:
    """Without `include_failed`, no record is repeated on another day, since `export` promotes no repeat."""

    def __init__(self, workspace, seed, include_failed):
        self.workspace, self.random, self.include_failed = workspace, random.Random(seed), include_failed
        self.records, self.withdrawn_reads, self.erased_ids, self.added_columns = [], [], [], {}

    def make_records(self):
        records = [
            make_record(f"id-{len(self.records) + index}-end", at=f"{self.random.choice(DAYS)}T00:00:00Z")
            for index in range(self.random.randint(1, 3))
        ]
        if self.records and self.random.random() < 0.4:
            is_repeat = self.include_failed and self.random.random() < 0.5
            records.append(self.random.choice(self.records) | ({} if is_repeat else {"n": len(self.records) + 1}))
        self.records += records
        return records

    def append_records(self):
        self.workspace.append_log(day := self.random.choice(DAYS), *self.make_records())
        self.workspace.ingest(day)

    def replace_file(self):
        self.workspace.write_log(day := self.random.choice(DAYS), *self.make_records())
        self.workspace.ingest(day, replace=True, why="test")

    def withdraw_read(self):
        self.workspace.events.withdraw(read := self.random.randint(1, 4), why="test")
        self.withdrawn_reads.append(read)

    def restore_read(self):
        if self.withdrawn_reads:
            self.workspace.events.restore(self.withdrawn_reads.pop(), why="test")

    def erase_record(self):
        self.erased_ids.append(self.random.choice(self.records)["id"])
        self.workspace.events.erase(f"id = '{self.erased_ids[-1]}'", why="test")

    def expire_records(self):
        self.workspace.advance_clock(days=1)
        self.workspace.events.expire(yes=True)

    def add_column(self):
        self.added_columns[f"added_{len(self.added_columns)}"] = {"type": "boolean"}
        schema = SCHEMA | {"properties": SCHEMA["properties"] | self.added_columns}
        self.workspace.write_contract(schema, version=f"1.{len(self.added_columns)}.0")
        self.workspace.ingest(self.random.choice(DAYS))

    def run_steps(self):
        """Yield after each step. Every kind of step occurs."""
        steps = [self.replace_file, self.withdraw_read, self.erase_record, self.expire_records, self.add_column]
        steps += [self.append_records] * 2
        self.random.shuffle(steps)
        steps.insert(self.random.randint(steps.index(self.withdraw_read) + 1, len(steps)), self.restore_read)
        for step in [self.append_records] * 3 + steps:
            self.workspace.advance_clock(minutes=1)
            with suppress(readiness.UsageError):  # As for a read that does not exist, or a file that is new.
                step()
            yield


@pytest.mark.parametrize("seed", range(SEED_COUNT))
@pytest.mark.extended
def test_table_equals_export_after_each_step(workspace, seed):
    include_failed = bool(seed % 2)
    workspace.write_settings(publish=DELTA_PUBLISH | {"include_failed": include_failed}, retain="228h")
    history, old_rows, old_version = RandomHistory(workspace, seed, include_failed), None, -1
    for _ in history.run_steps():
        report = workspace.events.report()
        days = [day.day for day in report.days if include_failed or day.verdict != "fail"]
        rows, version = read_table(workspace), next(open_table(workspace).history(1))
        assert_frame_equal(rows, read_export(workspace).filter(polars.col("rd_day").is_in(days)))
        is_changed = old_rows is None or not rows.equals(old_rows)
        assert version["version"] == old_version + is_changed
        assert not is_changed or version["readiness.commit"] == report.commit
        stored_bytes = read_all_stored_bytes(get_table_path(workspace))
        assert not [record_id for record_id in history.erased_ids if record_id.encode() in stored_bytes]
        old_rows, old_version = rows, version["version"]
    assert old_version > 2
    assert workspace.project.verify().problems == []

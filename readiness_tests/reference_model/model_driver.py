"""Applies each action to a dataset and to the reference model, and compares their snapshots.

Scripted scenarios call `ModelDriver` directly, and random_driver.py calls it with random arguments.
"""

import gzip
import itertools
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from readiness_tests.reference_model import model_assertions as assertions
from readiness_tests.reference_model.model import ReferenceModel
from readiness_tests.reference_model.model_events import Commit, Contract, Settings, Source
from readiness_tests.support.workspace import SCHEMA

FILE_DAYS = ("2026-09-06", "2026-09-07", "2026-09-08", "2026-09-09")
MIGRATION_FACTORS = (1000, 100, 10)  # By the number of edits to the migration.
# The model has no event for a commit with one of these actions, so only its time and contract may change a snapshot.
NEUTRAL_ACTIONS = {"settings", "availability", "compact", "rekey", "repair", "upgrade"}
TOLERATED_CHECKS = (*assertions.COMPARED_CHECKS, "availability")
JSON_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Batch(NamedTuple):
    """A supplied read or pushed lines, with what is needed to send them again."""

    source: Source
    records: list
    name: str
    ingested_at: datetime | None = None
    idempotency_key: str | None = None


def serialize_record(record):
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in record._asdict().items()
        if value is not None
    }


def encode_records(records):
    return JSON_ENCODER.encode_lines(list(map(serialize_record, records)))


class ModelDriver:
    """`stream` is None or a (Redis client, `stream` setting) pair."""

    model_type = ReferenceModel

    def __init__(self, workspace, *, stream=None, has_quarantine=True):
        self.workspace = workspace
        self.redis_client, self.stream_setting = stream or (None, None)
        self.model = self.model_type(has_quarantine=has_quarantine)
        self.contract, self.settings, self.migration_edit_count = Contract(), Settings(), 0
        self.sequence = itertools.count()
        self.files = {}  # Lines by (day, file name).
        self.changed_days = set()  # The days whose files have changed since their last ingest.
        self.withdrawable_reads, self.withdrawn_reads = {}, {}  # By read id.
        self.supplied_batches, self.pushed_batches = [], []
        self.commit_actions = []
        self.operation_log = []
        self.write_contract()
        self.write_settings()

    def log_detail(self, message):
        self.operation_log.append(f"      {message}")

    def get_today(self):
        return str(self.workspace.get_time().date())

    # Configuration and source files

    def write_settings(self, **changes):
        settings = self.settings = self.settings._replace(**changes)
        self.log_detail(settings)
        self.workspace.write_settings(
            files="logs/{day}/*",
            start=FILE_DAYS[0],
            end=None,
            publish="published",
            retain=f"{settings.retention.days}d",
            quarantine="3650d" if self.model.has_quarantine else None,
            stream=self.stream_setting,
            tolerate=dict.fromkeys(TOLERATED_CHECKS, 1.0) if settings.is_tolerant else None,
        )

    def write_contract(self, **changes):
        """`n` is in seconds under MAJOR version 1, and in milliseconds under version 2."""
        contract = self.contract._replace(**changes)
        is_migrated = contract.major_version == 2
        contract = self.contract = contract._replace(patch_version=self.migration_edit_count if is_migrated else 0)
        self.log_detail(contract)
        factor = MIGRATION_FACTORS[self.migration_edit_count]
        migration = {"forward": {"n": f"n * {factor}"}, "rollback": {"n": f"n // {factor}"}}
        properties = SCHEMA["properties"] | {"size": {"type": "integer", "maximum": contract.max_size}}
        properties["amount"] = {"type": "number"}
        self.workspace.write_contract(
            SCHEMA | {"properties": properties},
            version=f"2.0.{contract.patch_version}" if is_migrated else f"1.{contract.max_size}.0",
            guard="#",
            fields={"n": {"unit": "ms" if is_migrated else "s"}},
            migration=migration if is_migrated else None,
        )

    def write_file(self, day, name, file_lines):
        self.files[day, name] = file_lines
        self.changed_days.add(day)
        content = file_lines[0] + encode_records(file_lines[1:])
        self.log_detail(f"write {day}/{name}: {content}")
        self.workspace.write_log(f"{day}/{name}", gzip.compress(content) if name.endswith(".gz") else content)

    def create_file(self, day, name, records):
        """Write a file whose header line is unique, so that it is no prefix of another."""
        self.write_file(day, name, [f"#{next(self.sequence)}\n".encode(), *records])

    def append_records(self, day, name, records):
        self.write_file(day, name, [*self.files[day, name], *records])

    def remove_file(self, day, name):
        self.log_detail(f"remove {day}/{name}")
        self.changed_days.add(day)
        self.workspace.get_log_path(f"{day}/{name}").unlink()
        return self.files.pop((day, name))

    def get_day_files(self, day):
        return {name: file_lines for (file_day, name), file_lines in self.files.items() if file_day == day}

    # Writes

    def collect_commits(self):
        """Call after each write. Return (commit, audit entry) for each new commit whose action is not neutral."""
        new_commits, current_time = [], self.workspace.get_time()
        for entry in self.workspace.project.audit()[len(self.model.commits) :]:
            commit_time, factor = datetime.fromisoformat(entry["time"]), MIGRATION_FACTORS[self.migration_edit_count]
            commit = Commit(entry["commit"], commit_time, self.contract, factor, self.settings)
            if entry["action"] not in ("ingest", "rekey") and self.model.commits:  # It keeps the contract in force.
                commit = self.model.commits[-1]._replace(number=commit.number, time=commit_time, settings=self.settings)
            self.log_detail(f"commit {commit.number} ({entry['action']}) at {entry['time']}")
            assert timedelta(0) <= commit.time - current_time < timedelta(milliseconds=1)
            self.model.add_commit(commit)
            self.commit_actions.append(entry["action"])
            if entry["action"] == "clock":
                self.model.correct_clock(commit, current_time)
            elif entry["action"] not in NEUTRAL_ACTIONS:
                new_commits.append((commit, entry))
        assert self.model.commits[-1].settings == self.settings, "the write did not commit the edited settings"
        return new_commits

    def ingest_days(self, first_day, last_day=None, *, stream_records=(), **options):
        """Ingest one day or a range of `FILE_DAYS`, compare the returned report, and return the `ingest` commits."""
        days = [day for day in FILE_DAYS if first_day <= day <= last_day] if last_day else [first_day]
        self.log_detail(f"ingest {days} {options}")
        self.workspace.advance_clock(minutes=1)
        report = self.workspace.events.ingest(start=days[0], end=days[-1], why="test", **options)
        self.changed_days -= set(days)
        # `add` keeps the same copies as an undecided rewrite.
        decisions = {name: options[name] for name in options.keys() & {"replace", "new_form"}}
        new_commits, unread_days = self.collect_commits(), {day for day in days if self.get_day_files(day)}
        for commit, entry in new_commits:
            if any(audit_input["store"].startswith("stream ") for audit_input in entry["inputs"]):
                self.model.ingest_batch(commit, Source(first_day), list(stream_records))
                continue
            for day in days:
                inputs = [item for item in entry["inputs"] if len(days) == 1 or day in item["store"]]
                if inputs:
                    unread_days.discard(day)
                    self.record_file_reads(commit, day, inputs, decisions, entry)
        assert not unread_days, f"no commit read the files of {unread_days}"
        assertions.assert_report_matches(report, self.model.get_snapshot(), self.settings)
        return [commit for commit, _ in new_commits]

    def record_file_reads(self, commit, day, audit_inputs, decisions, audit_entry):
        inputs = {
            item["store"].rpartition("/")[2]: item
            for item in audit_inputs
            if item["change"] not in ("gone", "replayed")
        }
        self.log_detail({name: (item["read"], item["change"]) for name, item in inputs.items()})
        has_expired_copies = self.model.has_expired_copies(day)
        names = [name for name, item in inputs.items() if has_expired_copies and item["change"] == "judged_again"]
        reads = self.model.ingest_day(commit, day, self.get_day_files(day), revalidated_names=names, **decisions)
        for name, read in reads.items():
            read.number = inputs[name]["read"]
            if len(reads) > 1:  # The model has no `add`, on which the files that `replace` selects depend.
                read.replaces &= read.number in (audit_entry.get("decisions") or {}).get("replace", ())
        self.withdrawable_reads |= {inputs[name]["read"]: read for name, read in reads.items() if read.validated_copies}

    def record_batch(self, batch, *, is_supplied):
        """A batch makes a commit unless its latest validation was under the current contract.

        That validation can also be a quarantine replay that accepted nothing, which the model does not record. On a
        day with expired records, a longer `retain` validates it again too.
        """
        new_commits = self.collect_commits()
        expected_counts = {int(batch.source.contract != self.contract)}
        may_be_quarantined = self.model.has_quarantine and not all(map(Contract().accepts_record, batch.records))
        if batch.source.contract and (may_be_quarantined or self.model.has_expired_copies(batch.source.day)):
            expected_counts = {0, 1}
        assert len(new_commits) in expected_counts, f"{len(new_commits)} commits, expected {expected_counts}"
        for commit, entry in new_commits:
            read = self.model.ingest_batch(
                commit, batch.source, batch.records, is_supplied=is_supplied, supplied_time=batch.ingested_at
            )
            read.number = entry["inputs"][0]["read"]
            self.withdrawable_reads[read.number] = read

    def supply_batch(self, batch):
        read = {"store": batch.name, "day": batch.source.day, "state": "ok"}
        read["records"] = [serialize_record(record) for record in batch.records]
        if batch.ingested_at:
            read["ingested_at"] = batch.ingested_at.isoformat()
        self.log_detail(read)
        report = self.workspace.events.ingest(reads=JSON_ENCODER.encode([read]))
        self.record_batch(batch, is_supplied=True)
        assertions.assert_report_matches(report, self.model.get_snapshot(), self.settings)

    def supply_new_batch(self, day, records, ingested_at):
        self.supplied_batches.append(Batch(Source(day), records, f"supplied-{next(self.sequence)}", ingested_at))
        self.supply_batch(self.supplied_batches[-1])

    def push_batch(self, batch):
        content = encode_records(batch.records)
        self.log_detail(f"key={batch.idempotency_key}: {content}")
        writer = self.workspace.events.writer
        result = writer.ingest_content(content, source_name=batch.name, idempotency_key=batch.idempotency_key)
        assert str(result.day) == batch.source.day
        self.record_batch(batch, is_supplied=False)

    def push_new_batch(self, records, idempotency_key):
        self.pushed_batches.append(Batch(Source(self.get_today()), records, "request", None, idempotency_key))
        self.push_batch(self.pushed_batches[-1])

    def ingest_stream_entries(self, records):
        for record in records:
            entry = {"json": JSON_ENCODER.encode(serialize_record(record))}
            self.log_detail(entry)
            self.redis_client.xadd(self.stream_setting["key"], entry)
        self.ingest_days(self.get_today(), stream_records=records)

    def withdraw(self, read_id, *, with_dry_run=True):
        read = self.withdrawn_reads[read_id] = self.withdrawable_reads.pop(read_id)
        self.log_detail(f"withdraw read {read_id} of commit {read.commit.number}")
        self.workspace.advance_clock(minutes=1)
        dry_run_results = [self.workspace.events.withdraw(read_id, dry_run=True)] if with_dry_run else []
        result = self.workspace.events.withdraw(read_id, why="test")
        self.record_decision(self.model.withdraw_read, read, [result, *dry_run_results])

    def restore(self, read_id):
        read = self.withdrawable_reads[read_id] = self.withdrawn_reads.pop(read_id)
        self.log_detail(f"restore read {read_id} of commit {read.commit.number}")
        self.workspace.advance_clock(minutes=1)
        self.record_decision(self.model.restore_read, read, [self.workspace.events.restore(read_id, why="test")])

    def record_decision(self, add_event, read, results):
        """Each of `results` must count the records that the decision removes from the kept set and adds to it."""
        records_before = self.model.get_kept_contents()
        ((commit, _),) = self.collect_commits()
        add_event(commit, read)
        records_after = self.model.get_kept_contents()
        expected_counts = len(records_before - records_after), len(records_after - records_before)
        for result in results:
            assert (result.retracted, result.restored) == expected_counts, f"{result}, expected {expected_counts}"

    def erase_id(self, record_id):
        self.log_detail(f"erase id {record_id}")
        self.workspace.events.erase(f"_rd_id = '{record_id}'", why="test")
        self.collect_commits()
        self.model.erase_id(record_id)

    def erase_note(self, note):
        """Changed files are ingested first, because the model does not define which lines `erase` finds in them."""
        for day in sorted(self.changed_days):
            self.ingest_days(day)
        self.log_detail(f"erase note {note}")
        self.workspace.events.erase(f"note = '{note}'", why="test")
        self.collect_commits()
        file_records = [record for file_lines in self.files.values() for record in file_lines[1:]]
        self.model.erase_records(lambda record: record.note == note, file_records)

    def expire(self):
        self.log_detail(f"expire at {self.workspace.get_time()}")
        self.workspace.events.expire(yes=True)
        # The expiry is decided before its commit, so that commit gives no availability to a record that it deletes.
        self.model.expire_records(self.workspace.get_time() - self.settings.retention)
        self.collect_commits()

    # Comparisons. `commit` pins the snapshot, and `day` selects one day.

    def check_rows(self, *, commit=None, day=None, as_of_time=None):
        selection = {"commit": commit and commit.number, "day": day, "as_of": as_of_time}
        rows = self.model.get_as_of_rows(as_of_time, commit) if as_of_time else self.model.get_snapshot(commit).rows
        expected_rows = {row for row in rows if day in (None, row.day)}
        assertions.assert_rows_equal(self.workspace.read_rows(**selection), expected_rows, f"rows of {selection}")

    def check_report(self, *, commit=None, day=None):
        report = self.workspace.events.report(commit=commit and commit.number, day=day)
        snapshot = self.model.get_snapshot(commit)
        assertions.assert_report_matches(report, snapshot, commit.settings if commit else self.settings)
        assert day or report.counts.processed == len(snapshot.statuses), "the default range omits a day with records"
        return report

    def check_history(self, *, commit=None, day=None):
        """Compare `history` with the as-of snapshot at every effective time."""
        selection = {"commit": commit and commit.number, "day": day}
        history_rows = self.workspace.read_rows(history=True, **selection)
        for as_of_time in self.model.list_effective_times(commit):
            expected_rows = {row for row in self.model.get_as_of_rows(as_of_time, commit) if day in (None, row.day)}
            rows = assertions.select_history_rows(history_rows, as_of_time)
            assertions.assert_rows_equal(rows, expected_rows, f"history of {selection} at {as_of_time}")

    def check_report_and_published_rows(self):
        """Call only after a write: edited settings reach `publish` with the next one."""
        failed_days = [str(day.day) for day in self.check_report().days if day.verdict == "fail"]
        expected_rows = self.model.get_published_rows(failed_days)
        published_rows = assertions.read_published_rows(self.workspace.directory / "published")
        assertions.assert_rows_equal(published_rows, expected_rows, "published rows")

    def check_verification(self):
        assert self.workspace.project.verify(recompute=True).problems == []

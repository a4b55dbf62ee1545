"""Seeded random histories: chooses operations and their arguments, and samples the snapshots to compare."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pytest

import readiness
from readiness.storage.cache import clear_cache
from readiness_tests.reference_model.model_driver import FILE_DAYS, MIGRATION_FACTORS, ModelDriver
from readiness_tests.reference_model.model_events import Record

START_TIME = datetime(2026, 9, 10, tzinfo=UTC)  # The initial time of `Workspace`.
# Few ids and few values, so that repeats and conflicts are frequent.
SHARED_RECORDS = [
    *(Record(record_id, 1000) for record_id in "abcd"),
    Record("a", 2000),
    Record("b", "invalid"),
    Record("c", 1000, note="private"),
    Record("e", 1000, note="private", size=1),
    *(Record("exact", 1000, amount=Decimal(f"1234567890.1234567{digits}")) for digits in ("", "891", "892")),
    Record("f", "invalid"),
    Record("g", 1000, size=1),
    Record("h", 1000, size=2),
    Record("old", 1000, at=START_TIME - timedelta(days=20)),
    Record("old", 2000),
    Record("dated", 1000, at=START_TIME - timedelta(days=2)),
    Record("future", 1000, written=START_TIME + timedelta(minutes=6, microseconds=1)),
]
# Small enough that a short history compacts files and merges key files. Replaced files are deleted at once.
TUNING = {"max_unmerged_index_files": 3, "compaction_min_files": 3, "removal_grace_seconds": 0}


class Operation(NamedTuple):
    weight: float
    precondition: object


OPERATIONS = {}


def register_operation(weight=1, precondition=lambda driver: True):
    def register_method(method):
        OPERATIONS[method.__name__] = Operation(weight, precondition)
        return method

    return register_method


class RandomDriver(ModelDriver):
    """Runs one history of the operations in `operation_names`, by default all.

    Every ingest compares the report that it returns. After an operation that commits, the default report, `publish`
    and `sample_count` random snapshots are compared. A fraction of `sample_count` is a probability.
    """

    def __init__(self, workspace, seed, *, operation_names=OPERATIONS, sample_count=0.5, **options):
        workspace.set_tuning(**TUNING)
        super().__init__(workspace, **options)
        self.seed, self.sample_count = seed, sample_count
        self.operation_names = [name for name in OPERATIONS if name in operation_names]
        if not self.redis_client:
            self.operation_names = [name for name in self.operation_names if name != "add_stream_entries"]
        self.random = random.Random(seed)
        self.view_random = random.Random(seed)  # Separate, so that `sample_count` does not change the operations.
        self.recurring_records = []  # Each was written to the files of three or more days.
        self.operation_counts = Counter()
        self.step_count = 0

    # Scheduling

    def run_history(self, min_operation_count=0):
        """Run each operation at least once, and at least `min_operation_count` in total."""
        try:
            self.create_dataset()
            while self.list_pending_operations() or self.step_count < min_operation_count:
                assert self.step_count < min_operation_count + 3 * len(OPERATIONS), (
                    f"preconditions were never met: {self.list_pending_operations()}"
                )
                self.run_operation(self.choose_operation(min_operation_count))
            self.check_rows()
            self.check_verification()
        except Exception as error:
            error.add_note("\n".join([f"Seed {self.seed}. Operations:", *self.operation_log]))
            raise

    def list_pending_operations(self):
        return [name for name in self.operation_names if not self.operation_counts[name]]

    def choose_operation(self, min_operation_count):
        """Choose by weight. Once the remaining steps are needed for coverage, prefer operations that have not run."""
        names = [name for name in self.operation_names if OPERATIONS[name].precondition(self)]
        pending_names = self.list_pending_operations()
        if self.step_count + len(pending_names) >= min_operation_count:
            names = [name for name in names if name in pending_names] or names
        return self.random.choices(names, [OPERATIONS[name].weight for name in names])[0]

    def run_operation(self, name):
        self.step_count += 1
        self.operation_log.append(f"{self.step_count}. {name}")
        self.workspace.advance_clock(minutes=1)
        commit_count = len(self.model.commits)
        getattr(self, name)()
        self.operation_counts[name] += 1
        if len(self.model.commits) > commit_count:
            self.check_report_and_published_rows()
            for _ in range(int(self.sample_count + self.view_random.random())):
                self.check_random_snapshot()

    def check_random_snapshot(self):
        """Compare the rows, the as-of rows, the history or the report, of a random commit and day or of the default."""
        choose = self.view_random.choice
        commit = choose([None, choose(self.model.commits)])
        day = choose([None, choose(FILE_DAYS), choose([source.day for source in self.model.sources])])
        match choose(["rows", "rows", "as_of", "as_of", "history", "report"]):
            case "rows":
                self.check_rows(commit=commit, day=day)
            case "as_of":
                self.check_rows(commit=commit, day=day, as_of_time=choose(self.model.list_effective_times(commit)))
            case "history":
                self.check_history(commit=commit, day=day)
            case "report":
                self.check_report(commit=commit, day=day or (None if commit else choose(FILE_DAYS)))

    # Input generation

    def create_dataset(self):
        self.write_settings(is_tolerant=self.random.random() < 0.7)  # Otherwise few days are published.
        self.recurring_records += [self.generate_unique_record(), self.generate_unique_record()]
        for day in FILE_DAYS:
            self.create_file(day, "log", [*self.recurring_records, *self.generate_records()])
        self.ingest_days(FILE_DAYS[0], FILE_DAYS[-1])

    def generate_unique_record(self, **fields):
        return Record(f"unique-{next(self.sequence)}", 3000, **fields)

    def generate_records(self, *, require_unique=False):
        records = self.random.choices(SHARED_RECORDS, k=self.random.randint(0, 2))
        if self.random.random() < 0.5:
            records.append(self.random.choice(self.recurring_records))
        if require_unique or self.random.random() < 0.6:
            records.append(self.generate_unique_record(note=self.random.choice([None, None, None, "private"])))
        return records

    def generate_pushed_records(self):
        records = self.generate_records(require_unique=True)
        if self.random.random() < 0.3:
            lead_time = timedelta(seconds=self.random.choice([30, 150, 600]))
            records.append(self.generate_unique_record(written=self.workspace.get_time() + lead_time))
        return records

    def choose_file(self, day=None):
        """Return the (day, name) of a random file, which is created if there is no candidate."""
        if keys := [key for key in sorted(self.files) if day in (None, key[0])]:
            return self.random.choice(keys)
        key = day or self.random.choice(FILE_DAYS), f"log-{next(self.sequence)}"
        self.create_file(*key, self.generate_records())
        return key

    def ingest_after_file_change(self, day):
        """Defer some ingests, so that one read sees several changes."""
        if self.random.random() < 0.7:
            self.ingest_days(day, **self.random.choice([{}, {}, {"add": True}, {"replace": True}]))

    def append_and_ingest(self, records):
        day, name = self.choose_file()
        self.append_records(day, name, records)
        self.ingest_days(day)
        return day, name

    # Operations: files

    @register_operation(weight=2)
    def append_to_file(self):
        day, name = self.choose_file()
        self.append_records(day, name, self.generate_records(require_unique=True))
        self.ingest_after_file_change(day)

    def rewrite_file(self, **options):
        day, name = self.choose_file()
        self.write_file(day, name, self.files[day, name][: self.random.randint(1, 3)] + self.generate_records())
        self.ingest_days(day, **options)

    @register_operation()
    def rewrite_file_with_replace(self):
        self.rewrite_file(replace=True)

    @register_operation()
    def rewrite_file_with_add(self):
        self.rewrite_file(add=True)

    @register_operation()
    def rewrite_file_without_decision(self):
        self.rewrite_file()

    @register_operation()
    def rotate_file(self):
        day, name = self.choose_file()
        self.write_file(day, f"rotated-{next(self.sequence)}", self.remove_file(day, name))
        if name == "log":
            self.create_file(day, name, self.generate_records())
        self.ingest_after_file_change(day)

    @register_operation()
    def compress_file(self):
        day, name = self.choose_file()
        self.write_file(day, f"compressed-{next(self.sequence)}.gz", self.remove_file(day, name))
        self.ingest_after_file_change(day)

    @register_operation(weight=0.5)
    def delete_file(self):
        day, name = self.choose_file()
        self.remove_file(day, name)
        self.ingest_after_file_change(day)

    @register_operation()
    def reingest_day(self):
        self.ingest_days(self.random.choice(sorted({*FILE_DAYS, *(source.day for source in self.model.sources)})))

    @register_operation(weight=0.5)
    def reingest_unchanged_range(self):
        first_day, last_day = sorted(self.random.sample(FILE_DAYS, 2))
        self.choose_file(first_day)
        self.ingest_days(first_day, last_day)
        commit_count = len(self.ingest_days(first_day, last_day))
        assert commit_count == 1, f"the ingest of an unchanged range made {commit_count} commits"

    # Operations: records that recur on three or more days

    @register_operation(weight=2)
    def repeat_record_across_days(self):
        """The days are ingested in random order, so that the first copy can move to an earlier day."""
        self.recurring_records.append(self.generate_unique_record(size=self.random.choice([None, None, 1])))
        for day in self.random.sample(FILE_DAYS, 3):
            self.append_records(*self.choose_file(day), self.recurring_records[-1:])
            self.ingest_days(day)

    @register_operation(weight=2)
    def add_conflict_with_recurring_record(self):
        self.append_and_ingest([self.random.choice(self.recurring_records)._replace(n=4000)])
        self.check_rows(day=self.view_random.choice(FILE_DAYS))

    def list_recurring_read_ids(self):
        recurring_ids = {record.id for record in self.recurring_records}
        return [
            read_id
            for read_id, read in self.withdrawable_reads.items()
            if any(record.id in recurring_ids for record in read.validated_records)
        ]

    @register_operation(weight=3, precondition=list_recurring_read_ids)
    def withdraw_recurring_record(self):
        """Prefer the read with the first copy, or the latest read, which may have added a conflict."""
        read_ids = sorted(self.list_recurring_read_ids())
        self.withdraw(self.random.choice([read_ids[0], read_ids[-1], self.random.choice(read_ids)]), with_dry_run=False)
        self.check_rows(day=self.view_random.choice(FILE_DAYS))

    # Operations: supplied reads, pushed lines and stream entries

    @register_operation(weight=2)
    def supply_backdated_read(self):
        """The timestamp is 30 seconds before an earlier event or the current time, and within `retain`."""
        current_time = self.workspace.get_time()
        min_time = current_time - self.settings.retention + timedelta(days=1)
        times = [time for time in self.model.list_effective_times() if time > min_time] or [current_time]
        ingested_at = self.random.choice(times) - timedelta(seconds=30)
        records = [*self.generate_records(require_unique=True), self.random.choice(self.recurring_records)]
        records[-1] = records[-1]._replace(n=self.random.choice([records[-1].n, 4000]))
        self.supply_new_batch(self.random.choice(FILE_DAYS), records, ingested_at)
        self.check_history()

    @register_operation()
    def supply_read_without_timestamp(self):
        self.supply_new_batch(self.random.choice(FILE_DAYS), self.generate_records(require_unique=True), None)

    @register_operation(precondition=lambda driver: driver.supplied_batches)
    def repeat_supplied_read(self):
        self.supply_batch(self.random.choice(self.supplied_batches))

    @register_operation()
    def push_lines_without_key(self):
        self.push_new_batch(self.generate_pushed_records(), None)

    @register_operation()
    def push_lines_with_key(self):
        """Under a new idempotency key, the content of an earlier batch is a new batch."""
        reuses_content = self.pushed_batches and self.random.random() < 0.4
        records = self.random.choice(self.pushed_batches).records if reuses_content else self.generate_pushed_records()
        self.push_new_batch(records, f"key-{next(self.sequence)}")

    def list_pushed_batches(self, *, with_key):
        return [batch for batch in self.pushed_batches if bool(batch.idempotency_key) == with_key]

    @register_operation(precondition=lambda driver: driver.list_pushed_batches(with_key=False))
    def repeat_push_without_key(self):
        self.push_batch(self.random.choice(self.list_pushed_batches(with_key=False)))

    @register_operation(precondition=lambda driver: driver.list_pushed_batches(with_key=True))
    def repeat_push_with_key(self):
        self.push_batch(self.random.choice(self.list_pushed_batches(with_key=True)))

    @register_operation(precondition=lambda driver: driver.redis_client)
    def add_stream_entries(self):
        self.ingest_stream_entries(self.generate_pushed_records())

    # Operations: withdrawal

    def list_withdrawable_read_ids(self, *, is_supplied):
        return [read_id for read_id, read in self.withdrawable_reads.items() if read.is_supplied == is_supplied]

    @register_operation(precondition=lambda driver: driver.list_withdrawable_read_ids(is_supplied=False))
    def withdraw_read(self):
        self.withdraw(self.random.choice(self.list_withdrawable_read_ids(is_supplied=False)))

    @register_operation(precondition=lambda driver: driver.list_withdrawable_read_ids(is_supplied=True))
    def withdraw_supplied_read(self):
        self.withdraw(self.random.choice(self.list_withdrawable_read_ids(is_supplied=True)))

    @register_operation(weight=2, precondition=lambda driver: driver.withdrawn_reads)
    def restore_read(self):
        self.restore(self.random.choice(list(self.withdrawn_reads)))

    @register_operation(precondition=lambda driver: driver.withdrawn_reads)
    def restore_and_withdraw_again(self):
        read_id = self.random.choice(list(self.withdrawn_reads))
        self.restore(read_id)
        self.withdraw(read_id, with_dry_run=False)
        self.check_history()

    def list_withdrawn_files(self):
        """Return the (day, name) of each file that has a withdrawn read and at least one record."""
        headers = {read.source.lines[0] for read in self.withdrawn_reads.values() if read.source.file_name}
        return [key for key, lines in sorted(self.files.items()) if lines[0] in headers and len(lines) > 1]

    @register_operation(weight=2, precondition=list_withdrawn_files)
    def correct_withdrawn_file(self):
        day, name = self.random.choice(self.list_withdrawn_files())
        file_lines = list(self.files[day, name])
        file_lines[self.random.randrange(1, len(file_lines))] = self.generate_unique_record()
        self.write_file(day, name, file_lines)
        self.ingest_days(day, **self.random.choice([{}, {"add": True}, {"replace": True}]))

    # Operations: deletion and retention

    @register_operation(weight=0.5, precondition=lambda driver: driver.model.list_stored_records())
    def erase_by_id(self):
        self.erase_id(self.random.choice(self.model.list_stored_records()).id)

    @register_operation(
        weight=0.5, precondition=lambda driver: any(record.note for record in driver.model.list_stored_records())
    )
    def erase_by_content(self):
        self.erase_note("private")

    @register_operation(weight=0.5, precondition=lambda driver: driver.step_count > 3)
    def expire_records(self):
        self.workspace.advance_clock(days=16)
        self.expire()

    @register_operation(weight=0.5, precondition=lambda driver: driver.step_count > 3)
    def shrink_retention(self):
        self.write_settings(retention=timedelta(days=self.random.choice([1, 10])))
        self.append_and_ingest([self.generate_unique_record(at=self.workspace.get_time() - timedelta(days=12))])
        self.workspace.advance_clock(days=self.random.choice([0, 2]))
        self.expire()

    @register_operation(weight=2, precondition=lambda driver: any(read.expired_copies for read in driver.model.reads))
    def extend_retention(self):
        self.write_settings(retention=timedelta(days=self.random.choice([45, 365])))
        self.ingest_days(self.random.choice([read.source.day for read in self.model.reads if read.expired_copies]))

    # Operations: the clock, the cache and stored files

    @register_operation(weight=0.5)
    def accept_clock_after_future_commits(self):
        self.workspace.advance_clock(days=60)
        day, _ = self.append_and_ingest(self.generate_records(require_unique=True))
        if self.random.random() < 0.5:
            self.withdraw(self.random.choice(list(self.withdrawable_reads)), with_dry_run=False)
        self.workspace.advance_clock(days=-60)
        with pytest.raises(readiness.StorageError, match="accept-clock"):
            self.workspace.ingest(day)
        assert self.collect_commits() == []
        self.ingest_days(day, accept_clock=True)
        self.check_history()

    @register_operation()
    def delete_cache(self):
        clear_cache(self.workspace.events.context.repository)
        self.check_report(day=self.view_random.choice([None, *FILE_DAYS]))

    def has_intact_source(self, read):
        """Return True if `read` is of a file that has only grown since then, and that still exists."""
        source = read.source
        file_lines = self.files.get((source.day, source.file_name))
        return not read.is_supplied and read.generation == source.generation and file_lines == source.lines

    def list_repairable_days(self):
        reads = self.model.reads
        damageable_days = {read.source.day for read in reads if read.validated_copies}
        return sorted(damageable_days - {read.source.day for read in reads if not self.has_intact_source(read)})

    @register_operation(weight=4, precondition=lambda driver: driver.step_count > 3 and driver.list_repairable_days())
    def repair_damaged_file(self):
        day, repository = self.random.choice(self.list_repairable_days()), self.workspace.events.context.repository
        with repository.read_catalog() as catalog:
            files = [file for file in catalog.list_files("index", "rows", "quarantine") if str(file.day) == day]
        # `random` is used once, because the number of files depends on the product's compaction.
        file = sorted(files, key=lambda file: (file.commit, file.kind))[int(self.random.random() * len(files))]
        path = Path(repository.ledger.object_store.location, file.path)
        self.log_detail(f"damage {file.path}")
        if self.random.random() < 0.3:
            path.unlink()
        else:
            content = bytearray(path.read_bytes())
            content[int(self.random.random() * len(content))] ^= 1
            path.write_bytes(content)
        self.ingest_days(day)
        self.check_rows(day=day)
        self.check_verification()

    # Operations: contracts and settings

    def switch_contract(self, **changes):
        day, _ = self.choose_file()
        self.write_contract(**changes)
        self.ingest_days(day)

    def has_migrated(self):
        return self.operation_counts["migrate_contract"] > 0

    @register_operation(weight=3, precondition=lambda driver: not driver.has_migrated())
    def loosen_contract(self):
        self.switch_contract(max_size=self.contract.max_size + 1)

    @register_operation(weight=3, precondition=lambda driver: not driver.has_migrated())
    def replay_quarantine(self):
        day, name = self.append_and_ingest([self.generate_unique_record(size=self.contract.max_size + 1)])
        self.remove_file(day, name)
        self.write_contract(max_size=self.contract.max_size + 1)
        self.choose_file(day)  # Without a quarantine, only the read of a file commits the contract.
        self.ingest_days(day)

    @register_operation(
        weight=3,
        precondition=lambda driver: (
            driver.contract.major_version == 1
            and driver.operation_counts["loosen_contract"]
            and driver.operation_counts["replay_quarantine"]
        ),
    )
    def migrate_contract(self):
        self.switch_contract(major_version=2)

    @register_operation(
        weight=2,
        precondition=lambda driver: (
            driver.contract.major_version == 2 and driver.migration_edit_count + 1 < len(MIGRATION_FACTORS)
        ),
    )
    def edit_migration(self):
        previous_commit = self.model.commits[-1]
        self.migration_edit_count += 1
        self.switch_contract()
        self.check_rows(commit=previous_commit)

    @register_operation(
        weight=0.7, precondition=lambda driver: driver.contract.major_version == 2 and driver.migration_edit_count
    )
    def roll_back_contract(self):
        self.switch_contract(major_version=1)

    @register_operation(weight=2, precondition=has_migrated)
    def ingest_new_form(self):
        self.ingest_days(self.choose_file()[0], new_form=True)

    @register_operation()
    def edit_tolerate(self):
        """The edit applies to the current snapshot at once, and joins the next write."""
        self.write_settings(is_tolerant=not self.settings.is_tolerant)
        self.check_report()
        self.check_report(commit=self.model.commits[-1])

    @register_operation()
    def commit_tolerate_edit(self):
        self.write_settings(is_tolerant=not self.settings.is_tolerant)
        self.workspace.events.writer.commit_settings()
        assert self.collect_commits() == []

"""Seeded random histories of a feed with retries and updates, whose days are ingested in any order."""

import random
from datetime import timedelta

from readiness_tests.reference_model.model_driver import FILE_DAYS, ModelDriver
from readiness_tests.reference_model.model_events import Identity, Record
from readiness_tests.reference_model.model_versions import VersionModel
from readiness_tests.reference_model.random_driver import TUNING
from readiness_tests.support.workspace import SCHEMA

IDENTITIES = [
    Identity(id_field, ignores_received, latest_by)
    for id_field in ("id", "account")
    for ignores_received in (False, True)
    for latest_by in (None, "revision", "arrival")
]


class VersionDriver(ModelDriver):
    """Every ingest compares its report. After each operation, `publish` and one random snapshot are compared."""

    model_type = VersionModel

    def __init__(self, workspace, seed, identity):
        workspace.set_tuning(**TUNING)
        super().__init__(workspace)
        self.seed, self.random, self.sent_records = seed, random.Random(seed), []
        self.write_settings(is_tolerant=self.random.random() < 0.4)
        self.write_contract(identity=identity)

    def write_contract(self, **changes):
        contract = self.contract = self.contract._replace(**changes)
        self.log_detail(contract)
        id_field, ignores_received, latest_by = contract.identity
        duplicates = {"ignore_fields": ["received"]} if ignores_received else {}
        if latest_by:
            duplicates["latest_by"] = {"arrival": True} if latest_by == "arrival" else latest_by
        properties = SCHEMA["properties"] | {"size": {"type": "integer", "maximum": contract.max_size}}
        properties |= {"account": {"type": "string"}, "revision": {"type": "integer"}, "received": {"type": "integer"}}
        self.workspace.write_contract(
            SCHEMA | {"properties": properties, "required": ["id", "n", "account"]},
            version=f"{contract.major_version}.{contract.max_size}.0",
            guard="#",
            id=id_field,
            duplicates=duplicates or None,
        )

    def run_history(self, operation_names):
        """Ingest every day in random order, and then run the operations in the order given."""
        try:
            for day in self.random.sample(FILE_DAYS, len(FILE_DAYS)):
                self.create_file(day, "log", self.generate_records())
                self.ingest_days(day)
            for name in operation_names:
                self.operation_log.append(name)
                self.workspace.advance_clock(minutes=1)
                getattr(self, name)()
                self.check_report_and_published_rows()
                self.check_random_snapshot()
            self.check_rows()
            self.check_history()
            self.check_verification()
        except Exception as error:
            error.add_note("\n".join([f"Seed {self.seed}. Operations:", *self.operation_log]))
            raise

    def check_random_snapshot(self):
        choose = self.random.choice
        commit, day = choose([None, choose(self.model.commits)]), choose([None, choose(FILE_DAYS)])
        as_of_time = choose([None, choose(self.model.list_effective_times(commit))])
        self.check_rows(commit=commit, day=day, as_of_time=as_of_time)

    def generate_record(self):
        """Return a retry, or one of few contents of few ids. Some are invalid, in the ignored or the version field."""
        choose, is_drawn = self.random.choice, lambda probability: self.random.random() < probability
        received = "invalid" if is_drawn(0.04) else next(self.sequence)
        if self.sent_records and is_drawn(0.4):
            record = choose(self.sent_records)
            return record._replace(received=received) if is_drawn(0.6) else record
        record_id = choose("abcdef")
        record = Record(
            record_id, choose([1, 1, 1, 2]), account=choose([record_id.upper(), "shared"]), received=received
        )
        record = record._replace(revision=choose([None, 1, 2, 3, 4, 5]))
        if is_drawn(0.12):
            record = record._replace(**choose([{"n": "invalid"}, {"revision": "invalid"}, {"size": 1}]))
        self.sent_records.append(record)
        return record

    def generate_records(self):
        return [self.generate_record() for _ in range(self.random.randint(2, 4))]

    def choose_file(self):
        return self.random.choice(sorted(self.files))

    # Operations

    def append_to_file(self):
        day, name = self.choose_file()
        self.append_records(day, name, self.generate_records())
        self.ingest_days(day)

    def add_file(self):
        day = self.random.choice(FILE_DAYS)
        self.create_file(day, f"log-{next(self.sequence)}", self.generate_records())
        self.ingest_days(day)

    def rewrite_file(self):
        """Correct one line, and reorder the others."""
        day, name = self.choose_file()
        header, old_record, *records = self.files[day, name]
        records.append(old_record._replace(n=100 + next(self.sequence)))
        self.random.shuffle(records)
        self.write_file(day, name, [header, *records])
        self.ingest_days(day, **self.random.choice([{"add": True}, {"replace": True}]))

    def append_future_record(self):
        """The record becomes available with the first read of its file that is 90 seconds later."""
        day, name = self.choose_file()
        written = self.workspace.get_time() + timedelta(seconds=90)
        self.append_records(day, name, [self.generate_record()._replace(written=written, revision=6)])
        self.ingest_days(day)

    def supply_backdated_read(self):
        ingested_at = self.random.choice(self.model.list_effective_times()) - timedelta(seconds=30)
        self.supply_new_batch(self.random.choice(FILE_DAYS), self.generate_records(), ingested_at)

    def supply_read_without_timestamp(self):
        self.supply_new_batch(self.random.choice(FILE_DAYS), self.generate_records(), None)

    def push_lines(self):
        self.push_new_batch(self.generate_records(), f"key-{next(self.sequence)}")

    def withdraw_read(self):
        self.withdraw(self.random.choice(list(self.withdrawable_reads)), with_dry_run=False)

    def restore_read(self):
        if self.withdrawn_reads:
            self.restore(self.random.choice(list(self.withdrawn_reads)))

    def erase_record(self):
        self.erase_id(getattr(self.random.choice(self.sent_records), self.contract.identity.id_field))

    def loosen_contract(self):
        self.write_contract(max_size=self.contract.max_size + 1)
        self.ingest_days(self.choose_file()[0])

    def change_identity(self):
        identity = self.random.choice([other for other in IDENTITIES if other != self.contract.identity])
        self.write_contract(identity=identity, major_version=self.contract.major_version + 1)
        self.ingest_days(self.choose_file()[0])
        assert "rekey" in self.commit_actions

    def expire_older_half(self):
        """No ingest may follow, because `VersionModel` does not define the expiry of incoming records."""
        times = sorted(read.commit.time for read in self.model.reads)
        cutoff = times[len(times) // 2] + timedelta(seconds=10)
        self.workspace.advance_clock(
            seconds=(cutoff + self.settings.retention - self.workspace.get_time()).total_seconds()
        )
        self.expire()

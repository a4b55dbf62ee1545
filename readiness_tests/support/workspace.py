"""A small test project: one dataset `events`, daily files in logs/, and a clock that the test controls."""

import copy
import json
import os
import shutil
from datetime import UTC, date, datetime, timedelta

import pyarrow.parquet as pq
import yaml

import readiness
from readiness.common import timestamps
from readiness.common.tuning import Tuning
from readiness.model.ledger_rows import CommitMetadata
from readiness_tests.support.command_line import run_cli
from readiness_tests.support.processes import TIMEOUT_SECONDS

DAY, NEXT_DAY, THIRD_DAY = "2026-09-01", "2026-09-02", "2026-09-03"
SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["id", "n"],
    "properties": {
        "id": {"type": "string"},
        "n": {"type": "integer"},
        "at": {"type": "string", "format": "date-time"},
        "written": {"type": "string", "format": "date-time"},
        "note": {"type": "string"},
    },
}
CONTRACT_KEYS = {"version": "1.0.0", "id": "id", "event_time": "at", "assembled_at": "written"}
# A webhook timeout pauses alerts until the workspace's clock advances, so a stalled process must not cause one.
_TUNING_DEFAULTS = {"alert_timeout_seconds": TIMEOUT_SECONDS}


def make_record(record_id, n=1, **fields):
    return {"id": record_id, "n": n, **fields}


def encode_lines(*records):
    """Return the records as JSON lines. A `bytes` item is copied as it is, with no newline added."""
    return b"".join(record if isinstance(record, bytes) else json.dumps(record).encode() + b"\n" for record in records)


def get_noon_timezone():
    """Return the name of a time zone in which the hour is 12, so that no day ends during a test on the real clock."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


def _drop_none_values(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


class Workspace:
    """A project directory, opened as `project`, with its dataset as `events`. `now` is the clock, in microseconds."""

    def __init__(self, directory, **project_settings):
        self.directory = directory
        self.project_settings = _drop_none_values(project_settings)
        self.now = timestamps.parse_timestamp("2026-09-10T00:00:00Z")
        self.tuning = Tuning(**_TUNING_DEFAULTS)
        (directory / "contract").mkdir(parents=True)
        self.write_contract()
        self.write_settings()

    def write_settings(self, **dataset_settings):
        """Write readiness.yaml and reopen the project. A value of None removes a default setting."""
        defaults = {"contract": "contract", "files": "logs/{day}.jsonl", "start": DAY, "end": THIRD_DAY}
        datasets = {"events": _drop_none_values(defaults | dataset_settings)}
        (self.directory / "readiness.yaml").write_text(yaml.safe_dump(self.project_settings | {"datasets": datasets}))
        self.reopen()

    def write_contract(self, schema=SCHEMA, **contract_keys):
        """Write the contract and reopen the project. A value of None removes a default key."""
        spec = {"schema": "schema.json", **_drop_none_values(CONTRACT_KEYS | contract_keys)}
        (self.directory / "contract/schema.json").write_text(json.dumps(schema))
        (self.directory / "contract/contract.yaml").write_text(yaml.safe_dump(spec))
        if (self.directory / "readiness.yaml").exists():
            self.reopen()

    def set_tuning(self, **values):
        """Reopen the project with these `Tuning` values. Commands in a subprocess keep the defaults."""
        self.tuning = Tuning(**_TUNING_DEFAULTS | values)
        self.reopen()

    def reopen(self):
        self.project = readiness.open(self.directory, clock=lambda: self.now, tuning=self.tuning)
        self.events = self.project["events"]

    def copy_to(self, directory):
        """Return an independent copy of a SQLite workspace, with the same time and tuning."""
        workspace = copy.copy(self)
        workspace.directory = shutil.copytree(self.directory, directory, symlinks=True)
        workspace.reopen()
        return workspace

    def get_log_path(self, name):
        """Return the path of a file in logs/. `name` is a file name, or a day for that day's file."""
        is_day = len(name) == 10 and name[4] == "-"
        return self.directory / "logs" / (f"{name}.jsonl" if is_day else name)

    def write_log(self, name, *records, mode="wb"):
        path = self.get_log_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(encode_lines(*records))
        os.utime(path, (self.now / 1e6, self.now / 1e6))

    def append_log(self, name, *records):
        self.write_log(name, *records, mode="ab")

    def set_time(self, timestamp):
        self.now = timestamps.parse_timestamp(timestamp)

    def sync_clock(self):
        """Move to the real time, which subprocesses and Dagster use. A writer stops if its clock is far behind."""
        self.now = timestamps.get_current_time()

    def advance_clock(self, **duration):
        self.now += timedelta(**duration) // timestamps.MICROSECOND

    def get_time(self):
        return timestamps.to_datetime(self.now)

    def ingest(self, day=DAY, **options):
        """Advance the clock by one minute, and ingest `day`."""
        self.advance_clock(minutes=1)
        return self.events.ingest(day=day, **options)

    def ingest_without_report(self, day=DAY, decision=None):
        """Like `ingest`, but faster, and it may leave the cache empty. `day=None` selects all days."""
        self.advance_clock(minutes=1)
        writer, day = self.events.writer, day and date.fromisoformat(day)
        with writer.open_ingester(CommitMetadata("test" if decision else None)) as ingester:
            writer.ingest_sources(ingester, day, day, decision)

    def read_rows(self, **selection):
        return self.events.kept(allow_failed=True, **selection).read_all().to_pylist()

    def read_kept_ids(self, **selection):
        return sorted(row["id"] for row in self.read_rows(**selection))

    def read_availability(self, **selection):
        return {row["id"]: row["_rd_available_at"] for row in self.read_rows(**selection)}

    def run_cli(self, *arguments, **options):
        return run_cli(*arguments, cwd=self.directory, **options)


def get_check_result(report, check_id):
    return next(check.result for check in report.checks if check.id == check_id)


def read_all_stored_bytes(*directories):
    """Return the bytes of every file in `directories`, with the decoded values of every Parquet file."""
    contents = []
    for path in (path for directory in directories for path in directory.rglob("*") if path.is_file()):
        contents.append(path.read_bytes())
        if contents[-1].startswith(b"PAR1"):
            contents.append(repr(pq.ParquetFile(path).read().to_pylist()).encode())
    return b"\n".join(contents)

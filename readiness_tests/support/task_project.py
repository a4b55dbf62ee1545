"""A test project with one prediction task, `slow`, and two datasets of daily files with one schema.

`requests` has the examples, and `clicks` the events and the joined features. Days are numbers in September 2026.
"""

import json
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import yaml

import readiness
from readiness.common import timestamps
from readiness_tests.support.workspace import encode_lines

_TIME = {"type": "string", "format": "date-time"}
SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {
        "id": {"type": "string"},
        "at": _TIME,
        "due": _TIME,
        "user": {"type": "string"},
        "ms": {"type": "number"},
        "done": {"type": "boolean"},
        "steps": {"type": "array", "items": {"type": "object", "properties": {"at_ms": {"type": "number"}}}},
    },
}
REGISTRY = {
    **{path: {"role": "outcome", "dated_by": "request_end"} for path in ("id", "at", "due", "ms", "done")},
    "user": {"role": "feature_candidate", "dated_by": "request_start"},
    "steps[].at_ms": {"role": "feature_candidate", "dated_by": "at_ms"},
}
DURATION = {"path": "ms", "unit": "ms", "longer_than": "2s"}
CLICK = {"dataset": "clicks", "on": "user", "within": "1d"}


def get_time(day, hour=12):
    return datetime(2026, 9, 1, tzinfo=UTC) + timedelta(days=day - 1, hours=hour)


def make_request(record_id, day, hour=12, **fields):
    return {"id": record_id, "at": get_time(day, hour).isoformat(), **fields}


def get_check(assessment, check_id):
    return next(check for check in assessment.checks if check.id == check_id)


class TaskProject:
    def __init__(self, directory, database=None):
        self.directory, self.now = directory, timestamps.to_micros(get_time(1))
        (directory / "contract").mkdir(parents=True)
        (directory / "contract/schema.json").write_text(json.dumps(SCHEMA))
        self.write_contract()
        self.settings = {"database": database} if database else {}
        self.datasets = {
            name: {"contract": "contract", "files": f"{name}/{{day}}.jsonl", "start": "2026-09-01"}
            for name in ("requests", "clicks")
        }
        self.define_task(duration=DURATION)

    def write_contract(self, **keys):
        spec = {"schema": "schema.json", "id": "id", "event_time": "at", "fields": REGISTRY} | keys
        spec = {key: value for key, value in spec.items() if value is not None}
        (self.directory / "contract/contract.yaml").write_text(yaml.safe_dump(spec))

    def define_task(self, **keys):
        tasks = {"slow": {"dataset": "requests", "minimum": {"examples": 1}} | keys}
        settings = self.settings | {"datasets": self.datasets, "tasks": tasks}
        (self.directory / "readiness.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))

    def open(self):
        return readiness.open(self.directory, clock=lambda: self.now)

    def set_time(self, day, hour):
        self.now = timestamps.to_micros(get_time(day, hour))

    def append_records(self, file_name, *records):
        (path := self.directory / file_name).parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(encode_lines(*records) or b"\n")

    def ingest(self, day, *records, dataset="requests", **options):
        """Append to the day's file, and ingest it at 01:00 on the next day or, if that has passed, in a second."""
        self.now = max(self.now + 1_000_000, timestamps.to_micros(get_time(day + 1, 1)))
        day_text = str(get_time(day).date())
        self.append_records(f"{dataset}/{day_text}.jsonl", *records)
        return self.open()[dataset].ingest(day=day_text, **options)

    def assess(self, **options):
        return self.open().get_task().assess(**options)

    def export_rows(self, **selection):
        """Return the assessment, and the rows of train, the holdout and its labels, each by id."""
        assessment = self.assess(out=self.directory / "out", **selection)
        return assessment, *(
            {row["_rd_id"]: row for row in pq.read_table(self.directory / f"out/{name}.parquet").to_pylist()}
            for name in ("train", "holdout", "holdout_labels")
        )

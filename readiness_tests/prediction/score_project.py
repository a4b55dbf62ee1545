"""A test project with one task, `slow`, whose examples are in `requests` and whose predictions are in `forecasts`.

Each dataset is one undated file. Times are seconds since `START`.
"""

import json
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import yaml

import readiness
from readiness.common.timestamps import to_micros
from readiness_tests.support.workspace import encode_lines

START = datetime(2026, 9, 1, tzinfo=UTC)
DAY_SECONDS = 86_400
DURATION_TASK = {"duration": {"path": "seconds", "unit": "s", "longer_than": "100s", "ended": "ended"}}
NUMBER_TASK = {"label": {"value": "seconds", "time": "ended_at"}}
_TIME = {"type": "string", "format": "date-time"}
_PROPERTIES = {
    **{name: {"type": "string"} for name in ("id", "request", "model", "region")},
    **{name: {"type": "number"} for name in ("seconds", "p", "level")},
    "at": _TIME,
    "ended_at": _TIME,
    "ended": {"type": "boolean"},
    "attempt": {"type": "integer"},
}


def format_time(seconds):
    return (START + timedelta(seconds=float(seconds))).isoformat()


def make_request(request_id, seconds, at=0, **fields):
    return {"id": str(request_id), "at": format_time(at), "seconds": seconds, **fields}


def make_prediction(request_id, p, at=0, model="a", **fields):
    return {"request": str(request_id), "model": model, "at": format_time(at), "p": p, **fields}


def get_nonzero_counts(counts):
    return {name: count for name, count in counts if count}


def get_check(result, check_id):
    return next(check for check in result.checks if check.id == check_id)


class ScoreProject:
    def __init__(self, directory, *, request_id="id", **dataset_settings):
        self.directory, self.now = directory, to_micros(START) + 30 * DAY_SECONDS * 10**6
        directory.mkdir(exist_ok=True)
        (directory / "schema.json").write_text(json.dumps({"type": "object", "properties": _PROPERTIES}))
        self.datasets = {}
        for name, record_id in (("requests", request_id), ("forecasts", "id")):
            spec = {"schema": "schema.json", "id": record_id, "event_time": "at"}
            (directory / f"{name}.yaml").write_text(yaml.safe_dump(spec))
            self.datasets[name] = {"contract": f"{name}.yaml", "files": f"{name}.jsonl", **dataset_settings}
        self._prediction_count = 0
        self.define_task(DURATION_TASK)

    def define_task(self, keys, **prediction_keys):
        """A prediction key with the value None is removed."""
        predictions = {"dataset": "forecasts", "record_id": "request", "model": "model", "probability": "p"}
        predictions = {key: value for key, value in (predictions | prediction_keys).items() if value is not None}
        task = {"dataset": "requests", "minimum": {"examples": 1}, "predictions": predictions} | keys
        settings = {"datasets": self.datasets, "tasks": {"slow": task}}
        (self.directory / "readiness.yaml").write_text(yaml.safe_dump(settings))

    def open(self):
        return readiness.open(self.directory, clock=lambda: self.now)

    def set_time(self, seconds):
        self.now = to_micros(START) + seconds * 10**6

    def ingest(self, dataset_name, records):
        """Append and ingest `records` a second later. A prediction without an id gets a new one."""
        self.now += 10**6
        with (self.directory / f"{dataset_name}.jsonl").open("ab") as file:
            for record in records:
                self._prediction_count += 1
                file.write(encode_lines({"id": f"p{self._prediction_count}"} | record))
        return self.open()[dataset_name].ingest()

    def load(self, requests, predictions):
        self.ingest("forecasts", predictions)
        self.ingest("requests", requests)
        return self

    def score(self, **options):
        return self.open().get_task().score(**options)

    def score_rows(self, **options):
        """Return the result, and the rows of `out`."""
        result = self.score(out=self.directory / "rows.parquet", **options)
        return result, pq.read_table(self.directory / "rows.parquet").to_pylist()

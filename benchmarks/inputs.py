"""Generate seeded input files. Each is written on first use and cached in the work directory."""

import gzip
import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import chain, cycle, islice
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import orjson

from readiness.profiles.timing.generator import GUARD, generate_record

DAY = "2026-09-01"
CONTRACTS_DIRECTORY = Path(__file__).parent / "contracts"
_MIDNIGHT = datetime.fromisoformat(DAY).replace(tzinfo=UTC)
# More than fit in one Parquet file of the ledger, so that cycling through them with new ids does not help compression.
_SAMPLE_COUNT = 60_000
Record = dict[str, Any]


@dataclass(frozen=True)
class RecordKind:
    """A kind of record: its contract, its sample records, and the fields to overwrite in a copy of a sample."""

    name: str
    contract: str
    id_path: tuple[str, ...]
    number_path: tuple[str, ...]  # A non-negative number, which is overwritten to make a record invalid.
    load_samples: Callable[[], list[Record]]
    file_header: bytes = b""
    id_prefix: str = ""

    @cached_property
    def samples(self) -> list[Record]:
        return self.load_samples()

    def generate_lines(self, seed: int = 0, *, include_invalid: bool = False) -> Iterator[bytes]:
        """Yield the samples endlessly as JSON lines, with random ids.

        With `include_invalid`, every tenth record has a wrong type or a number out of range, alternately.
        """
        random = Random(seed)
        for index, sample in enumerate(cycle(self.samples)):
            record = _replace_value(sample, self.id_path, f"{self.id_prefix}{random.getrandbits(64):016x}")
            if include_invalid and index % 10 == 9:
                record = _replace_value(record, self.number_path, "none" if index % 20 == 9 else -1)
            yield orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)

    def get_first_id(self) -> str:
        value = orjson.loads(next(self.generate_lines()))
        for key in self.id_path:
            value = value[key]
        return value


def list_days(day_count: int) -> list[date]:
    """Return `day_count` consecutive days, of which `DAY` is the last."""
    return [_MIDNIGHT.date() - timedelta(days=age) for age in reversed(range(day_count))]


def _replace_value(record: Record, path: tuple[str, ...], value: Any) -> Record:
    """Return a copy of `record` that has `value` at `path`."""
    return record | {path[0]: _replace_value(record[path[0]], path[1:], value) if path[1:] else value}


def _generate_timing_records() -> list[Record]:
    random = Random(1)
    return [generate_record(random, 0, _MIDNIGHT + timedelta(seconds=second)) for second in range(_SAMPLE_COUNT)]


def _generate_flat_records() -> list[Record]:
    random = Random(2)
    return [
        {
            "event_id": "",
            "at": _MIDNIGHT + timedelta(seconds=second + random.random()),
            "user": random.randrange(1_000_000),
            "kind": random.choice(("view", "view", "cart", "order", "refund")),
            "amount": round(random.uniform(10, 500), 2),
            "discount": round(random.uniform(0, 10), 2) if random.random() < 0.3 else None,
            "paid": random.random() < 0.5,
        }
        for second in range(_SAMPLE_COUNT)
    ]


def make_real_log_kinds(events_directory: Path) -> list[RecordKind]:
    """Return the Zeek and dbt kinds, whose samples are real logs and whose schemas allow unlisted keys."""

    def make_kind(name: str, **fields: Any) -> RecordKind:
        def load_samples() -> list[Record]:
            paths = sorted((events_directory / name).glob("*.jsonl"))
            if not paths:
                raise FileNotFoundError(events_directory / name)
            return [orjson.loads(line) for path in paths for line in path.read_bytes().splitlines()]

        return RecordKind(name, str(CONTRACTS_DIRECTORY / name), load_samples=load_samples, **fields)

    return [
        make_kind("zeek", id_path=("uid",), number_path=("id.orig_p",), id_prefix="C"),
        make_kind("dbt", id_path=("info", "invocation_id"), number_path=("info", "pid")),
    ]


TIMING_RECORDS = RecordKind(
    name="timing",
    contract="timing",
    id_path=("request_id",),
    number_path=("budget", "budget_ms"),
    load_samples=_generate_timing_records,
    file_header=GUARD,
)
FLAT_RECORDS = RecordKind(
    name="flat",
    contract=str(CONTRACTS_DIRECTORY / "flat"),
    id_path=("event_id",),
    number_path=("user",),
    load_samples=_generate_flat_records,
)


VERSIONED_RECORDS = replace(FLAT_RECORDS, name="versioned", contract=str(CONTRACTS_DIRECTORY / "flat_versions"))


@dataclass(frozen=True)
class DayInput:
    """The input files of one day. `str()` gives their label in the results table."""

    kind: RecordKind
    record_count: int
    has_invalid_records: bool = False
    is_gzipped: bool = False
    file_count: int = 1
    seed: int = 0
    file_format: str = "jsonl"  # Also the suffix. Other formats need flat, valid records.
    has_updates: bool = False  # The second half of the records are later versions of the first half.

    @property
    def kept_count(self) -> int:
        return self.record_count // 2 if self.has_updates else self.valid_count

    @property
    def valid_count(self) -> int:
        return self.record_count - self.record_count // 10 if self.has_invalid_records else self.record_count

    def __str__(self) -> str:
        labels = [f"{self.record_count:,} {self.kind.name}"]
        if self.has_invalid_records:
            labels.append("10% invalid")
        if self.has_updates:
            labels.append("half updates")
        if self.file_format != "jsonl":
            labels.append(self.file_format)
        if self.is_gzipped:
            labels.append("gzip")
        if self.file_count > 1:
            labels.append(f"{self.file_count:,} files")
        return ", ".join(labels)

    def write_files(self, work_directory: Path) -> list[Path]:
        """Write the files to a dedicated directory, unless it exists, and return their paths."""
        directory = work_directory / "inputs" / f"{str(self).replace(',', '').replace(' ', '-')}-{self.seed}"
        if not directory.exists():
            staging_directory = directory.with_name("partial")
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir(parents=True)
            lines = self._generate_lines()
            for file_index in range(self.file_count):
                path = staging_directory / f"{DAY}-{file_index:04}.jsonl"
                with gzip.open(f"{path}.gz", "wb", compresslevel=4) if self.is_gzipped else path.open("wb") as file:
                    file.write(self.kind.file_header)
                    file.writelines(islice(lines, math.ceil(self.record_count / self.file_count)))
                if self.file_format != "jsonl":
                    _convert_file(path, self.file_format)
            staging_directory.rename(directory)
        return sorted(directory.iterdir())

    def _generate_lines(self) -> Iterator[bytes]:
        def generate_first_lines(count: int) -> Iterator[bytes]:
            return islice(self.kind.generate_lines(self.seed, include_invalid=self.has_invalid_records), count)

        if not self.has_updates:
            return generate_first_lines(self.record_count)
        return chain(generate_first_lines(self.kept_count), map(_make_update, generate_first_lines(self.kept_count)))


def _make_update(line: bytes) -> bytes:
    """Return a version of a flat record that is one second later, and has another `paid`."""
    record = orjson.loads(line)
    record |= {"at": datetime.fromisoformat(record["at"]) + timedelta(seconds=1), "paid": not record["paid"]}
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def _convert_file(path: Path, file_format: str) -> None:
    """Replace a file of flat JSON lines with one of `file_format`. `at` is a timestamp only in Parquet."""
    columns = {"event_id": "varchar", "at": "timestamptz" if file_format == "parquet" else "varchar"}
    columns |= {"user": "bigint", "kind": "varchar", "amount": "double", "discount": "double", "paid": "boolean"}
    options = "format json, array true" if file_format == "json" else f"format {file_format}"
    parameters = {"source": str(path), "columns": columns, "target": str(path.with_suffix(f".{file_format}"))}
    with duckdb.connect() as connection:
        connection.execute(f"copy (from read_ndjson($source, columns = $columns)) to $target ({options})", parameters)
    path.unlink()

"""Simulate daily feeds with incidents on known days. `simulated_feeds/` has the query for each kind of record."""

import math
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

import duckdb

from benchmarks.inputs import list_days

HOSTS = ["alder", "birch", "cedar"]
SILENT_HOST = HOSTS[-1]  # It has the fewest records.
_QUERY_DIRECTORY = Path(__file__).with_name("simulated_feeds")
_FIRST_INCIDENT_INDEX = 15
_NOISE_AUTOCORRELATION = 0.5


class Incident(Enum):
    """A day that is valid under the inferred contract, and wrong."""

    VOLUME_DROP = "volume down 90%"
    NULL_FIELD = "a field turned all null"
    UNIT_CHANGE = "milliseconds turned into seconds"
    NEW_CATEGORY = "a new category"
    MISSING_FIELDS = "every field but the id and the time gone"
    SILENT_HOST = "one of three hosts silent"
    RESENT_FILES = "the previous day's files sent again"


MIN_DAY_COUNT = _FIRST_INCIDENT_INDEX + 2 * len(Incident) - 1


@dataclass(frozen=True)
class FeedKind:
    """A kind of record, and the pattern of its volume."""

    name: str  # The stem of its query's file.
    id_and_time_columns: str
    # The fields to which the query applies `inject_null`, `inject_unit_change` and `inject_category`.
    null_path: str
    unit_path: str
    category_path: str
    has_file_per_host: bool
    weekday_factors: tuple[float, ...]  # From Monday.
    daily_growth: float
    volume_sigma: float  # The standard deviation of the logarithm of a day's volume.
    hourly_amplitude: float  # The busiest hour has exp(2 * amplitude) times the records of the least busy one.


FEED_KINDS = [
    FeedKind(
        name="orders",
        id_and_time_columns="order_id, created_at",
        null_path="discount",
        unit_path="payment.duration_ms",
        category_path="payment.method",
        has_file_per_host=False,
        weekday_factors=(0.95, 0.85, 0.85, 0.9, 1.0, 1.2, 1.25),
        daily_growth=0.004,
        volume_sigma=0.1,
        hourly_amplitude=1.6,
    ),
    FeedKind(
        name="requests",
        id_and_time_columns="request_id, timestamp",
        null_path="client.account",
        unit_path="latency_ms",
        category_path="client.sdk",
        has_file_per_host=True,
        weekday_factors=(1.2, 1.3, 1.3, 1.25, 1.05, 0.5, 0.4),
        daily_growth=0.007,
        volume_sigma=0.08,
        hourly_amplitude=0.9,
    ),
    FeedKind(
        name="readings",
        id_and_time_columns="reading_id, timestamp",
        null_path="battery_volts",
        unit_path="uplink_ms",
        category_path="quality",
        has_file_per_host=False,
        weekday_factors=(1.05, 1.05, 1.05, 1.05, 1.0, 0.9, 0.9),
        daily_growth=0.002,
        volume_sigma=0.04,
        hourly_amplitude=0.15,
    ),
]


@dataclass(frozen=True)
class SimulatedFeed:
    """The daily files of one feed. Equal fields give equal files. `str()` gives its label in the results table."""

    kind: FeedKind
    records_per_day: int  # The weekly mean, in the middle of the period.
    day_count: int  # At least `MIN_DAY_COUNT`.
    seed: int

    def __str__(self) -> str:
        return f"{self.kind.name}, {self.records_per_day:,} a day"

    @cached_property
    def days(self) -> list[date]:
        offset = timedelta(days=self._make_random("days").randrange(365))
        return [day - offset for day in list_days(self.day_count)]

    @cached_property
    def incidents(self) -> dict[date, Incident]:
        """Each incident, by its day. The day before an incident has none."""
        days = self._make_random("incidents").sample(self.days[_FIRST_INCIDENT_INDEX::2], len(Incident))
        return dict(zip(days, Incident, strict=True))

    def write_files(self, directory: Path) -> None:
        """Write every day to `directory`, as `DAY.jsonl` or as `DAY-HOST.jsonl`."""
        query = f"with source_rows as ({_read_query('rows')}) {_read_query(self.kind.name)}"
        noise_series = {name: self._generate_noise(name) for name in re.findall(r"\$(\w+_noise)", query)}
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.execute(_read_query("macros"))
            for parameters in self._generate_day_parameters():
                noise = {name: next(series) for name, series in noise_series.items()}
                connection.execute(f"create or replace table records as {query}", parameters | noise)
                self._write_day(connection, directory, parameters["day"])

    def _write_day(self, connection: duckdb.DuckDBPyConnection, directory: Path, day: date) -> None:
        incident = self.incidents.get(day)
        columns = self.kind.id_and_time_columns if incident is Incident.MISSING_FIELDS else "*"
        hosts = [host for host in HOSTS if (incident, host) != (Incident.SILENT_HOST, SILENT_HOST)]
        hosts_by_suffix = {f"-{host}": [host] for host in hosts} if self.kind.has_file_per_host else {"": hosts}
        for suffix, file_hosts in hosts_by_suffix.items():
            path = directory / f"{day}{suffix}.jsonl"
            if incident is Incident.RESENT_FILES:
                shutil.copy(path.with_stem(f"{day - timedelta(days=1)}{suffix}"), path)
            else:
                connection.execute(
                    f"copy (select {columns} from records where host in $hosts) to $path (format json)",
                    {"hosts": file_hosts, "path": str(path)},
                )

    def _generate_day_parameters(self) -> Iterator[dict[str, Any]]:
        """Yield each day's parameters for `rows.sql`, except the noise."""
        kind, random = self.kind, self._make_random("volume")
        feed_key, first_sequence_number = random.getrandbits(63), 1_000_000
        for (day_index, day), noise in zip(enumerate(self.days), self._generate_noise("volume_noise"), strict=False):
            incident = self.incidents.get(day)
            mean_count = self.records_per_day * kind.weekday_factors[day.weekday()]
            mean_count *= math.exp(kind.daily_growth * (day_index - self.day_count / 2) + kind.volume_sigma * noise)
            record_count = random.gauss(mean_count, math.sqrt(mean_count))
            record_count = round(record_count / 10 if incident is Incident.VOLUME_DROP else record_count)
            hour_weights = [
                math.exp(random.gauss(kind.hourly_amplitude * math.cos(math.tau * (hour - 15) / 24), 0.15))
                for hour in range(24)
            ]
            hour_counts = Counter(random.choices(range(24), hour_weights, k=record_count))
            yield {
                "feed_key": feed_key,
                "hosts": HOSTS,
                "day": day,
                "day_index": day_index,
                "first_sequence_number": first_sequence_number,
                "hour_offsets": list(accumulate((hour_counts[hour] for hour in range(24)), initial=0)),
                "incident": incident and incident.name,
                "new_category_share": random.uniform(0.1, 0.3) if incident is Incident.NEW_CATEGORY else 0.0,
            }
            first_sequence_number += record_count

    def _generate_noise(self, name: str) -> Iterator[float]:
        """Yield a value for each day: an AR(1) series of variance 1, whose innovations are Student's t with 8 d.f."""
        random = self._make_random(name)
        value = random.gauss()
        while True:
            yield value
            innovation = random.gauss() * math.sqrt(6 / random.gammavariate(4, 2))
            value = _NOISE_AUTOCORRELATION * value + math.sqrt(1 - _NOISE_AUTOCORRELATION**2) * innovation

    def _make_random(self, stream_name: str) -> Random:
        return Random(f"{self.seed} {self} {stream_name}")


def _read_query(name: str) -> str:
    return (_QUERY_DIRECTORY / f"{name}.sql").read_text()

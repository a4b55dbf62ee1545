"""Generate the source files of three of the demo's datasets from a fixed seed, with the times at which they arrive.

`timing` is valid throughout, `timing-rough` has a different fault on several of its days, and `inbound` has
measurement records with a manifest for each day.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from random import Random

from readiness.common.timestamps import list_days
from readiness.profiles.inbound.generator import generate_delivery
from readiness.profiles.timing.generator import GUARD, encode_compact_lines, generate_record

SEED = 1146  # Arbitrary, but the output in the docs depends on it.
START_DAY = date(2026, 9, 1)
TIMING_DAYS = list_days(START_DAY, date(2026, 9, 23))
ROUGH_DAYS = list_days(START_DAY, date(2026, 9, 14))
INBOUND_DAYS = list_days(START_DAY, date(2026, 9, 3))
TIMING_FILES_PER_DAY = 12
_TIMING_RECORD_COUNT = 1146
_INBOUND_RECORDS_PER_DAY = 40


@dataclass(frozen=True)
class Arrival:
    """One dataset's files for one day, which are written and ingested at `ingested_at`."""

    ingested_at: datetime
    dataset_name: str
    day: date
    file_contents: dict[str, bytes]  # By path relative to the project directory.


def generate_arrivals() -> list[Arrival]:
    """Return the arrivals of all three datasets in chronological order."""
    arrivals = [*_generate_timing_arrivals(), *_generate_rough_arrivals(), *_generate_inbound_arrivals()]
    return sorted(arrivals, key=lambda arrival: arrival.ingested_at)


def render_totals_csv() -> str:
    """Return the request counts of an independent counter, with which `timing-rough` is compared for coverage."""
    # The 7th has no total. The 13th has requests, although its file has no records.
    rows = (f"{day},{3 if day.day == 13 else 62}\n" for day in ROUGH_DAYS if day.day != 7)
    return "day,total\n" + "".join(rows)


def _get_midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def _generate_timing_arrivals() -> Iterator[Arrival]:
    random = Random(SEED)
    file_count = len(TIMING_DAYS) * TIMING_FILES_PER_DAY
    record_counts = [1] * file_count
    for _ in range(_TIMING_RECORD_COUNT - file_count):
        record_counts[random.randrange(file_count)] += 1
    request_ids = iter(range(1, _TIMING_RECORD_COUNT + 1))
    hours_per_file = 24 // TIMING_FILES_PER_DAY
    for day in TIMING_DAYS:
        file_contents = {}
        for hour in range(0, 24, hours_per_file):
            offsets = sorted(random.uniform(0, hours_per_file * 3600 - 60) for _ in range(record_counts.pop()))
            start_times = [_get_midnight(day) + timedelta(hours=hour, seconds=offset) for offset in offsets]
            records = [generate_record(random, next(request_ids), start_time) for start_time in start_times]
            file_contents[f"logs/timing/{day}/{hour:02}.php"] = GUARD + encode_compact_lines(records)
        yield Arrival(_get_midnight(day) + timedelta(days=1, minutes=5), "timing", day, file_contents)


def _generate_rough_arrivals() -> Iterator[Arrival]:
    random = Random(SEED + 1)
    records_by_day = {}  # By day of the month.
    for day in ROUGH_DAYS:
        offsets = sorted(random.uniform(0, 85_000) for _ in range(random.randint(52, 60)))
        records_by_day[day.day] = [
            generate_record(random, random.getrandbits(64), _get_midnight(day) + timedelta(seconds=offset))
            for offset in offsets
        ]
    # The 8th: a new producer version writes a number as a string, and adds a field.
    for record in records_by_day[8][::3]:
        record["budget"]["budget_ms"] = "15000"
    for record in records_by_day[8][1::9]:
        record["request"]["route"] = "direct"
    # The 12th: a record of the 2nd arrives again with different content, which is a conflict.
    original_record = records_by_day[2][7]
    records_by_day[12].append(original_record | {"server": original_record["server"] | {"http_status": 500}})
    # The 13th: the file exists and has no records.
    records_by_day[13] = []
    # The 14th, the first day with seven usable days before it: a valid field has seconds, not milliseconds.
    for record in records_by_day[14]:
        record["clock"]["pre_script_wall_ms"] = round(record["clock"]["pre_script_wall_ms"] / 1000, 6)
    for day in ROUGH_DAYS:
        content = GUARD + encode_compact_lines(records_by_day[day.day])
        if day.day == 6:  # 64 bytes in the middle of the file are zeroed.
            content = content[:30_000] + bytes(64) + content[30_064:]
        file_contents = {} if day.day == 4 else {f"logs/timing-rough/{day}.php": content}  # The 4th is missing.
        # Other days are ingested just before they end, so that only these two are late by ingestion time.
        delay_days = {9: 2, 10: 1}.get(day.day, 0)
        ingested_at = _get_midnight(day) + timedelta(days=delay_days, hours=23, minutes=50, seconds=day.day)
        yield Arrival(ingested_at, "timing-rough", day, file_contents)
        if not delay_days:  # A day passes only once it has been read after its end.
            yield Arrival(ingested_at + timedelta(minutes=20), "timing-rough", day, {})


def _generate_inbound_arrivals() -> Iterator[Arrival]:
    for day in INBOUND_DAYS:
        delivery = generate_delivery(SEED, day, _INBOUND_RECORDS_PER_DAY)
        file_contents = {f"deliveries/{day}/{name}": content for name, content in delivery.items()}
        yield Arrival(_get_midnight(day) + timedelta(days=1, minutes=15), "inbound", day, file_contents)

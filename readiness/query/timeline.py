"""Count kept records by event time and by availability (ingestion) time.

A record is kept if it is valid and no other content has its id. It is late if its ingestion time is in a later bucket
than its event time.
"""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from readiness.common import timestamps
from readiness.model.report import LagSummary, Timeline, TimelineBucket
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot

Granularity = Literal["hour", "day"]

# Every time zone's hours begin on a quarter of an hour in UTC, so SQL can count without knowing the zone.
_QUARTER_HOUR_MICROS = timedelta(minutes=15) // timestamps.MICROSECOND
_HOUR_MICROS = 4 * _QUARTER_HOUR_MICROS
_MAX_FILLED_BUCKETS = 48
_MAX_DAYS_BY_HOUR = 3


class _Bucket(NamedTuple):
    start: int  # Microseconds since 1970.
    label: str  # `start` in ISO 8601.


def build_timeline(snapshot: Snapshot, resolved: ResolvedRecords, granularity: Granularity | None = None) -> Timeline:
    granularity = granularity or ("hour" if len(snapshot.days) <= _MAX_DAYS_BY_HOUR else "day")
    zone = snapshot.repository.settings.zone
    by_event_time: Counter[_Bucket | None] = Counter()
    by_ingestion_time: Counter[_Bucket | None] = Counter()
    late_by_event_time: Counter[_Bucket] = Counter()
    future_dated_count = 0
    for counts in resolved.count_by_time(_QUARTER_HOUR_MICROS):
        event_bucket, ingestion_bucket = (
            None if timestamp is None else _get_bucket(timestamp, granularity, zone)
            for timestamp in (counts.event_time, counts.available_at)
        )
        by_event_time[event_bucket] += counts.record_count
        by_ingestion_time[ingestion_bucket] += counts.record_count
        future_dated_count += counts.future_dated_count
        if event_bucket is not None and ingestion_bucket is not None and ingestion_bucket > event_bucket:
            late_by_event_time[event_bucket] += counts.record_count
    buckets = sorted(bucket for bucket in by_event_time.keys() | by_ingestion_time.keys() if bucket is not None)
    lag = resolved.compute_lag_seconds()
    return Timeline(
        by=granularity,
        timezone=zone.key,
        commit=snapshot.commit,
        records=by_event_time.total(),
        buckets=[
            TimelineBucket(
                start=bucket.label,
                by_event_time=by_event_time[bucket],
                by_ingestion_time=by_ingestion_time[bucket],
                late=late_by_event_time[bucket],
            )
            for bucket in _add_empty_buckets(buckets, granularity, zone)
        ],
        misdated=late_by_event_time.total(),
        future_dated=future_dated_count,
        without_event_time=by_event_time[None],
        without_availability=by_ingestion_time[None],
        lag_seconds=LagSummary(median=lag[0], p95=lag[1], max=lag[2]) if lag else None,
        unknown_days=[day for day in snapshot.days if not any(read.is_usable for read in snapshot.reads_by_day[day])],
    )


def _get_bucket(timestamp: int, granularity: Granularity, zone: ZoneInfo) -> _Bucket:
    start = timestamps.to_datetime(timestamp)
    with suppress(OverflowError):  # The local date is in the year 0 or 10000, so the bucket is one of UTC.
        start = start.astimezone(zone)
    start = start.replace(minute=0, second=0, microsecond=0)
    start = start.replace(hour=0, fold=0) if granularity == "day" else start
    return _Bucket(timestamps.to_micros(start), start.isoformat().replace("+00:00", "Z"))


def _add_empty_buckets(buckets: list[_Bucket], granularity: Granularity, zone: ZoneInfo) -> list[_Bucket]:
    """Fill the gaps between buckets, except long ones: one outlier must not produce a million rows."""
    bucket_micros = _HOUR_MICROS if granularity == "hour" else 24 * _HOUR_MICROS
    filled_buckets: list[_Bucket] = []
    for bucket in buckets:
        if filled_buckets and bucket.start - filled_buckets[-1].start <= _MAX_FILLED_BUCKETS * bucket_micros:
            # One and a half buckets reach the next bucket even across a daylight saving change.
            while (timestamp := filled_buckets[-1].start + bucket_micros * 3 // 2) < bucket.start:
                filled_buckets.append(_get_bucket(timestamp, granularity, zone))
        filled_buckets.append(bucket)
    return filled_buckets

"""The text of dates, times and durations, which depends on the value alone and not on the unit that stored it.

A fraction of a second has 3, 6 or 9 digits, the fewest that are exact, and is omitted if it is zero.
"""

from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

NANOSECONDS_BY_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NANOSECONDS_PER_DAY = 86_400 * 10**9
_DAYS_PER_400_YEARS = 146_097  # The Gregorian calendar repeats after these.
_EPOCH = date(1970, 1, 1)
_MIN_DAY, _END_DAY = (date.min - _EPOCH).days, (date.max - _EPOCH).days + 1


def format_timestamp(nanoseconds: int) -> str:
    """Return the time since 1970 in ISO 8601, without an offset. A year outside 0 to 9999 has a sign."""
    days, nanoseconds = divmod(nanoseconds, _NANOSECONDS_PER_DAY)
    cycle_count, days = divmod(days, _DAYS_PER_400_YEARS)
    day = _EPOCH + timedelta(days)
    year, seconds = day.year + 400 * cycle_count, nanoseconds // 10**9
    year_text = f"{year:04}" if 0 <= year <= 9999 else f"{year:+07}"
    time_text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{_format_fraction(nanoseconds)}"
    return f"{year_text}-{day:%m-%d}T{time_text}"


def format_duration(nanoseconds: int) -> str:
    return f"{'-' if nanoseconds < 0 else ''}PT{abs(nanoseconds) // 10**9}{_format_fraction(abs(nanoseconds))}S"


def format_timestamp_array(timestamps: pa.Array) -> pa.Array:
    """Apply `format_timestamp` to each value. Those of a type with a time zone are in UTC."""
    unit, ticks = timestamps.type.unit, timestamps.cast(pa.int64())
    scale = NANOSECONDS_BY_UNIT[unit]
    extremes = [tick for tick in pc.min_max(ticks).as_py().values() if tick is not None]
    if not all(_MIN_DAY <= tick * scale // _NANOSECONDS_PER_DAY < _END_DAY for tick in extremes):
        texts = [None if tick is None else format_timestamp(tick * scale) for tick in ticks.to_pylist()]
        return pa.array(texts, pa.large_string())
    texts = ticks.cast(pa.timestamp(unit)).cast(pa.large_string())
    return _trim_fractions(pc.binary_replace_slice(texts, 10, 11, "T"), unit)


def format_date_array(dates: pa.Array) -> pa.Array:
    seconds = pc.multiply(dates.cast(pa.date32(), safe=False).cast(pa.int32()).cast(pa.int64()), 86_400)
    return _remove_last_bytes(format_timestamp_array(seconds.cast(pa.timestamp("s"))), len("T00:00:00"))


def format_time_array(times: pa.Array) -> pa.Array:
    return _trim_fractions(times.cast(pa.large_string()), times.type.unit)


def format_duration_array(durations: pa.Array) -> pa.Array:
    scale, ticks = NANOSECONDS_BY_UNIT[durations.type.unit], durations.cast(pa.int64()).to_pylist()
    return pa.array([None if tick is None else format_duration(tick * scale) for tick in ticks], pa.large_string())


def _format_fraction(nanoseconds: int) -> str:
    return f".{nanoseconds % 10**9:09}".removesuffix("000").removesuffix("000").removesuffix(".000")


def _trim_fractions(texts: pa.Array, unit: str) -> pa.Array:
    for suffix in {"s": [], "ms": [".000"], "us": ["000", ".000"], "ns": ["000", "000", ".000"]}[unit]:
        if not (has_suffix := pc.ends_with(texts, suffix).fill_null(False)).true_count:
            break
        texts = pc.replace_with_mask(texts, has_suffix, _remove_last_bytes(texts.filter(has_suffix), len(suffix)))
    return texts


def _remove_last_bytes(texts: pa.Array, count: int) -> pa.Array:
    return pc.binary_slice(texts.view(pa.large_binary()), 0, -count).view(pa.large_string())

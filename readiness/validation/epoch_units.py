"""Detection of epoch numbers that are in another unit than the contract declares.

A number is *plausible* in a unit if it is then a time in the years 1980 to 2099. Units differ by a factor of 1,000, so
a number is plausible in at most one. Read in a finer unit it is a time in early 1970, and in a coarser one past 9999.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract import Contract
from readiness.contract.spec import TimeField
from readiness.model.finding import Finding, make_core_finding

EpochUnit = Literal["s", "ms", "us", "ns"]
UNITS_PER_SECOND: dict[EpochUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MIN_PLAUSIBLE_SECONDS = int(datetime(1980, 1, 1, tzinfo=UTC).timestamp())
_MAX_PLAUSIBLE_SECONDS = int(datetime(2100, 1, 1, tzinfo=UTC).timestamp())


def find_plausible_unit(number: float, min_seconds: int = _MIN_PLAUSIBLE_SECONDS) -> EpochUnit | None:
    """Return the unit in which `number` is plausible, if there is one."""
    for unit, scale in UNITS_PER_SECOND.items():
        if min_seconds * scale <= number < _MAX_PLAUSIBLE_SECONDS * scale:
            return unit
    return None


def find_wrong_time_units(contract: Contract, entries: pa.Table) -> Iterator[tuple[Finding, list[int]]]:
    """Yield each RD-W-TIME-UNIT finding with its ordinals. `entries` has `ordinal` and the times in microseconds."""
    for key in ("event_time", "assembled_at"):
        field: TimeField | None = getattr(contract.spec, key)
        if not field or not field.unit:
            continue
        early_entries = entries.select(["ordinal", key]).filter(pc.less(entries[key], _MAX_PLAUSIBLE_SECONDS * 1000))
        if not early_entries:
            continue
        path_text = contract.format_path(contract.parse_path(field.path))
        for unit, scale in UNITS_PER_SECOND.items():
            if scale >= UNITS_PER_SECOND[field.unit]:
                break
            minimum, maximum = (
                seconds * 10**6 * scale // UNITS_PER_SECOND[field.unit]
                for seconds in (_MIN_PLAUSIBLE_SECONDS, _MAX_PLAUSIBLE_SECONDS)
            )
            times = early_entries[key]
            is_plausible = pc.and_(pc.greater_equal(times, minimum), pc.less(times, maximum))
            finding = make_core_finding(
                "RD-W-TIME-UNIT", path_text, f"a number of {field.unit} since 1970", f"a number that looks like {unit}"
            )
            yield finding, early_entries["ordinal"].filter(is_plausible).to_pylist()

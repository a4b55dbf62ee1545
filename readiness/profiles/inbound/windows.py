"""The check of event times against the window that a delivery's manifest declares, for the quality gate G1.

A *manifest* is a YAML file in which a producer states a data file's checksum, version and time window.
A contract's SQL rule cannot do this check, because it sees only the record and not the manifest.
"""

import pyarrow as pa
import pyarrow.compute as pc

from readiness.model.finding import Finding
from readiness.profiles.inbound.gates import GATE_CODES

_CODE_DEFINITION = GATE_CODES["G1"]["RD-WINDOW"]
OUTSIDE_WINDOW = Finding(
    "RD-WINDOW",
    _CODE_DEFINITION.level,
    _CODE_DEFINITION.family,
    expected="an event time inside the manifest's partition or window",
)


def find_times_outside_window(window: tuple[int, int], event_times: pa.Array) -> set[int]:
    """Return the indexes of the non-null `event_times` outside `window`, an inclusive range of UTC microseconds."""
    first_time, last_time = window
    is_outside = pc.or_(pc.less(event_times, first_time), pc.greater(event_times, last_time))
    return set(pc.indices_nonzero(is_outside).to_pylist())

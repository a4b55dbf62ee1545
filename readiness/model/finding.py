"""A finding: what a contract expected of a record, and which kind of value it got. It never holds the value."""

from functools import lru_cache
from typing import NamedTuple

import msgspec

from readiness.model.codes import CORE_CODES, FindingLevel


class Finding(NamedTuple):
    code: str
    level: FindingLevel
    family: str
    path: str | None = None
    rule: str | None = None
    expected: str | None = None
    got: str | None = None


# Index files store a finding as a JSON array in this order.
_STORED_FIELDS = ("code", "level", "family", "path", "rule", "expected", "got")


def make_core_finding(
    code: str, path: str | None = None, expected: str | None = None, got: str | None = None
) -> Finding:
    return Finding(code, CORE_CODES[code].level, CORE_CODES[code].family, path or None, None, expected, got)


@lru_cache(maxsize=4096)
def encode_findings(findings: tuple[Finding, ...]) -> str:
    """Return the value of the index column `findings`, without duplicates."""
    arrays = [[getattr(finding, name) for name in _STORED_FIELDS] for finding in dict.fromkeys(findings)]
    return msgspec.json.encode(arrays).decode()


@lru_cache(maxsize=4096)
def decode_findings(encoded: str | None) -> tuple[Finding, ...]:
    arrays = msgspec.json.decode(encoded) if encoded else ()
    return tuple(Finding(**dict(zip(_STORED_FIELDS, array, strict=True))) for array in arrays)


CONFLICT_FINDING = make_core_finding("RD-CONFLICT", expected="one content for each id", got="different contents")
TOO_OLD_FINDING = make_core_finding("RD-W-RETAIN", expected="a time within `retain`", got="an older time")
SEQUENTIAL_IDS_FINDING = make_core_finding(
    "RD-W-SYNTH-MARK", expected="random ids in measured records", got="a counter"
)

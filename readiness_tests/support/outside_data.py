"""Locate the third-party schemas and logs that some tests use as input.

They are not in the repository, but in `../shared/outside` relative to its root: for example, Wikimedia's event schemas
and Zeek and dbt logs.
"""

from pathlib import Path

from readiness_tests.support.requirements import skip_or_fail

OUTSIDE = Path(__file__).resolve().parents[3] / "shared" / "outside"


def get_outside_path(name: str) -> Path:
    """Return the path `name` under `OUTSIDE`. If it is absent, skip the test, or fail it if `CI` is set."""
    if not (OUTSIDE / name).exists():
        skip_or_fail("third-party test data is not in ../shared/outside")
    return OUTSIDE / name

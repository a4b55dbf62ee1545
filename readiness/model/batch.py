"""A batch of raw records: the unit of data that a source passes to validation.

A read is one attempt to read a source, and `read_token` identifies it.
"""

from typing import Any, NamedTuple

DEFAULT_FORMAT = "jsonl"


class RawBatch(NamedTuple):
    """Consecutive, complete, undecoded records of one read. It is pickled to worker processes."""

    read_token: int
    first_line: int  # The 1-based line number of the first record in its source.
    line_count: int
    data: bytes
    format_name: str = DEFAULT_FORMAT
    delivery_context: Any = None  # Data from a file's delivery manifest, which only a validation plugin interprets.
    expansion_bytes: int = 0  # About how much larger than `data` the records are as JSON text.

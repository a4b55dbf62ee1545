"""The outcomes of a read, which is one attempt to read a source."""

from typing import Literal, get_args

ReadState = Literal[
    "ok", "partial", "corrupt", "no_records", "missing", "unreadable", "empty", "wrong_guard", "malformed", "skipped"
]
Provenance = Literal["measured", "synthetic"]

READ_STATES: tuple[ReadState, ...] = get_args(ReadState)
# A `skipped` file looks like data and is not matched by `files`, so no caller can supply that state.
SUPPLIED_STATES = tuple(state for state in READ_STATES if state != "skipped")
# The records of a read count only if it is in one of these states.
USABLE_STATES: frozenset[ReadState] = frozenset({"ok", "partial", "no_records"})


def get_state_from_counts(parsed_line_count: int, damaged_line_count: int) -> ReadState:
    """Return the state of a source that exists and is not empty."""
    if parsed_line_count:
        return "partial" if damaged_line_count else "ok"
    return "corrupt" if damaged_line_count else "no_records"

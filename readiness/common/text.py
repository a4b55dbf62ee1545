"""Text formatting that error messages and reports share."""

import difflib
import re
from collections.abc import Iterable, Sequence


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with its noun, such as `1,200 records`. `plural` defaults to `noun` with an `s`."""
    plural = plural or f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def join_truncated(names: Sequence[str], max_count: int, separator: str = ", ") -> str:
    """Join the first `max_count` names, followed by the number omitted, such as `a, b and 3 more`."""
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return separator.join(names[:max_count]) + suffix


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a "did you mean" message suffix for the known name closest to `name`, or "" if none is close."""
    names_by_lowercase = {known_name.lower(): known_name for known_name in sorted(known_names)}
    matches = difflib.get_close_matches(name.lower(), list(names_by_lowercase), n=1, cutoff=0.5)
    return f"; did you mean `{names_by_lowercase[matches[0]]}`?" if matches else ""


def split_words(name: str) -> list[str]:
    """Split a snake_case or camelCase name into lowercase words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]

"""Name the mistake behind a JSON syntax error, without quoting the text."""

import re
from json import JSONDecodeError

# The first pattern that matches at the position of the error selects the cause.
_CAUSES_BY_PATTERN = [
    (r"```|~~~", "a Markdown code fence; remove the ``` lines"),
    (r"//|/\*|#", "a comment, which JSON does not allow; remove it"),
    (r",\s*([]}]|$)", "a trailing comma, which JSON does not allow; remove it"),
    ("[\u201c\u201d\u201e\u2018\u2019]", 'curly quotes; replace them with straight double quotes (")'),
    ("'", 'single quotes; JSON needs double quotes (")'),
    ("[\xa0\u200b\u202f\ufeff]", "a no-break space or an invisible character outside a string; remove it"),
    (r"(True|False|None)\b", "Python's True, False or None; JSON has true, false and null"),
    ("\0", "NUL bytes, as an interrupted write leaves them"),
]
# By the start of the parser's message, and a pattern as above.
_CAUSES_BY_MESSAGE = [
    ("Extra data", r"[{\[]", "two JSON values with no line break between them"),
    ("Invalid \\", r"\\|u[\da-fA-F]{0,3}[^\da-fA-F]", "a backslash that starts no escape sequence; write it twice"),
    ("Invalid control", "", "a tab, line break or other control character inside a string; escape it"),
    ("Expecting property name", r"\w+\s*:", "a key without quotes; put double quotes around it"),
]


def describe_json_error(error: JSONDecodeError) -> str | None:
    """Return a noun phrase for the mistake and its remedy, or None if it is not a common one."""
    remainder = error.doc[error.pos :]
    for pattern, cause in _CAUSES_BY_PATTERN:
        if re.match(pattern, remainder):
            return cause
    for message, pattern, cause in _CAUSES_BY_MESSAGE:
        if error.msg.startswith(message) and re.match(pattern, remainder):
            return cause
    return None

"""Build JSON text from Arrow string arrays, a column at a time."""

from array import array
from itertools import accumulate, groupby

import pyarrow as pa
import pyarrow.compute as pc

UNESCAPED_BYTES = bytes(set(range(0x20, 0x100)) - set(b'"\\'))  # Those that a JSON string has as they are.

# The text of a row is their concatenation, in which a `str` is the same for each row. The arrays have one type.
type TextParts = list[pa.Array | str]


def concatenate_texts(*parts: pa.Array | str) -> pa.Array:
    """Concatenate row by row. The result is null where a part is."""
    text_type = next(part.type for part in parts if not isinstance(part, str))
    arguments = []
    for is_constant, group in groupby(parts, lambda part: isinstance(part, str)):  # Each argument has a cost.
        grouped_parts = list(group)
        arguments += [pa.scalar("".join(grouped_parts), text_type)] if is_constant else grouped_parts
    return pc.binary_join_element_wise(*arguments, pa.scalar("", text_type)) if len(arguments) > 1 else arguments[0]


def enclose_members(parts: TextParts) -> TextParts:
    """Return the parts of an object, given those of its members, each of which starts with a comma."""
    if isinstance(parts[0], str):
        return ["{" + parts[0][1:], *parts[1:], "}"]
    return [pc.binary_replace_slice(concatenate_texts(*parts), 0, 1, "{"), "}"]


def make_string_array(texts: list[bytes]) -> pa.Array:
    """Return an array of `texts`, which must be UTF-8. Unlike `pa.array`, this copies once and validates nothing."""
    offsets = array("i", accumulate(map(len, texts), initial=0))
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts)))


def get_content(values: pa.Array) -> bytes:
    """Return the concatenated values of a large string or large binary array."""
    if not len(values):
        return b""
    _, offsets, data = values.buffers()
    offsets = memoryview(offsets)[: 8 * (values.offset + len(values) + 1)].cast("q")
    return bytes(data[offsets[values.offset] : offsets[-1]]) if data else b""

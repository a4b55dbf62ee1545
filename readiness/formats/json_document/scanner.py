"""Step through a JSON document in bounded memory. Python's `json` finds the end of each value.

A value is returned as its source text, so that validation sees its duplicate keys, NaN and long decimals as it does in
a JSON line. The buffer is decoded as Latin-1, which keeps every byte: invalid UTF-8 damages only its own record.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator

import msgspec

from readiness.common.json_syntax import describe_json_error

_WHITESPACE = re.compile(r"[ \t\r\n]*")
_MAX_TOKEN_LENGTH = len("-Infinity")  # A cut token is reported at its start, at most this far from the buffer's end.
_DIAGNOSED_LENGTH = 80
_LARGE_VALUE_BYTES = 1 << 20
# Only the extent of a value is needed, and `len` is the cheapest conversion that accepts any number of digits.
_decode_value = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


class DocumentError(Exception):
    """The rest of the document cannot be read. The message says why, and quotes no content."""


class TruncatedDocumentError(DocumentError):
    def __init__(self) -> None:
        super().__init__("the document ends before its closing bracket; the file may have been truncated")


class OversizedValueError(DocumentError):
    pass


class DocumentScanner:
    """A cursor in the bytes that `read_data` returns, until it returns none. Its methods raise DocumentError."""

    def __init__(self, read_data: Callable[[], bytes], max_value_bytes: int) -> None:
        self._read_data, self._max_value_bytes = read_data, max_value_bytes
        self._text, self._position, self._is_exhausted = "", 0, False
        self._discarded_bytes = self._discarded_line_count = 0

    @property
    def offset(self) -> int:
        return self._discarded_bytes + self._position

    def peek_character(self) -> str:
        """Skip whitespace and return the next character, or "" at the end."""
        while True:
            self._position = _WHITESPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._fill_buffer():
                return self._text[self._position : self._position + 1]

    def iterate_documents(self) -> Iterator[None]:
        """Yield at the start of each top-level value, which the caller must then read. Files may be concatenated."""
        while character := self.peek_character():
            if character == "\xef" and self._starts_with(BOM_UTF8.decode("latin-1")):
                self._position += len(BOM_UTF8)
            else:
                yield

    def iterate_items(self) -> Iterator[None]:
        """At `[`, yield at the start of each item, which the caller must then read."""
        return self._iterate_until("]")

    def iterate_keys(self) -> Iterator[str]:
        """At `{`, yield each key at the start of its value, which the caller must then read."""
        for _ in self._iterate_until("}"):
            if self.peek_character() != '"':
                raise self._make_syntax_error("Expecting property name", self._position)
            try:
                key = json.loads(self.read_value().decode(errors="replace"), strict=False)
            except ValueError:
                raise self._make_syntax_error("Invalid key", self._position) from None
            self._skip_character(":")
            yield key

    def read_value(self) -> bytes:
        self.peek_character()
        end = self._find_value_end()
        while end is None:
            if len(self._text) - self._position > self._max_value_bytes:
                raise OversizedValueError(
                    f"the value at {self._describe_line(self._position)} has more than {self._max_value_bytes:,} bytes"
                )
            self._fill_buffer()
            if len(self._text) < _LARGE_VALUE_BYTES or not _is_truncated(self._text):
                end = self._find_value_end()
            elif self._is_exhausted:
                raise TruncatedDocumentError
        start, self._position = self._position, end
        return self._text[start:end].encode("latin-1")

    def skip_value(self, max_depth: int = 2) -> None:
        """Skip a value. Its outer `max_depth` levels are streamed, so only what is below must fit in the buffer."""
        character = self.peek_character()
        if not max_depth or character not in ("[", "{"):
            self.read_value()
        elif character == "[":
            for _ in self.iterate_items():
                self.read_value()
        else:
            for _ in self.iterate_keys():
                self.skip_value(max_depth - 1)

    def _find_value_end(self) -> int | None:
        """Return the end of the value at the cursor, or None if it may continue past the buffer."""
        text = self._text
        try:
            end = _decode_value(text, self._position)[1]
        except json.JSONDecodeError as error:
            if len(text) - error.pos > _MAX_TOKEN_LENGTH and not error.msg.startswith("Unterminated"):
                raise self._make_syntax_error(error.msg, error.pos) from None
            if self._is_exhausted:
                raise self._make_final_error(error) from None
            return None
        except RecursionError:
            raise DocumentError(f"the value at {self._describe_line(self._position)} is nested too deeply") from None
        return end if len(text) - end > _MAX_TOKEN_LENGTH or self._is_exhausted else None  # A number may go on.

    def _iterate_until(self, closing_bracket: str) -> Iterator[None]:
        self._position += 1
        if self.peek_character() != closing_bracket:
            yield
            while self.peek_character() != closing_bracket:
                self._skip_character(",")
                if self.peek_character() == closing_bracket:
                    line = self._describe_line(self._position)
                    raise DocumentError(
                        f"there is a trailing comma before {line}, which JSON does not allow; remove it"
                    )
                yield
        self._position += 1

    def _skip_character(self, expected_character: str) -> None:
        if self.peek_character() != expected_character:
            raise self._make_syntax_error(f"Expecting '{expected_character}'", self._position)
        self._position += 1

    def _starts_with(self, prefix: str) -> bool:
        while len(self._text) - self._position < len(prefix) and self._fill_buffer():
            pass
        return self._text.startswith(prefix, self._position)

    def _fill_buffer(self) -> bool:
        """Discard what was read, and double the rest up to the limit, so that a long value takes linear time."""
        self._discarded_bytes += self._position
        self._discarded_line_count += self._text.count("\n", 0, self._position)
        chunks = [self._text[self._position :]]
        missing_bytes = max(1, min(len(chunks[0]), self._max_value_bytes + 1 - len(chunks[0])))
        while missing_bytes > 0 and not self._is_exhausted:
            chunks.append(self._read_data().decode("latin-1"))
            missing_bytes -= len(chunks[-1])
            self._is_exhausted = not chunks[-1]
        self._text, self._position = "".join(chunks), 0
        return len(self._text) > len(chunks[0])

    def _make_final_error(self, error: json.JSONDecodeError) -> DocumentError:
        """Classify an error near the end of the content."""
        if not error.msg.startswith("Unterminated") and self._text[error.pos :].rstrip().endswith(("]", "}")):
            return self._make_syntax_error(error.msg, error.pos)
        return TruncatedDocumentError()

    def _make_syntax_error(self, message: str, position: int) -> DocumentError:
        remainder = self._text[position : position + _DIAGNOSED_LENGTH].encode("latin-1").decode(errors="replace")
        if self._is_exhausted and not remainder.strip(".eE+-"):  # Nothing follows, or the end of a cut number.
            return TruncatedDocumentError()
        cause = describe_json_error(json.JSONDecodeError(message, remainder, 0)) or "a syntax error"
        return DocumentError(f"{self._describe_line(position)} has {cause}")

    def _describe_line(self, position: int) -> str:
        return f"text line {self._discarded_line_count + self._text.count('\n', 0, position) + 1:,}"


def _is_truncated(text: str) -> bool:
    """Return True if `text` is the start of a value. Unlike `json`, this builds no objects, at 50 times its size."""
    try:
        msgspec.json.decode(text.encode("latin-1"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False

"""The content of a `ByteStream` as UTF-8. Invalid bytes stay invalid, so that their row is damaged."""

import codecs

from readiness.formats.byte_stream import ByteStream

_ENCODINGS_BY_BOM = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class TextStream:
    def __init__(self, stream: ByteStream, default_encoding: str) -> None:
        encoding = next((name for bom, name in _ENCODINGS_BY_BOM.items() if stream.head.startswith(bom)), None)
        self._encoding = encoding or ("utf-16-le" if default_encoding == "utf-16" else default_encoding)
        self._errors = "surrogatepass" if self._encoding.startswith("utf-16") else "surrogateescape"
        self._stream, self._decoder = stream, self._create_decoder()
        self._unconsumed_bytes = b""

    @property
    def has_partial_character(self) -> bool:
        return bool(self._decoder.getstate()[0])

    def read_prefix(self) -> bytes:
        """Return the start of the text, including any BOM."""
        return self._transcode(self._stream.read_prefix(), self._create_decoder())

    def read(self) -> bytes:
        """Return the next text, which is empty only at the end."""
        while data := self._stream.read():
            self._unconsumed_bytes += data
            if text := self._transcode(data, self._decoder):
                return text
        return b""

    def consume_before(self, remaining_text: bytes) -> None:
        """Consume the bytes that were read, except those of `remaining_text`, which is the end of the text so far."""
        if self._encoding != "utf-8":
            remaining_text = remaining_text.decode(errors="surrogatepass").encode(self._encoding, self._errors)
        end = len(self._unconsumed_bytes) - len(remaining_text) - len(self._decoder.getstate()[0])
        self._stream.consume(memoryview(self._unconsumed_bytes)[:end])
        self._unconsumed_bytes = self._unconsumed_bytes[end:]

    def consume_all(self) -> None:
        self._stream.consume(self._unconsumed_bytes)
        self._unconsumed_bytes = b""

    def _create_decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder(self._encoding)(self._errors)

    def _transcode(self, data: bytes, decoder: codecs.IncrementalDecoder) -> bytes:
        return data if self._encoding == "utf-8" else decoder.decode(data).encode(errors="surrogatepass")

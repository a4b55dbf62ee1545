"""Convert a Parquet file's rows to JSON lines. A line number is a 1-based row number.

A *damaged* line is a row that could not be read. A *hint* is a diagnostic message for the user.
"""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from readiness.config.format_settings import FormatSettings
from readiness.formats.arrow.schema_mapping import get_encoding_options
from readiness.formats.base import SplitOptions
from readiness.formats.byte_stream import ByteStream
from readiness.formats.parquet.reader_process import read_rows_in_subprocess
from readiness.formats.parquet.row_reader import UnreadRows
from readiness.formats.transcoding import TranscodingFormat, TranscodingResult
from readiness.model.batch import RawBatch

_MAGIC, _ENCRYPTED_MAGIC = b"PAR1", b"PARE"
_BATCH_BYTES = 2 << 20


class ParquetFormat(TranscodingFormat):
    name = "parquet"
    suffixes: tuple[str, ...] = (".parquet",)

    def resolve_settings(self, settings: FormatSettings, head: bytes) -> FormatSettings:
        return FormatSettings(format=self.name)

    def diagnose_content(self, head: bytes) -> str | None:
        if head.startswith(_ENCRYPTED_MAGIC):
            return "this is encrypted Parquet; decrypt it"
        if _MAGIC.startswith(head[: len(_MAGIC)]):
            return None
        return super().diagnose_content(head) or "it does not start as Parquet does; check its name, or `format`"

    def transcode_stream(
        self, stream: ByteStream, options: SplitOptions
    ) -> Generator[RawBatch, None, TranscodingResult]:
        if hint := self.diagnose_content(stream.head):
            return TranscodingResult(1, [range(1, 2)], hint)
        # The footer comes last, and a stream cannot seek. The copy also has exactly the bytes that were hashed.
        with NamedTemporaryFile(prefix="readiness-", suffix=".parquet") as file:
            if _copy_stream(stream, file) != _MAGIC:
                hint = "it has no Parquet footer, so it is truncated or still being written; fetch it again"
                return TranscodingResult(1, [range(1, 2)], hint)
            return (yield from self._read_file(Path(file.name), options))

    def _read_file(self, path: Path, options: SplitOptions) -> Generator[RawBatch, None, TranscodingResult]:
        messages = read_rows_in_subprocess(path, _BATCH_BYTES, lambda schema: get_encoding_options(schema, options))
        next_line, damaged_lines, hint = 1, [], None
        with closing(messages):
            for message in messages:
                next_line = message.rows.stop
                if isinstance(message, UnreadRows):
                    damaged_lines.append(message.rows)
                    hint = hint or message.hint
                else:
                    yield self._make_batch(options, message.rows.start, len(message.rows), message.lines)
        return TranscodingResult(next_line, damaged_lines, hint)


def _copy_stream(stream: ByteStream, file: IO[bytes]) -> bytes:
    """Consume `stream` into `file`, and return its last bytes, as many as the magic number has."""
    tail = b""
    while data := stream.read():
        stream.consume(data)
        file.write(data)
        tail = (tail + data[-len(_MAGIC) :])[-len(_MAGIC) :]
    file.flush()
    return tail

"""The supported compression codecs, by file suffix."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from contextlib import ExitStack
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

_MAX_XZ_MEMORY_BYTES = 300 << 20  # `xz -9` needs 65 MiB, and a header can ask for 4 GiB.
_ZIP_METADATA_NAME = re.compile(r"^__MACOSX/|(^|/)\.DS_Store$")


class _MultiStreamReader(io.BufferedIOBase):
    """Raises on a corrupt second stream, which `bz2.open` and `lzma.open` ignore as trailing garbage.

    `padding` is the byte that the codec allows between streams and after the last one, if any.
    """

    def __init__(
        self,
        file: io.BufferedIOBase,
        create_decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor],
        padding: bytes = b"",
    ) -> None:
        self._file, self._create_decompressor, self._padding = file, create_decompressor, padding
        self._decompressor = create_decompressor()

    def read1(self, size: int = -1, /) -> bytes:
        while True:
            compressed = b""
            if self._decompressor.eof:
                if not (compressed := self._read_next_stream_start()):
                    return b""
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (compressed := self._file.read1()):
                raise EOFError
            if content := self._decompressor.decompress(compressed, size):
                return content

    def _read_next_stream_start(self) -> bytes:
        chunks = chain([self._decompressor.unused_data], iter(self._file.read1, b""))
        return next(filter(None, (chunk.lstrip(self._padding) for chunk in chunks)), b"")


class _ZipMemberReader(io.BufferedIOBase):
    """Reads the only file in a zip archive. An archive that has no such file raises OSError, with the cause."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._open_files = file, ExitStack()
        self._member: io.BufferedIOBase | None = None

    def read1(self, size: int = -1, /) -> bytes:
        self._member = self._member or self._open_member()
        return self._member.read1(size)

    def close(self) -> None:
        self._open_files.close()
        super().close()

    def _open_member(self) -> Any:
        file: Any = self._file
        if not file.seekable():  # An archive's directory is at its end.
            file = self._open_files.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._file, file)
        if not file.seek(0, io.SEEK_END):
            return io.BytesIO()
        try:
            archive = self._open_files.enter_context(zipfile.ZipFile(file))
            members = [
                member
                for member in archive.infolist()
                if not member.is_dir() and not _ZIP_METADATA_NAME.search(member.filename)
            ]
            if len(members) != 1:
                raise OSError(f"the zip archive has {len(members):,} files, and must have exactly one; unpack it")
            # `zipfile` does not limit the output of the other codecs.
            if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise NotImplementedError
            return self._open_files.enter_context(archive.open(members[0]))
        except RuntimeError:
            raise OSError("the zip archive is encrypted, or uses another codec than deflate; unpack it") from None
        except zipfile.BadZipFile, ValueError:
            file.seek(0, io.SEEK_END)  # At offset 0, the caller would take the file for empty.
            raise EOFError from None


DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": partial(_MultiStreamReader, create_decompressor=bz2.BZ2Decompressor),
    ".zst": zstd.open,
    ".xz": partial(
        _MultiStreamReader,
        create_decompressor=partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, _MAX_XZ_MEMORY_BYTES),
        padding=b"\0",
    ),
    ".zip": _ZipMemberReader,
}


def get_compression_suffix(file_name: str) -> str | None:
    return next((suffix for suffix in DECOMPRESSORS if file_name.lower().endswith(suffix)), None)


def is_decompression_error(error: Exception) -> bool:
    """Return True for corrupt content, as opposed to an I/O failure. `bz2` reports the former as a bare OSError."""
    codec_errors = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError, lzma.LZMAError, zipfile.BadZipFile)
    return isinstance(error, codec_errors) or str(error) == "Invalid data stream"

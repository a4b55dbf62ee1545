"""A named byte sequence to read records from: a local file, an S3 object, or content in memory."""

import io
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NoReturn, cast

from readiness.common.compression import get_compression_suffix
from readiness.formats.byte_stream import ByteStream

PushedContent = bytes | IO[bytes]


@dataclass(frozen=True)
class SourceFile:
    name: str
    open: Callable[[], io.BufferedIOBase]  # Raises FileNotFoundError only if the file does not exist.
    modified_at: float | None = None  # Seconds since 1970. None if it is not a file.
    inode: int | None = None
    size_bytes: int = 0
    changed_at: int | None = None  # The inode's ctime in nanoseconds, which no writer can set.
    requires_guard: bool = True  # Its first line must start with the contract's `guard` text, if that is set.
    is_failed_listing: bool = False  # It stands for all the files of a pattern, which may well still exist.
    format_name: str | None = None  # It takes precedence over the `format` setting and the suffix.

    @classmethod
    def from_path(cls, path: Path, name: str | None = None) -> SourceFile:
        # A file name need not be UTF-8, but the catalog and the reports require it.
        name = (name or str(path)).encode(errors="backslashreplace").decode()
        try:
            stat = path.stat()
        except OSError:
            return cls(name, lambda: path.open("rb"))
        return cls(name, lambda: path.open("rb"), stat.st_mtime, stat.st_ino, stat.st_size, stat.st_ctime_ns)

    @classmethod
    def from_content(cls, name: str, content: PushedContent) -> SourceFile:
        """Wrap content from a pipe or request. The guard line, which hides a file from a web server, is optional."""
        file = io.BytesIO(content) if isinstance(content, bytes) else content

        def rewind_file() -> io.BufferedIOBase:
            file.seek(0)
            return cast(io.BufferedIOBase, nullcontext(file))

        return cls(name, rewind_file, requires_guard=False)

    @property
    def compression_suffix(self) -> str | None:
        return get_compression_suffix(self.name)

    @property
    def uncompressed_name(self) -> str:
        return self.name[: -len(self.compression_suffix)] if self.compression_suffix else self.name

    def open_stream(self, **options: Any) -> ByteStream:
        """Open the decompressed content. `options` are those of `ByteStream`."""
        return ByteStream(self.open, self.compression_suffix, **options)

    def with_open_error(self, error: OSError) -> SourceFile:
        """Return a copy that fails to open, so that it is reported as `unreadable`."""

        def raise_error() -> NoReturn:
            raise error

        return replace(self, open=raise_error)


def is_prefix_of(file: SourceFile, other_file: SourceFile) -> bool:
    """Return True if the content of `other_file` starts with all of `file` that decompresses."""
    with closing(file.open_stream()) as stream, closing(other_file.open_stream()) as other_stream:
        if not other_stream.head.startswith(stream.head):
            return False
        while data := stream.read():
            if other_stream.read(len(data)) != data:
                return False
        return not stream.io_error


ListFiles = Callable[[str], list[SourceFile]]  # Returns the files that a glob matches.

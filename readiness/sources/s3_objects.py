"""Connect to S3 buckets, and open objects so that a replacement during the read is detected."""

import io
import os
from contextlib import suppress
from typing import Any

from readiness.common.errors import SourceChangedError
from readiness.config.file_pattern import S3_SCHEME
from readiness.config.settings import S3Settings

_REQUEST_BYTES = 16 << 20
_VERSION_HEADERS = ("ETag", "VersionId", "Last-Modified")
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


class S3Filesystems:
    """One `pyarrow.fs.S3FileSystem` for each bucket, since buckets can be in different regions."""

    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        self._filesystems_by_bucket: dict[str, Any] = {}

    def get_filesystem(self, url: str) -> Any:
        from pyarrow.fs import S3FileSystem

        bucket, settings = url.removeprefix(S3_SCHEME).partition("/")[0], self._settings
        if bucket not in self._filesystems_by_bucket:
            keys = {"access_key": settings.access_key, "secret_key": settings.secret_key}
            credentials = {name: key.get_secret_value() for name, key in keys.items() if key}
            self._filesystems_by_bucket[bucket] = S3FileSystem(
                endpoint_override=settings.endpoint, region=settings.region or self._find_region(bucket), **credentials
            )
        return self._filesystems_by_bucket[bucket]

    def get_options(self, url: str) -> dict[str, str]:
        """Return the same connection settings for another client, by the names of AWS's environment variables."""
        settings = self._settings
        options = {"AWS_REGION": self.get_filesystem(url).region}
        if endpoint := settings.endpoint or next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES[::-1])), None):
            options["AWS_ENDPOINT_URL"] = endpoint if "://" in endpoint else f"https://{endpoint}"
            options["AWS_ALLOW_HTTP"] = str(endpoint.startswith("http://")).lower()
        if settings.access_key and settings.secret_key:
            options["AWS_ACCESS_KEY_ID"] = settings.access_key.get_secret_value()
            options["AWS_SECRET_ACCESS_KEY"] = settings.secret_key.get_secret_value()
        return {name: value for name, value in options.items() if value}

    def _find_region(self, bucket: str) -> str | None:
        """Ask AWS, unless the bucket is on another server. None leaves the region to the AWS configuration."""
        from pyarrow.fs import resolve_s3_region

        if not self._settings.endpoint and not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
            with suppress(OSError, ValueError):  # The first real request fails too, and names the cause.
                return str(resolve_s3_region(bucket))
        return None


def open_object(filesystem: Any, key: str) -> io.BufferedIOBase:
    """Open an object that has just been listed. Opening or reading raises SourceChangedError if it has changed."""
    try:
        return io.BufferedReader(_SingleVersionReader(filesystem, key))
    except FileNotFoundError:
        raise SourceChangedError(f"{S3_SCHEME}{key} was deleted after it was listed") from None


class _SingleVersionReader(io.RawIOBase):
    """pyarrow's ranged requests name no version, so this compares the object's version after each of them."""

    def __init__(self, filesystem: Any, key: str) -> None:
        self._filesystem, self._key = filesystem, key
        self._file = filesystem.open_input_file(key)
        self._version = _get_version(self._file)
        self._unread_data = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread_data and self._file.tell() < self._file.size():
            try:
                self._unread_data = memoryview(self._file.read(_REQUEST_BYTES))
            finally:  # A range past the end of a shorter replacement fails.
                self._require_same_version()
        size = min(len(buffer), len(self._unread_data))
        buffer[:size], self._unread_data = self._unread_data[:size], self._unread_data[size:]
        return size

    def _require_same_version(self) -> None:
        with suppress(FileNotFoundError), self._filesystem.open_input_file(self._key) as file:
            if _get_version(file) == self._version:
                return
        raise SourceChangedError(f"{S3_SCHEME}{self._key} was replaced or deleted during the read")


def _get_version(file: Any) -> tuple[object, ...]:
    return file.size(), *map(file.metadata().get, _VERSION_HEADERS)

"""The commands that are sent to Redis: fetch a page of a stream's entries, together with its counters."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from readiness.common.errors import SettingsError, StorageError
from readiness.config.settings import StreamSettings
from readiness.sources.redis_checkpoint import UNKNOWN

_TIMEOUT_SECONDS = 10
_REPLY_OPTIONS = {"protocol": 2, "decode_responses": False}  # They only select the form of a reply, and override a URL.
_RUN_ID_PATTERN = re.compile(rb"^run_id:(\w{1,16})", re.MULTILINE)


class StreamEntry(NamedTuple):
    id: str
    fields: list[bytes]  # Alternating names and values. A name may occur twice.

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"\0".join(self.fields)).hexdigest()[:16]


class StreamPage(NamedTuple):
    """The stream's counters and some of its entries, from one transaction."""

    added_count: int
    removed_count: int
    oldest_id: str | None
    last_generated_id: str
    max_deleted_id: str  # By XDEL. Trimming does not count.
    entries: list[StreamEntry]  # From the requested id onward.
    is_last: bool
    run_id: str  # Of the Redis process, or `UNKNOWN` if the user may not run INFO.


class RedisConnection:
    def __init__(self, settings: StreamSettings, page_size: int) -> None:
        try:
            import redis
            from redis.backoff import NoBackoff
            from redis.connection import parse_url
            from redis.retry import Retry
        except ImportError:
            raise SettingsError("the Redis client is not installed; install readiness with its `redis` extra") from None
        self._key, self._page_size = settings.key, page_size
        defaults = {
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 1),  # For a connection that was closed while it was idle.
        }
        try:
            url_options = parse_url(settings.url.get_secret_value())  # type: ignore[no-untyped-call]
            self._client = redis.Redis.from_pool(redis.ConnectionPool(**defaults | url_options | _REPLY_OPTIONS))
        except ValueError, TypeError:
            raise SettingsError("`stream.url` is not a Redis URL, such as redis://:password@host:6379/0") from None
        self._client.response_callbacks.clear()  # They turn an entry into a dict, which hides a duplicate field.

    def close(self) -> None:
        self._client.close()

    def fetch_page(self, start_id: str, page_size: int | None = None) -> StreamPage | None:
        """Return None if the stream does not exist."""
        page_size = page_size or self._page_size
        commands = [("XINFO", "STREAM", self._key), ("XRANGE", self._key, start_id, "+", "COUNT", page_size)]
        with self._translate_errors(), self._client.pipeline(transaction=True) as pipeline:
            for command in [*commands, *([("INFO", "server")] if self._may_run_info else [])]:
                pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
            info_reply, entries, *server_replies = pipeline.execute(raise_on_error=False)
            if isinstance(entries, Exception):
                raise entries
            if isinstance(info_reply, Exception):
                if "no such key" in str(info_reply):
                    return None
                raise info_reply
        info: dict[bytes, Any] = dict(zip(info_reply[::2], info_reply[1::2], strict=True))
        if b"entries-added" not in info:
            raise SettingsError("a stream needs Redis 7 or later, which can tell whether entries were lost")
        run_id_match = _RUN_ID_PATTERN.search(b"".join(reply for reply in server_replies if isinstance(reply, bytes)))
        return StreamPage(
            added_count=info[b"entries-added"],
            removed_count=info[b"entries-added"] - info[b"length"],
            oldest_id=info[b"first-entry"][0].decode() if info[b"length"] else None,
            last_generated_id=info[b"last-generated-id"].decode(),
            max_deleted_id=info[b"max-deleted-entry-id"].decode(),
            entries=[StreamEntry(entry_id.decode(), fields) for entry_id, fields in entries],
            is_last=len(entries) < page_size,
            run_id=run_id_match[1].decode() if run_id_match else UNKNOWN,
        )

    @cached_property
    def _may_run_info(self) -> bool:
        """Test it outside a transaction, which a forbidden or renamed command would abort."""
        from redis.exceptions import ResponseError

        try:
            self._client.execute_command("INFO", "server")  # type: ignore[no-untyped-call]
        except ResponseError:
            return False
        return True

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Replace the client's messages, which can quote parts of a malformed URL, and so of a password."""
        from redis import exceptions

        causes = {
            exceptions.AuthenticationError: "Redis refused the user name or password",
            exceptions.NoPermissionError: "its Redis user needs MULTI, EXEC, XINFO STREAM and XRANGE on it",
            exceptions.TimeoutError: f"Redis did not answer in {_TIMEOUT_SECONDS} seconds",
            exceptions.ConnectionError: "Redis cannot be reached at `stream.url`",
            ValueError: "`stream.url` is not a Redis URL",
            TypeError: "`stream.url` has an option that the client does not know",
        }
        try:
            yield
        except (exceptions.RedisError, OSError, ValueError, TypeError) as error:
            default = "the key is not a stream" if "WRONGTYPE" in str(error) else f"{type(error).__name__} from Redis"
            cause = next((text for error_type, text in causes.items() if isinstance(error, error_type)), default)
            raise StorageError(
                f"cannot read the stream {self._key}: {cause}\nThe next ingest resumes from the same position."
            ) from None

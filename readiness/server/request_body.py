"""Streams and decompresses a request body, and stops as soon as it exceeds the size limit."""

import io
from dataclasses import dataclass
from email.message import Message

from anyio import fail_after, to_thread
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from readiness.common.compression import DECOMPRESSORS, is_decompression_error
from readiness.config.format_settings import DELIMITED_FORMAT_NAMES, FormatSettings, parse_format_settings

_SUFFIX_BY_ENCODING = {"gzip": ".gz", "x-gzip": ".gz", "zstd": ".zst"}
FORMATS_BY_MEDIA_TYPE = {
    "application/x-ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/vnd.apache.parquet": "parquet",
}
_UPLOAD_TIMEOUT_SECONDS = 60  # A stalled client must not hold a buffer slot indefinitely.
_DECOMPRESSION_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class RequestBody:
    """A decompressed body: either a file's content, or a JSON list of supplied reads (records with their state)."""

    content: bytes
    has_supplied_reads: bool
    format_name: str | None = None  # None stands for the dataset's `format`, or else JSON lines.
    encoding: str | None = None  # The `charset` of CSV.

    def get_format_settings(self, settings: FormatSettings) -> FormatSettings:
        """Return a dataset's `settings` with what the request says about its body."""
        csv = settings.csv.model_copy(update={"encoding": self.encoding or settings.csv.encoding})
        return settings.with_format(self.format_name).model_copy(update={"csv": csv})


class BodyTooLargeError(HTTPException):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(413, f"the body exceeds {max_bytes:,} bytes, before or after decompression; split the request")


def validate_body_headers(request: Request, max_bytes: int) -> None:
    """Reject an excessive Content-Length or an unsupported Content-Encoding without reading the body."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise BodyTooLargeError(max_bytes)
    if _get_content_encoding(request) not in ("identity", *_SUFFIX_BY_ENCODING):
        raise HTTPException(400, "unsupported Content-Encoding; use gzip or zstd")


async def read_body(request: Request, max_bytes: int) -> RequestBody:
    """Read the body of `request`. `max_bytes` applies both before and after decompression."""
    content = await _receive_content(request, max_bytes)
    if suffix := _SUFFIX_BY_ENCODING.get(_get_content_encoding(request)):
        content = await to_thread.run_sync(_decompress_content, content, suffix, max_bytes)
    content_type = Message()
    content_type["content-type"] = request.headers.get("content-type", "")
    media_type = content_type.get_content_type()
    format_name = request.query_params.get("format") or FORMATS_BY_MEDIA_TYPE.get(media_type)
    has_supplied_reads = media_type == "application/json" and not format_name
    if has_supplied_reads and content[:1024].lstrip().startswith(b"{"):
        raise HTTPException(
            400,
            "application/json is for a list of reads; send JSON lines as application/x-ndjson, "
            "and a JSON document with ?format=json",
        )
    charset = content_type.get_content_charset() if format_name in DELIMITED_FORMAT_NAMES else None
    encoding = parse_format_settings(None, {"encoding": charset}, None).csv.encoding if charset else None
    return RequestBody(content, has_supplied_reads, format_name, encoding)


async def _receive_content(request: Request, max_bytes: int) -> bytes:
    buffer = io.BytesIO()
    try:
        with fail_after(_UPLOAD_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                _append_chunk(buffer, chunk, max_bytes)
    except TimeoutError, ClientDisconnect:
        raise HTTPException(400, f"the upload did not complete within {_UPLOAD_TIMEOUT_SECONDS} seconds") from None
    return buffer.getvalue()


def _decompress_content(compressed: bytes, suffix: str, max_bytes: int) -> bytes:
    buffer = io.BytesIO()
    try:
        with DECOMPRESSORS[suffix](io.BytesIO(compressed)) as file:
            while chunk := file.read(_DECOMPRESSION_CHUNK_BYTES):
                _append_chunk(buffer, chunk, max_bytes)
    except Exception as error:
        if is_decompression_error(error):
            raise HTTPException(400, "the body cannot be decompressed with its Content-Encoding") from None
        raise
    return buffer.getvalue()


def _append_chunk(buffer: io.BytesIO, chunk: bytes, max_bytes: int) -> None:
    if buffer.tell() + len(chunk) > max_bytes:
        raise BodyTooLargeError(max_bytes)
    buffer.write(chunk)


def _get_content_encoding(request: Request) -> str:
    return ",".join(request.headers.getlist("content-encoding")).strip().lower() or "identity"

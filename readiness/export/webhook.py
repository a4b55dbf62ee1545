"""Post JSON to a webhook with a hard timeout, without revealing its URL, which is a secret."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from threading import Thread
from typing import NamedTuple

_MIN_RETRY_SECONDS = 1.0


class DeliveryFailure(NamedTuple):
    description: str
    retry_after_seconds: float | None = None  # Set if the webhook asked for a pause.


TIMEOUT_FAILURE = DeliveryFailure("no answer in time")


def post_json(url: str, payload: dict[str, object], timeout_seconds: float) -> DeliveryFailure | None:
    """Return None on success."""
    import httpx

    for logger_name in ("httpx", "httpcore"):
        logging.getLogger(logger_name).setLevel(logging.WARNING)  # They log the URL.
    results: list[DeliveryFailure | None] = []

    def send_request() -> None:
        try:
            with httpx.stream("POST", url, json=payload, timeout=timeout_seconds + 1) as response:
                results.append(
                    None if response.is_success else _describe_response(response.status_code, response.headers)
                )
        except httpx.TimeoutException:
            results.append(TIMEOUT_FAILURE)
        except Exception as error:
            results.append(DeliveryFailure(type(error).__name__))  # Its message would quote the URL.

    # In a thread, because the client's own timeout restarts with each byte that it receives.
    thread = Thread(target=send_request, daemon=True)
    thread.start()
    thread.join(timeout_seconds)
    return results[0] if results else TIMEOUT_FAILURE


def _describe_response(status: int, headers: Mapping[str, str]) -> DeliveryFailure:
    asks_for_pause = status == HTTPStatus.TOO_MANY_REQUESTS or (
        status == HTTPStatus.SERVICE_UNAVAILABLE and "retry-after" in headers
    )
    retry_after_seconds = max(_parse_retry_after(headers), _MIN_RETRY_SECONDS) if asks_for_pause else None
    return DeliveryFailure(f"status {status}", retry_after_seconds)


def _parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds in `Retry-After`, which is a number or an HTTP date, or 0 if it is absent or invalid."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(value)) else 0
    with suppress(ValueError, OverflowError):  # Relative to the server's `Date`, since its clock may differ from ours.
        response_time = _parse_http_date(headers["date"]) if "date" in headers else datetime.now(UTC)
        return (_parse_http_date(value) - response_time).total_seconds()
    return 0


def _parse_http_date(text: str) -> datetime:
    parsed_time = parsedate_to_datetime(text)
    return parsed_time.replace(tzinfo=parsed_time.tzinfo or UTC)

"""Which requests reach the webserver of `readiness ui`. test_dev_server.py tests that the real one has the guard."""

import anyio
import pytest

from readiness.dagster.request_guard import RequestGuard

OWN_HOST = "127.0.0.1:3000"


def send_request(scope_type, headers):
    """Return the first ASGI message of the response. That of the application is `{"type": "served"}`."""
    messages = []

    async def record_message(message):
        messages.append(message)

    async def serve_request(scope, receive, send):
        await send({"type": "served"})

    raw_headers = [(name.encode(), value.encode()) for name, value in ({"host": OWN_HOST} | headers).items()]
    anyio.run(RequestGuard(serve_request), {"type": scope_type, "headers": raw_headers}, None, record_message)
    return messages[0]


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": f"http://{OWN_HOST}", "sec-fetch-site": "same-origin"},
        {"host": "localhost:8080", "origin": "http://localhost:8080"},  # A forwarded port.
        {"host": "[::1]:3000"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},  # A link.
    ],
)
def test_own_origin_is_served(headers):
    assert send_request("http", headers) == send_request("websocket", headers) == {"type": "served"}


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.test:3000"},
        {"host": "other.test:3000", "origin": "http://other.test:3000"},
        {"host": "127.0.0.1.other.test"},
        {"host": "["},
        {"origin": "http://other.test"},
        {"origin": "http://127.0.0.1:3001"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    ],
)
def test_foreign_host_or_origin_is_refused(headers):
    assert send_request("http", headers)["status"] == 400
    assert send_request("websocket", headers)["type"] == "websocket.close"

"""ASGI middleware that keeps other web sites from using the Dagster UI, which has no authentication."""

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from readiness.common.loopback import is_loopback_host_header

_REFUSAL_MESSAGE = "requests must be for 127.0.0.1 or localhost, and not from a web page of another origin"


class RequestGuard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_allowed(Headers(scope=scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":  # Closing before the handshake responds with status 403.
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(_REFUSAL_MESSAGE, 400)(scope, receive, send)


def _is_allowed(headers: Headers) -> bool:
    host = headers.get("host", "").lower()
    if not is_loopback_host_header(host):  # A site can rebind its DNS name to loopback.
        return False
    if "origin" in headers:
        return headers["origin"].lower() in (f"http://{host}", f"https://{host}")
    # An image or a script tag sends no Origin, and Dagster accepts GraphQL in a GET request. A link may open the UI.
    is_from_other_origin = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return not is_from_other_origin or headers.get("sec-fetch-dest") == "document"

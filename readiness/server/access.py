"""Access control: a bearer token if one is configured, and otherwise loopback clients only."""

import hmac
import re
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from readiness.common.errors import UsageError
from readiness.common.loopback import is_loopback_host, is_loopback_host_header

TOKEN_VARIABLE = "READINESS_TOKEN"
_BEARER_SCHEME = HTTPBearer(scheme_name="token", auto_error=False)


def validate_host_and_token(host: str, token: str | None) -> None:
    """Raise `UsageError` if `token` is weak, or if it is None and the bind address `host` is not loopback."""
    if token is None and not is_loopback_host(host):
        raise UsageError(f"listening on a non-loopback address requires a bearer token; set {TOKEN_VARIABLE}")
    if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
        raise UsageError(
            f"{TOKEN_VARIABLE} must have 16 or more ASCII characters and no spaces; run `openssl rand -hex 32`"
        )


def make_access_check(token: str | None) -> Callable[..., Awaitable[None]]:
    """Return the FastAPI dependency that rejects unauthorized requests."""
    if token is None:
        return _require_local_client

    async def require_token(
        authorization: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER_SCHEME)],
    ) -> None:
        if not authorization or not hmac.compare_digest(authorization.credentials.strip().encode(), token.encode()):
            raise HTTPException(401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})

    return require_token


async def _require_local_client(request: Request) -> None:
    # A web page can POST to loopback, which sets Origin, or rebind its DNS name to loopback, which shows in Host.
    if "origin" in request.headers or not is_loopback_host_header(request.headers.get("host", "")):
        raise HTTPException(400, "without a token, requests must be for 127.0.0.1 or localhost and not from a web page")

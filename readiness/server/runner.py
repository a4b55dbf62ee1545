"""Binds the listening socket and runs the application in uvicorn."""

import socket
from collections.abc import Callable

import uvicorn

from readiness.api.project import Project
from readiness.common.errors import UsageError
from readiness.server.access import validate_host_and_token
from readiness.server.app import create_app
from readiness.server.handlers import load_contracts

_SHUTDOWN_TIMEOUT_SECONDS = 30


def run_server(
    project: Project | None,
    *,
    host: str,
    port: int,
    token: str | None,
    max_body_bytes: int,
    log_message: Callable[[str], None],
) -> None:
    """Serve `project` until SIGINT or SIGTERM. Port 0 selects a free port; `log_message` receives the URL."""
    validate_host_and_token(host, token)
    if project:
        load_contracts(project)  # An invalid contract fails at startup, not on the first request.
    config = uvicorn.Config(
        create_app(project, token, max_body_bytes),
        access_log=False,  # The request line is client-controlled text.
        log_config=None,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    with _create_listener("127.0.0.1" if host.lower() == "localhost" else host, port) as listener:
        address, bound_port = listener.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address
        log_message(f"Listening on http://{url_host}:{bound_port}")
        uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]  # `create_server` appends the address in parentheses.
        raise UsageError(f"cannot listen on {host}, port {port}: {reason}") from None
    # Accepted connections inherit TCP_NODELAY. Without it, each response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

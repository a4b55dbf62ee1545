"""The commands that run a server until interrupted: `serve` (the HTTP API) and `ui` (Dagster)."""

import os
import signal
from contextlib import suppress
from typing import Annotated

from typer import Context, Option

import readiness
from readiness.cli import options
from readiness.cli.output import print_to_stderr


def run_serve(
    context: Context,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 selects a free port.")] = 8000,
    host: Annotated[
        str, Option(metavar="H", help="A non-loopback address requires a bearer token in READINESS_TOKEN.")
    ] = "127.0.0.1",
    max_body_mib: Annotated[
        int, Option("--max-body", metavar="MIB", min=1, max=1024, help="The maximum body size, after decompression.")
    ] = 32,
    project_directory: options.ProjectOption = None,
) -> None:
    """Serve POST /validate and POST /ingest over HTTP."""
    from readiness.config.loading import find_nearest_settings_file
    from readiness.server.access import TOKEN_VARIABLE
    from readiness.server.runner import run_server

    project_path = options.get_project_directory(context, project_directory) or find_nearest_settings_file()
    project = readiness.open(project_path) if project_path else None
    if not project:
        print_to_stderr("No project was found, so only the bundled contracts are served.")
    # uvicorn finishes the active requests, and then re-raises the signal for this handler.
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        run_server(
            project,
            host=host,
            port=port,
            token=os.environ.get(TOKEN_VARIABLE) or None,
            max_body_bytes=max_body_mib << 20,
            log_message=print_to_stderr,
        )


def run_ui(
    context: Context,
    port: Annotated[int, Option(metavar="N", min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
    project_directory: options.ProjectOption = None,
) -> None:
    """Open the project in Dagster, with its schedules running."""
    # SIGINT is included because a shell starts a background command with SIGINT ignored.
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from readiness.config.loading import find_settings_file
        from readiness.dagster.dev_server import run_dev_server

        settings_file = find_settings_file(options.get_project_directory(context, project_directory))
        run_dev_server(settings_file, port, print_to_stderr)

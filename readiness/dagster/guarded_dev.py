"""The main module of the processes of `readiness ui`: `dagster dev`, and its webserver with `RequestGuard`.

Dagster has no setting for middleware, so this replaces one attribute in each process. The dependency on Dagster is
pinned to a minor version, and a renamed attribute raises AttributeError instead of leaving the webserver unguarded.
"""

import sys
from typing import Any

_MODULE_NAME = "readiness.dagster.guarded_dev"
_WEBSERVER_COMMAND = "webserver"


def run_dagster_cli() -> None:
    """Run `dagster`, whose `dev` command then starts this module in place of `python -m dagster_webserver`."""
    from dagster._cli import dev, main

    open_subprocess = dev.open_ipc_subprocess  # type: ignore[attr-defined]

    def open_guarded_subprocess(command: list[str], **options: Any) -> Any:
        if command[1:3] == ["-m", "dagster_webserver"]:
            command = [command[0], "-P", "-m", _MODULE_NAME, _WEBSERVER_COMMAND, *command[3:]]
        return open_subprocess(command, **options)

    dev.open_ipc_subprocess = open_guarded_subprocess  # type: ignore[attr-defined,assignment]
    main()  # type: ignore[no-untyped-call]


def run_guarded_webserver() -> None:
    from dagster_webserver.cli import main
    from dagster_webserver.webserver import DagsterWebserver
    from starlette.middleware import Middleware

    from readiness.dagster.request_guard import RequestGuard

    build_middleware = DagsterWebserver.build_middleware

    def build_guarded_middleware(self: Any) -> list[Middleware]:
        return [Middleware(RequestGuard), *build_middleware(self)]

    DagsterWebserver.build_middleware = build_guarded_middleware  # type: ignore[method-assign]
    main()  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    if sys.argv[1] == _WEBSERVER_COMMAND:
        del sys.argv[1]
        run_guarded_webserver()
    else:
        run_dagster_cli()

"""`readiness ui`: runs Dagster's webserver and daemon for one project, on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from readiness.common.errors import ReadinessError, UsageError
from readiness.config.loading import SETTINGS_FILE_NAME
from readiness.dagster.dataset_binding import DatasetBinding, load_dataset_bindings
from readiness.dagster.instance import prepare_instance, write_instance_config
from readiness.dagster.overview import Overview, format_partition_query

_HOST = "127.0.0.1"
_CODE_LOCATION_MODULE = "readiness.dagster.project"
_DAGSTER_CLI_MODULE = "readiness.dagster.guarded_dev"
_LOG_FILE_NAME = "ui.log"
_SHUTDOWN_TIMEOUT_SECONDS = 10
_MAX_LISTED_DAYS = 10


def run_dev_server(settings_file: Path, port: int, log_message: Callable[[str], None]) -> None:
    """Run `dagster dev` until KeyboardInterrupt. Raise ReadinessError if it exits first."""
    if settings_file.name != SETTINGS_FILE_NAME:
        raise UsageError(f"Dagster finds a project by its {SETTINGS_FILE_NAME}; give the directory that has that file")
    bindings, project_directory = load_dataset_bindings(settings_file), settings_file.absolute().parent
    dagster_home = project_directory / ".readiness" / "dagster"
    with _lock_dagster_home(dagster_home):
        _require_free_port(port)
        write_instance_config(project_directory, dagster_home)
        overviews = prepare_instance(dagster_home, bindings, log_message)
        with _start_dagster(project_directory, dagster_home, port) as process:
            while process.poll() is None and not _is_listening(port):
                time.sleep(0.1)
            if process.poll() is None:
                log_message(_format_startup_message(f"http://{_HOST}:{port}", bindings, overviews))
            process.wait()
    raise ReadinessError(f"Dagster exited unexpectedly; see {dagster_home / _LOG_FILE_NAME}")


def _format_startup_message(url: str, bindings: list[DatasetBinding], overviews: dict[str, Overview]) -> str:
    """Dagster's home page is an empty timeline, so each dataset's asset graph and each failed day gets a link."""
    lines = [f"Dagster is at {url}. Ctrl-C stops it."]
    for binding in bindings:
        overview = overviews.get(binding.name)
        summary = "not yet refreshed from the ledger"
        if overview:
            summary = f"{overview.format_day_count('fail')} failed" if overview.outcomes else "no day has been read"
        graph_url = f"{url}/locations/{_CODE_LOCATION_MODULE}/asset-groups/{binding.group_name}"
        lines += ["", f"{binding.name}: {summary}", f"  {graph_url}"]
        failed_days = list(overview.get_reasons("fail").items()) if overview else []
        if len(failed_days) > _MAX_LISTED_DAYS:
            lines.append(f"  The latest {_MAX_LISTED_DAYS}:")
        for day, reason in failed_days[-_MAX_LISTED_DAYS:]:
            day_url = f"{url}/assets/{binding.name}/readiness_report{format_partition_query(day)}"
            lines.append(f"  {day}  {day_url}  {reason}")
    return "\n".join(lines)


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UsageError(f"cannot use port {port}: {cause}; choose another with `port`", parameters=["port"]) from None


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((_HOST, port)) == 0


@contextmanager
def _lock_dagster_home(dagster_home: Path) -> Iterator[None]:
    """Two daemons on one instance would launch every scheduled run twice."""
    dagster_home.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(dagster_home / "ui.lock").acquire(timeout=0)
    except Timeout:
        raise UsageError("`readiness ui` is already running for this project") from None
    with lock:
        yield


@contextmanager
def _start_dagster(project_directory: Path, dagster_home: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Start `dagster dev` in a new process group, so that all its subprocesses can be stopped on exit."""
    command = [sys.executable, "-P", "-m", _DAGSTER_CLI_MODULE, "dev", "--host", _HOST, "--port", str(port)]
    command += ["--module-name", _CODE_LOCATION_MODULE, "--working-directory", str(project_directory)]
    with (dagster_home / _LOG_FILE_NAME).open("wb") as log_file:
        process = subprocess.Popen(
            command,
            cwd=dagster_home,
            env=os.environ | {"DAGSTER_HOME": str(dagster_home), "DAGSTER_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        _stop_process_group(process)


def _stop_process_group(process: subprocess.Popen[bytes]) -> None:
    try:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(_SHUTDOWN_TIMEOUT_SECONDS)
    finally:  # Also after a second Ctrl-C.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

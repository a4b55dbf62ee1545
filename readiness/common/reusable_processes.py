"""Subprocesses that exchange pickles over pipes, for work whose memory only the kernel can limit.

A process is started on first use, is reused, and ends when its parent does.
"""

import atexit
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from readiness.common import process_environment
from readiness.common.errors import ReadinessError
from readiness.common.forked_process import ForkedProcess

type Process = subprocess.Popen[bytes]


class ProcessPool:
    """The idle processes that run `entry_point`, which must call `serve_requests`.

    `description` is a noun phrase that names such a process in error messages.
    """

    def __init__(self, entry_point: Callable[[], None], description: str) -> None:
        self._entry_point, self._description = entry_point, description
        self._idle_processes: list[Process] = []  # One for each thread that has used the pool at the same time.
        os.register_at_fork(after_in_child=self._idle_processes.clear)
        atexit.register(self._kill_idle_processes)

    def acquire_process(self) -> Process:
        """Return a process, which the caller must pass to `release_process` or `kill_process`."""
        with suppress(IndexError):
            while (process := self._idle_processes.pop()).poll() is not None:
                kill_process(process)
            return process
        try:
            process = subprocess.Popen(
                process_environment.make_python_command(self._entry_point),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("READINESS_DEBUG") else subprocess.DEVNULL,
                env=process_environment.LIBRARY_ENVIRONMENT | os.environ,
                start_new_session=True,  # A follower finishes its batch after a signal to its process group.
            )
        except OSError as error:
            raise ReadinessError(f"cannot start {self._description}: {error.strerror}") from None
        assert process.stdout
        try:
            pickle.load(process.stdout)
        except EOFError:
            kill_process(process)
            raise ReadinessError(f"{self._description} ended at startup; READINESS_DEBUG=1 shows why") from None
        return process

    def release_process(self, process: Process) -> None:
        self._idle_processes.append(process)

    def _kill_idle_processes(self) -> None:
        while self._idle_processes:
            kill_process(self._idle_processes.pop())


def kill_process(process: Process | ForkedProcess) -> None:
    process.kill()
    with suppress(OSError):
        process.__exit__(None, None, None)  # Closes the pipes and waits for the process.


def send_message(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def serve_requests(handle_request: Callable[[Any], None]) -> None:
    """In the subprocess, call `handle_request` with each message on stdin, until a pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would have records in it.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        send_message(None, sys.stdout.buffer)
        while True:
            handle_request(pickle.load(sys.stdin.buffer))


def get_data_segment_bytes() -> int:
    """Return the memory that counts against RLIMIT_DATA, or 0 on a system without procfs."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    return 0


@contextmanager
def limit_memory(max_bytes: int) -> Iterator[None]:
    """Make an allocation fail if it takes this process's data segment past `max_bytes`."""
    previous_limits = resource.getrlimit(resource.RLIMIT_DATA)
    max_bytes = min([max_bytes, *(limit for limit in previous_limits if limit != resource.RLIM_INFINITY)])
    resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, previous_limits)

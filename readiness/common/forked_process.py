"""A child process that starts with its parent's imports, which take a new interpreter most of a second."""

import gc
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import NoReturn


class ForkedProcess:
    """Calls `entry_point` in a fork, with pipes as its standard input and output. It can replace a `Popen`."""

    def __init__(self, entry_point: Callable[[], None]) -> None:
        (child_input, input_writer), (output_reader, child_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(input_writer, "wb"), os.fdopen(output_reader, "rb")
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About Arrow's idle threads.
                self.pid = os.fork()
            if not self.pid:
                _run_child(entry_point, child_input, child_output)
        finally:
            os.close(child_input)
            os.close(child_output)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def __exit__(self, *_: object) -> None:
        os.waitpid(self.pid, 0)
        self.stdout.close()
        self.stdin.close()


def _run_child(entry_point: Callable[[], None], input_descriptor: int, output_descriptor: int) -> NoReturn:
    """Close the parent's descriptors, call `entry_point`, and exit without running the parent's finalizers."""
    try:
        gc.freeze()
        os.dup2(input_descriptor, 0)
        os.dup2(output_descriptor, 1)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        sys.stdin, sys.stdout = os.fdopen(0), os.fdopen(1, "w")
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        entry_point()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)

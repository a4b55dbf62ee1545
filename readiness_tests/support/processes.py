"""Helpers for tests of long-running processes: a background command, a webhook server and reserved ports."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT_SECONDS = 90  # Only a failing test waits this long.


def wait_until(condition):
    """Poll `condition`, and return its first true result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {TIMEOUT_SECONDS} s"
        time.sleep(0.02)
    return result


class BackgroundCommand:
    """A running `readiness` subprocess. `stderr_text` is its standard error so far."""

    def __init__(self, *arguments, cwd, env=None):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "readiness", *map(str, arguments)],
            cwd=cwd, env=os.environ | (env or {}), bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        )  # fmt: skip
        self.stderr_text = ""
        self._stderr_reader = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr_reader.start()

    def _read_stderr(self):
        for line in self.process.stderr:
            self.stderr_text += line.decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.__exit__(None, None, None)

    def wait_for_stderr(self, pattern):
        wait_until(lambda: re.search(pattern, self.stderr_text) or not self._stderr_reader.is_alive())
        match = re.search(pattern, self.stderr_text)
        assert match, self.stderr_text
        return match

    def write_stdin(self, data):
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self.process.stdin.write(remaining) :]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._stderr_reader.join()

    def finish(self, signal=None):
        """Send `signal`, or else close standard input. Return the exit status and standard output."""
        if signal:
            self.process.send_signal(signal)
        else:
            self.process.stdin.close()
        wait_until(lambda: self.process.poll() is not None)
        self._stderr_reader.join()
        return self.process.returncode, self.process.stdout.read().decode()


@contextmanager
def repeat_in_background(action, interval_seconds):
    """Call `action` with 0, 1, 2 and so on in a thread. Yield the list of the arguments whose calls have returned.

    `BrokenPipeError` ends the calls. Any other exception of `action` is raised when the block exits.
    """
    completed_calls, stop_event = [], threading.Event()

    def run_actions():
        with suppress(BrokenPipeError):
            while not stop_event.wait(interval_seconds):
                action(len(completed_calls))
                completed_calls.append(len(completed_calls))

    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_actions)
        try:
            yield completed_calls
        finally:
            stop_event.set()
            future.result()


@contextmanager
def reserve_closed_port():
    """Yield a port that is bound but not listening, so that connections to it are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@contextmanager
def reserve_server_port():
    """Yield a port that a server with `SO_REUSEADDR` can bind, and that Linux assigns to no other socket meanwhile."""
    with socket.socket() as bound_socket:
        bound_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound_socket.bind(("127.0.0.1", 0))
        port = bound_socket.getsockname()[1]
        if sys.platform != "linux":  # Elsewhere, `SO_REUSEADDR` does not allow two sockets on one address.
            bound_socket.close()
        yield port


class WebhookServer(ThreadingHTTPServer):
    """Responds once `may_respond` is set. `accepted_alerts` has the bodies that got status 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook-s3cret"
        self.status, self.request_count, self.accepted_alerts = 200, 0, []
        self.may_respond = threading.Event()
        self.may_respond.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def choose_response(self):
        """Return the status and the headers for the current request."""
        return self.status, {}

    def __exit__(self, *_):
        self.may_respond.set()
        self.shutdown()
        self.server_close()


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.choose_response()
        self.server.request_count += 1
        self.server.may_respond.wait(TIMEOUT_SECONDS)
        if status == 200:
            self.server.accepted_alerts.append(alert)
        with suppress(OSError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass

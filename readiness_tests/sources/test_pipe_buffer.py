"""`PipeBuffer`, which reads complete lines from a pipe."""

import os
import re
import threading

import pytest

from readiness.common.tuning import DEFAULT_TUNING
from readiness.sources.pipe_buffer import PipeBuffer
from readiness_tests.support.processes import TIMEOUT_SECONDS, wait_until


def test_only_prefix_of_overlong_line_is_buffered():
    read_descriptor, write_descriptor = os.pipe()
    pipe = PipeBuffer(read_descriptor, DEFAULT_TUNING.stream_batch_bytes)

    def write_lines():
        with os.fdopen(write_descriptor, "wb") as file:
            file.writelines([b"1\n", *[b"x" * (1 << 20)] * 64, b"\n2"])

    threading.Thread(target=write_lines, daemon=True).start()
    # The prefix is 8 bytes longer than `max_line_bytes`, so that validation still sees that the line is too long.
    # The line's last chunk, of at most 64 KiB, is appended to that prefix.
    lines = b""
    while not pipe.is_at_end:
        lines += pipe.read_lines(timeout_seconds=0.01, max_line_bytes=1000, should_stop=lambda: False)
        assert len(pipe.partial_line) <= 1008
    os.close(read_descriptor)
    assert re.fullmatch(rb"1\nx{1008,67000}\n2", lines)


@pytest.mark.parametrize(("timeout_seconds", "max_batch_bytes"), [(0, 1 << 20), (TIMEOUT_SECONDS, 10)])
def test_read_after_stop_request_returns_every_queued_line(tmp_path, timeout_seconds, max_batch_bytes):
    """A timeout of 0 stands for a process that stalled past its deadline."""
    content = b"".join(b"%d\n" % number for number in range(50_000))
    (tmp_path / "input").write_bytes(content)
    other_threads = set(threading.enumerate())
    with (tmp_path / "input").open("rb") as file:
        pipe = PipeBuffer(file.fileno(), max_batch_bytes)
        wait_until(lambda: other_threads.issuperset(threading.enumerate()))
    assert pipe.read_lines(timeout_seconds, max_line_bytes=1000, should_stop=lambda: True) == content


@pytest.mark.parametrize(("last_line", "is_returned"), [(b'{"n": 2}', True), (b'{"n": 2', False), (b"", False)])
def test_last_line_after_stop_request_is_returned_if_it_is_complete(tmp_path, last_line, is_returned):
    (tmp_path / "input").write_bytes(b"{}\n" + last_line)
    with (tmp_path / "input").open("rb") as file:
        pipe, lines = PipeBuffer(file.fileno(), DEFAULT_TUNING.stream_batch_bytes), b""
        while not pipe.is_at_end:
            lines += pipe.read_lines(TIMEOUT_SECONDS, max_line_bytes=1000, should_stop=lambda: True)
    assert lines == b"{}\n" + (last_line if is_returned else b"")

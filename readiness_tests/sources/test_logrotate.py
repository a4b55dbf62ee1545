"""Rotation neither doubles, splices nor loses a record. The contract has no id, so no repeat would be dropped."""

import gzip
import itertools
import os
import random
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from readiness_tests.support.processes import wait_until
from readiness_tests.support.requirements import require_program
from readiness_tests.support.workspace import encode_lines, make_record


@pytest.fixture
def log_workspace(workspace):
    workspace.write_contract(id=None)
    workspace.write_settings(files="logs/app.log*", start=None, end=None)
    workspace.write_log("app.log")
    return workspace


def encode_range(start, stop):
    return encode_lines(*(make_record(f"record-{number}", number) for number in range(start, stop)))


def read_kept_numbers(workspace):
    return sorted(row["n"] for row in workspace.read_rows())


class LiveWriter:
    """Appends numbered records, and opens the path again after a rename, as a daemon does on SIGHUP."""

    def __init__(self, path, flags):
        self.path, self.flags, self.stop_event = path, os.O_WRONLY | os.O_CREAT | flags, threading.Event()
        self.descriptor, self.record_count = os.open(path, self.flags), 0

    def is_file_renamed(self):
        try:
            return not os.path.samestat(os.fstat(self.descriptor), self.path.stat())
        except FileNotFoundError:
            return True

    def wait_for_records(self, count):
        expected_count = self.record_count + count
        wait_until(lambda: self.record_count >= expected_count)

    def write_records(self):
        while not self.stop_event.wait(0.002):
            if self.is_file_renamed():
                os.close(self.descriptor)
                self.descriptor = os.open(self.path, self.flags)
            os.write(self.descriptor, encode_range(self.record_count, self.record_count + 1))
            self.record_count += 1
        os.close(self.descriptor)


@pytest.mark.parametrize(
    ("directives", "open_flags"),
    [
        ("create", os.O_APPEND),
        ("nocreate dateext", os.O_APPEND),
        ("create compress delaycompress", os.O_APPEND),
        ("renamecopy", os.O_APPEND),
        ("copy", os.O_APPEND),
        ("copytruncate compress", os.O_APPEND),
        ("copytruncate", 0),
    ],
)
def test_ingest_during_real_rotation_keeps_each_surviving_record_once(log_workspace, tmp_path, directives, open_flags):
    logrotate, path = require_program("logrotate"), log_workspace.get_log_path("app.log")
    writer = LiveWriter(path, open_flags)

    def rotate_logs():
        for index in range(4):
            writer.wait_for_records(20)  # With `nocreate`, only the writer creates the file to rotate.
            # The script gives the writer time to reopen its file, and an ingest time to see the intermediate state.
            lines = [f"{path} {{", "rotate 99", *directives.split(), f"dateformat -%Y%m%d{index}"]
            (tmp_path / "config").write_text("\n".join([*lines, "postrotate", "sleep 0.2", "endscript", "}", ""]))
            subprocess.run([logrotate, "--force", "--state", tmp_path / "state", tmp_path / "config"], check=True)

    with ThreadPoolExecutor() as executor:
        writing, rotating = executor.submit(writer.write_records), executor.submit(rotate_logs)
        try:
            while not rotating.done():
                with log_workspace.events.writer.open_ingester() as ingester:
                    log_workspace.events.writer.ingest_sources(ingester, None, None)
        finally:
            writer.stop_event.set()
    writing.result(), rotating.result()

    report = log_workspace.events.ingest()
    contents = b"\n".join(
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for file in path.parent.iterdir()
    )
    surviving_lines = set(contents.replace(b"\0", b"").splitlines(keepends=True))
    written_lines = {encode_range(number, number + 1) for number in range(writer.record_count)}
    kept_lines = Counter(encode_lines(make_record(row["id"], row["n"])) for row in log_workspace.read_rows())
    assert len(list(path.parent.iterdir())) >= 4
    assert surviving_lines & written_lines <= kept_lines.keys() <= written_lines
    assert set(kept_lines.values()) == {1}
    assert not any(store.awaits_decision for store in report.stores)


@pytest.mark.parametrize("seed", range(3))
def test_ingest_between_any_steps_of_copytruncate_keeps_each_seen_record_once(log_workspace, seed):
    generator, numbers = random.Random(seed), itertools.count()
    live_path, seen_lines = log_workspace.get_log_path("app.log"), set()

    def write_and_ingest():
        for number in itertools.islice(numbers, generator.choice([0, 1, 30])):
            log_workspace.append_log("app.log", encode_range(number, number + 1))
        if generator.random() < 0.6:
            ingest()

    def ingest():
        assert log_workspace.events.ingest().verdict != "fail"
        for path in live_path.parent.iterdir():
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            seen_lines.update(line for line in content.splitlines(keepends=True) if line.endswith(b"\n"))

    for rotation in range(3):
        copy_name = f"app.log-2026090{rotation}"
        log_workspace.append_log("app.log", make_record(copy_name))
        write_and_ingest()
        log_workspace.write_log(copy_name, live_path.read_bytes()[:50])
        write_and_ingest()
        log_workspace.write_log(copy_name, content := live_path.read_bytes())
        write_and_ingest()
        log_workspace.write_log("app.log")
        write_and_ingest()
        log_workspace.write_log(f"{copy_name}.gz", gzip.compress(content))
        log_workspace.get_log_path(copy_name).unlink()
    ingest()
    kept_lines = [encode_lines(make_record(row["id"], row["n"])) for row in log_workspace.read_rows()]
    assert sorted(kept_lines) == sorted(seen_lines)


def test_short_file_that_grows_during_its_read_is_resumed(log_workspace):
    log_workspace.write_log("app.log", encode_range(0, 2))
    appendices = iter([encode_range(2, 100)])
    log_workspace.events.ingest(progress=lambda *_: log_workspace.append_log("app.log", next(appendices, b"")))
    log_workspace.get_log_path("app.log").rename(log_workspace.get_log_path("app.log.1"))
    log_workspace.events.ingest()
    assert read_kept_numbers(log_workspace) == list(range(100))


def test_backup_adds_no_record_under_later_contract(log_workspace):
    log_workspace.write_log("app.log", encode_range(0, 5))
    log_workspace.write_log("app.log.1", encode_range(0, 3))
    log_workspace.events.ingest()
    log_workspace.write_log("app.log", encode_range(5, 6))
    log_workspace.write_contract(id=None, version="1.0.1")
    assert log_workspace.events.ingest().verdict == "pass"
    assert read_kept_numbers(log_workspace) == list(range(6))


def test_truncation_without_backup_still_awaits_decision(log_workspace):
    log_workspace.write_log("app.log", encode_range(0, 5))
    log_workspace.write_log("app.log.1", encode_range(0, 3))
    log_workspace.events.ingest()
    for start in (5, 6):
        log_workspace.write_log("app.log", encode_range(start, start + 1))
        report = log_workspace.events.ingest()
    assert [store.awaits_decision for store in report.stores] == [True]


@pytest.mark.parametrize("unchanged_count", [0, 3000], ids=["refilled", "same_start"])
def test_file_that_is_truncated_and_refilled_during_read_is_read_again(log_workspace, unchanged_count):
    log_workspace.set_tuning(read_size_bytes=100_000)
    log_workspace.write_log("app.log", encode_range(10_000, 20_000))
    new_numbers = [*range(10_000, 10_000 + unchanged_count), *range(50_000, 60_000)]
    refills = iter([b"".join(encode_range(number, number + 1) for number in new_numbers)])
    byte_count = 0

    def refill_once(_, size):
        nonlocal byte_count
        byte_count += size
        if byte_count > 150_000 and (content := next(refills, None)):
            log_workspace.write_log("app.log", content)

    assert log_workspace.events.ingest(progress=refill_once).verdict == "pass"
    assert read_kept_numbers(log_workspace) == new_numbers

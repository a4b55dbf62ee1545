"""Worker processes under the limits of a user or a container."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

import readiness
from readiness.common.cpu_quota import read_cpu_quota
from readiness.validation import workers
from readiness_tests.support.workspace import DAY, make_record

# As the command does it. Without `Popen`, only a fork can start a worker.
FORKING_SCRIPT = """
import os, subprocess, readiness
from readiness.common.process_environment import hide_unused_libraries
from readiness.common.tuning import Tuning
hide_unused_libraries()
subprocess.Popen.__init__, forks = None, []
os.register_at_fork(after_in_parent=lambda: forks.append(None))
project = readiness.open(tuning=Tuning(read_size_bytes=256, task_bytes=256))
report = project["events"].ingest(day="2026-09-01", workers=3)
print(len(forks), report.counts.kept, report.fingerprint)
"""


@pytest.fixture
def large_workspace(workspace):
    """A workspace whose day has enough validation tasks for worker processes."""
    workspace.set_tuning(read_size_bytes=256, task_bytes=256)
    workspace.write_log(DAY, *(make_record(str(index)) for index in range(100)))
    return workspace


@pytest.mark.skipif(not hasattr(fcntl, "F_SETPIPE_SZ"), reason="only Linux can resize a pipe")
def test_workers_run_when_pipes_cannot_be_enlarged(large_workspace, monkeypatch):
    call_fcntl, refused_pipes = fcntl.fcntl, []

    def refuse_resizing(descriptor, command, *arguments):
        if command != fcntl.F_SETPIPE_SZ:
            return call_fcntl(descriptor, command, *arguments)
        refused_pipes.append(descriptor)
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(fcntl, "fcntl", refuse_resizing)
    assert large_workspace.ingest(workers=2).counts.kept == 100
    assert len(refused_pipes) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_forked_workers_give_the_result_of_one_process(large_workspace):
    large_workspace.write_contract(rules=[{"name": "not-seven", "check": "id <> '7'"}])
    expected = readiness.check(large_workspace.get_log_path(DAY), contract=large_workspace.events.contract, workers=1)
    output = subprocess.check_output([sys.executable, "-c", FORKING_SCRIPT], cwd=large_workspace.directory, text=True)
    assert output.split() == ["3", "99", expected.fingerprint]
    assert large_workspace.project.verify().problems == []


def test_process_limit_is_not_reported_as_storage_failure(large_workspace, monkeypatch):
    def refuse_process(*_, **__):
        raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    monkeypatch.setattr(subprocess, "Popen", refuse_process)
    with pytest.raises(readiness.ReadinessError, match=r"^cannot start a worker process.*`workers`"):
        large_workspace.ingest(workers=2)
    assert large_workspace.ingest(workers=1).counts.kept == 100


@pytest.mark.parametrize(
    ("cgroups", "files", "expected_quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": ""}, None),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "100000 50000"}, 2),
        ("0::/app", {"other/cpu.max": "100000 100000"}, None),
        ("4:cpu,cpuacct:/docker/1\n0::/", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        (None, {}, None),
    ],
)
def test_cpu_quota_is_lowest_of_cgroup_and_ancestors(tmp_path, cgroups, files, expected_quota):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": cgroups} if cgroups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert read_cpu_quota(tmp_path) == expected_quota


@pytest.mark.parametrize(("cpu_count", "quota", "expected_count"), [(64, 2, 2), (4, 8, 4), (64, None, 16)])
def test_default_worker_count_respects_affinity_and_quota(monkeypatch, cpu_count, quota, expected_count):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(workers, "read_cpu_quota", lambda: quota)
    assert workers.get_default_worker_count.__wrapped__() == expected_count

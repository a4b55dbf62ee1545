"""A Redis stream across restarts and restores, on a server that each test starts for itself.

A *gap* is a read in state `missing`, which says that entries were lost and fails its day. The contract has no id, so
an entry that is read twice is kept twice. `ingest(None)` ingests without selecting a day.
"""

import json
import subprocess
from contextlib import closing, suppress
from random import Random

import pytest
import redis

from readiness.common.tuning import Tuning
from readiness.config.settings import StreamSettings
from readiness.sources.redis_checkpoint import EntrySample, StreamCheckpoint
from readiness.sources.redis_client import RedisStreamClient
from readiness_tests.sources.test_redis_stream import StreamProducer, get_gap_hints, read_kept_numbers
from readiness_tests.support.processes import reserve_server_port, wait_until
from readiness_tests.support.requirements import require_program


class RedisServer:
    """A `redis-server` process that writes its snapshot only on SAVE, and loads it at each start."""

    def __init__(self, directory, port):
        self.url, self.snapshot_file = f"redis://127.0.0.1:{port}", directory / "dump.rdb"
        self._command = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port)]
        self._command += ["--dir", str(directory), "--save", ""]
        self.start_process()

    def start_process(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._is_ready)

    def kill_process(self):
        self._process.kill()
        self._process.wait()

    def restart_process(self):
        self.kill_process()
        self.start_process()

    def _is_ready(self):
        assert self._process.poll() is None
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.ping()


@pytest.fixture
def server(tmp_path):
    with reserve_server_port() as port:
        server = RedisServer(tmp_path, port)
        yield server
        server.kill_process()


@pytest.fixture
def stream(workspace, server):
    producer = StreamProducer(server.url)
    producer.configure_workspace(workspace)
    with producer.client:
        yield producer


def add_numbered_entries(stream, entry_numbers):
    for number in entry_numbers:
        stream.add_entries(1, f"{number}-0")


def assert_each_entry_kept_once(workspace, stream, expected_gap_count=1):
    report = workspace.ingest(None)
    assert read_kept_numbers(workspace) == list(range(stream.added_count))
    assert len(get_gap_hints(report)) == expected_gap_count
    assert report.verdict == ("fail" if expected_gap_count else "pass")


@pytest.mark.parametrize(
    ("entry_id", "new_entry_count", "batch_bytes"), [("*", 0, 1 << 20), ("*", 5, 1), ("7-*", 0, 1 << 20)]
)
def test_restored_stream_is_one_gap_and_is_not_read_again(
    workspace, server, stream, entry_id, new_entry_count, batch_bytes
):
    workspace.set_tuning(stream_page_size=20, stream_batch_bytes=batch_bytes)
    stream.add_entries(47, entry_id)
    stream.client.save()
    stream.add_entries(23, entry_id)
    workspace.ingest(None)
    server.restart_process()
    stream.add_entries(new_entry_count, entry_id)
    assert "restored to an earlier state" in get_gap_hints(workspace.ingest(None))[0]
    stream.add_entries(2, entry_id)
    assert_each_entry_kept_once(workspace, stream)


def test_entries_that_reuse_ids_after_restore_are_read(workspace, server, stream):
    add_numbered_entries(stream, range(1, 49))
    stream.client.save()
    add_numbered_entries(stream, [49, 50])
    workspace.ingest(None)
    server.restart_process()
    add_numbered_entries(stream, [49, 50, 51])
    assert_each_entry_kept_once(workspace, stream)


def test_restored_stream_that_was_then_trimmed_is_not_read_again(workspace, server, stream):
    stream.add_entries(20)
    stream.client.save()
    stream.add_entries(40)
    workspace.ingest(None)
    server.restart_process()
    stream.add_entries(2)
    stream.trim_stream(6)
    assert_each_entry_kept_once(workspace, stream)


@pytest.mark.parametrize("entry_count_while_empty", [0, 2])
def test_snapshot_that_is_restored_after_empty_start_is_not_read_again(
    workspace, server, stream, entry_count_while_empty
):
    stream.add_entries(5)
    stream.client.save()
    snapshot = server.snapshot_file.read_bytes()
    workspace.ingest(None)
    server.snapshot_file.unlink()
    server.restart_process()
    stream.add_entries(entry_count_while_empty)
    workspace.ingest(None)
    server.snapshot_file.write_bytes(snapshot)
    server.restart_process()
    stream.add_entries()
    assert_each_entry_kept_once(workspace, stream, expected_gap_count=2)


def test_trim_of_as_many_entries_as_restore_lost_is_a_gap(workspace, server, stream):
    stream.add_entries(8)
    stream.client.save()
    stream.add_entries(2)
    workspace.ingest(None)
    server.restart_process()
    stream.add_entries(5)
    stream.trim_stream(3)
    report = workspace.ingest(None)
    assert (report.verdict, len(get_gap_hints(report))) == ("fail", 1)
    assert read_kept_numbers(workspace) == [*range(10), 12, 13, 14]


def test_restart_without_loss_is_not_a_gap(workspace, server, stream):
    stream.add_entries(3)
    workspace.ingest(None)
    stream.add_entries()
    stream.client.save()
    server.restart_process()
    workspace.ingest(None)
    stream.trim_stream(0)
    stream.client.save()
    server.restart_process()
    workspace.ingest(None)
    stream.add_entries()
    assert_each_entry_kept_once(workspace, stream, expected_gap_count=0)


def test_restore_is_recognized_from_checkpoint_of_storage_format_1(workspace, server, stream, monkeypatch):
    stream.add_entries(8)
    stream.client.save()
    stream.add_entries(2)
    with monkeypatch.context() as patch:
        patch.setattr(StreamCheckpoint, "encode", lambda checkpoint: " ".join(map(str, checkpoint[:3])))
        workspace.ingest(None)
    server.restart_process()
    stream.add_entries()
    assert_each_entry_kept_once(workspace, stream)


@pytest.mark.parametrize("new_numbers", [[10, 11], [15], [1_800_000_000_003]])
def test_other_stream_with_ids_among_those_read_is_read_from_start(workspace, stream, new_numbers):
    first_number = 10 if new_numbers[0] < 100 else 1_800_000_000_010
    add_numbered_entries(stream, range(first_number, first_number + 100, 10))
    workspace.ingest(None)
    stream.client.delete(stream.key)
    add_numbered_entries(stream, new_numbers)
    assert_each_entry_kept_once(workspace, stream)


def test_user_without_info_permission_reads_restored_stream(workspace, stream):
    permissions = ["+multi", "+exec", "+xinfo|stream", "+xrange"]
    stream.client.execute_command("ACL", "SETUSER", "reader", "on", ">password", "~*", *permissions)
    stream.configure_workspace(workspace, url=stream.url.replace("//", "//reader:password@"))
    stream.add_entries(5)
    snapshot = stream.client.dump(stream.key)
    stream.add_entries(2)
    workspace.ingest(None)
    stream.client.restore(stream.key, 0, snapshot, replace=True)
    assert_each_entry_kept_once(workspace, stream)


@pytest.mark.parametrize("url_query", ["protocol=3", "decode_responses=true", "legacy_responses=false"])
def test_url_options_for_reply_format_have_no_effect(workspace, stream, url_query):
    stream.configure_workspace(workspace, url=f"{stream.url}?{url_query}")
    stream.add_entries(2)
    assert_each_entry_kept_once(workspace, stream, expected_gap_count=0)


def list_stream_numbers(producer):
    return {json.loads(fields[b"json"])["n"] for _, fields in producer.client.xrange(producer.key)}


def test_random_restores_repeat_no_entry_and_skip_only_entries_that_were_removed(server):
    for seed in range(12):
        producer, random = StreamProducer(server.url), Random(seed)
        settings = StreamSettings(url=producer.url, key=producer.key)
        read_numbers, samples, snapshots, checkpoint = [], [], [], StreamCheckpoint()
        removed_numbers = set()
        actions = random.choices(["add", "trim", "save", "restore", "read"], [4, 1, 2, 1, 4], k=60)
        tuning = Tuning(stream_page_size=4, stream_batch_bytes=800)
        with producer.client, closing(RedisStreamClient(settings, tuning)) as client:
            for action in ["add", *actions, *["read"] * 30]:
                if action == "add":
                    for _ in range(random.randint(1, 8)):
                        producer.add_entries(1, f"{1_800_000_000_000 + producer.added_count}-0")
                elif action == "trim":
                    producer.trim_stream(random.randint(0, 20))
                elif action == "save":
                    snapshots.append(producer.client.dump(producer.key))
                elif action == "restore" and snapshots:
                    del snapshots[random.randint(1, len(snapshots)) :]
                    producer.client.restore(producer.key, 0, snapshots[-1], replace=True)
                elif action == "read":
                    batch = client.read_batch(checkpoint, samples)
                    checkpoint = StreamCheckpoint.decode(batch.checkpoint.encode())
                    samples[:0] = [EntrySample(checkpoint.entry_id, checkpoint.entry_digest), *checkpoint.samples]
                    read_numbers += [json.loads(record)["n"] for record in batch.records]
                if action in ("trim", "restore"):
                    removed_numbers |= set(range(producer.added_count)) - list_stream_numbers(producer)
        assert len(read_numbers) == len(set(read_numbers)), seed
        assert removed_numbers.union(read_numbers) == set(range(producer.added_count)), seed

"""The Redis stream source. A *gap* is a range of entries that were removed before they were read.

A *read* is one committed batch of entries, and the *checkpoint* is the stream position after it. A gap is stored as a
read in the state `missing`, which a report lists under `stores` and which fails its day until the user *withdraws*
(revokes) it. A *follower* polls the stream, and commits new entries until it is stopped.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `postgres_workspace` is the same on PostgreSQL. `ingest(None)` ingests without selecting
a day.
"""

import json
import signal
import time
import uuid
from contextlib import closing, contextmanager
from datetime import timedelta
from hashlib import sha256
from random import Random

import pytest
import redis

import readiness
from readiness.api.follower import Follower
from readiness.common import timestamps
from readiness.common.errors import SettingsError, StorageError, UsageError
from readiness.common.tuning import Tuning
from readiness.config.settings import StreamSettings
from readiness.sources.base import IngestRequest
from readiness.sources.redis_client import RedisStreamClient
from readiness.sources.redis_stream import RedisStreamSource
from readiness_tests.support.processes import BackgroundCommand, repeat_in_background, reserve_closed_port
from readiness_tests.support.workspace import DAY, get_check_result, make_record


class StreamProducer:
    """Writes records with `n` = 0, 1, 2 and so on to a new stream."""

    def __init__(self, url):
        self.url, self.key = url, f"test-{uuid.uuid4().hex}"
        self.client = redis.Redis.from_url(url)
        self.added_count = 0

    def configure_workspace(self, workspace, **stream_settings):
        """Make the stream the only source. The contract has no id, so an entry that is read twice is kept twice."""
        workspace.write_contract(id=None)
        stream_settings = {"url": self.url, "key": self.key} | stream_settings
        workspace.write_settings(files=None, start=None, end=None, stream=stream_settings)

    def add_entries(self, count=1, entry_id="*"):
        entry_ids = []
        for _ in range(count):
            fields = {"json": json.dumps(make_record("a", self.added_count))}
            entry_ids.append(self.client.xadd(self.key, fields, entry_id))
            self.added_count += 1
        return entry_ids

    def trim_stream(self, max_length):
        self.client.xtrim(self.key, max_length, approximate=False)


@pytest.fixture
def producer(redis_url):
    producer = StreamProducer(redis_url)
    yield producer
    producer.client.delete(producer.key)
    producer.client.close()


@pytest.fixture
def stream(workspace, producer):
    """A producer whose stream is the source of `workspace`."""
    producer.configure_workspace(workspace)
    return producer


def read_kept_numbers(workspace):
    return sorted(row["n"] for row in workspace.read_rows())


def get_gap_hints(report):
    return [source.hint for source in report.stores if source.state == "missing" and source.hint]


@contextmanager
def plan_stream_ingest(workspace):
    """Yield an ingester, and an iterator over the stream's readers for today."""
    writer, today = workspace.events.writer, workspace.get_time().date()
    with writer.open_ingester() as ingester, writer.open_sources() as sources:
        (source,) = (source for source in sources if isinstance(source, RedisStreamSource))
        yield ingester, source.plan_ingest(IngestRequest([today]))


def test_ingest_drains_stream_and_resumes_from_checkpoint(postgres_workspace, producer):
    postgres_workspace.set_tuning(stream_batch_bytes=1)
    producer.configure_workspace(postgres_workspace)
    producer.add_entries(450)
    assert postgres_workspace.ingest(None).commit == 3  # One commit for each page of 200 entries.
    assert postgres_workspace.ingest(None).commit == 3
    producer.add_entries(2)
    postgres_workspace.reopen()
    assert postgres_workspace.ingest(None).verdict == "pass"
    assert read_kept_numbers(postgres_workspace) == list(range(452))
    assert not postgres_workspace.project.verify().problems


def test_range_without_today_does_not_read_stream(workspace, stream):
    stream.add_entries()
    with pytest.raises(UsageError, match="nothing was read"):
        workspace.ingest(DAY)
    assert workspace.ingest(workspace.get_time().date()).counts.kept == 1


def test_ingest_terminates_while_producer_keeps_writing(workspace, stream):
    stream.add_entries(3)
    with plan_stream_ingest(workspace) as (ingester, readers):
        for reader in readers:
            ingester.ingest_reader(reader)
            stream.add_entries()
            assert stream.added_count < 10
    assert read_kept_numbers(workspace) == [0, 1, 2]


def test_reader_with_stale_checkpoint_commits_nothing(workspace, stream):
    stream.add_entries(3)
    with plan_stream_ingest(workspace) as (ingester, readers):
        stale_reader = next(readers)
        readiness.open(workspace.directory, clock=lambda: workspace.now)["events"].ingest()
        assert not ingester.ingest_reader(stale_reader).committed_reads
    assert read_kept_numbers(workspace) == [0, 1, 2]


def test_removing_entries_after_they_were_read_is_not_a_gap(workspace, stream):
    stream.add_entries(5)
    stream.trim_stream(4)  # Nor is removing them before the first ingest.
    workspace.ingest(None)
    last_entry_id = stream.add_entries(2)[-1]
    stream.trim_stream(2)
    workspace.ingest(None)
    stream.client.xdel(stream.key, last_entry_id)
    stream.add_entries()
    workspace.ingest(None)
    stream.trim_stream(0)
    assert workspace.ingest(None).verdict == "pass"
    assert read_kept_numbers(workspace) == list(range(1, 8))


def test_gap_fails_pending_day_until_withdrawn(workspace, stream):
    workspace.write_settings(
        files=None, start=None, end=None, missing="ok", stream={"url": stream.url, "key": stream.key}
    )
    stream.add_entries(2)
    workspace.ingest(None)
    stream.add_entries(5)
    stream.trim_stream(2)
    workspace.ingest(None)
    stream.add_entries()
    report = workspace.ingest(None)
    assert get_check_result(report, "reads_usable") == "fail"
    assert [hint.partition(" before")[0] for hint in get_gap_hints(report)] == ["3 entries were trimmed or deleted"]
    assert read_kept_numbers(workspace) == [0, 1, 5, 6, 7]
    workspace.events.withdraw(report.stores[0].read, why="the entries cannot be recovered")
    assert workspace.ingest(None).verdict == "pass"


def test_entries_trimmed_after_ingest_of_nonexistent_stream_are_a_gap(workspace, stream):
    workspace.ingest(None)
    stream.add_entries(3)
    stream.trim_stream(1)
    assert "2 entries" in get_gap_hints(workspace.ingest(None))[0]


@pytest.mark.parametrize(
    ("entry_ids", "ingest_while_deleted"),
    [(["*"], True), (["*"], False), (["*"] * 2, False), (["*"] * 5, False), (["1-1"], False), (["5-1", "5-2"], False)],
)
def test_recreated_stream_is_one_gap_and_is_read_from_start(workspace, stream, entry_ids, ingest_while_deleted):
    stream.add_entries(2, "5-*")
    stream.add_entries(1, "5-2")
    workspace.ingest(None)
    stream.client.delete(stream.key)
    if ingest_while_deleted:
        assert "deleted" in get_gap_hints(workspace.ingest(None))[0]
    for entry_id in entry_ids:
        stream.add_entries(1, entry_id)
    report = workspace.ingest(None)
    assert (report.verdict, len(get_gap_hints(report))) == ("fail", 1)
    assert read_kept_numbers(workspace) == list(range(stream.added_count))


@pytest.mark.parametrize("seed", range(20))
def test_every_entry_is_read_once_or_counted_in_a_gap(producer, seed):
    settings = StreamSettings(url=producer.url, key=producer.key)
    random, read_numbers, lost_count, entry_ids = Random(seed), [], 0, []
    with closing(RedisStreamClient(settings, Tuning(stream_page_size=3, stream_batch_bytes=300))) as client:
        checkpoint = client.read_batch(None).checkpoint
        for action in [*random.choices(["add", "add", "trim", "delete", "read", "read"], k=60), *["read"] * 60]:
            if action == "add":
                entry_ids += producer.add_entries(random.randint(1, 6))
            elif action == "trim":
                producer.trim_stream(random.randint(0, 12))
            elif action == "delete" and entry_ids:
                producer.client.xdel(producer.key, random.choice(entry_ids[-8:]))
            elif action == "read":
                batch = client.read_batch(checkpoint)
                checkpoint = batch.checkpoint
                read_numbers += [json.loads(record)["n"] for record in batch.records]
                lost_count += int(batch.gap_description.split()[0]) if batch.gap_description else 0
    assert read_numbers == sorted(set(read_numbers))
    assert len(read_numbers) + lost_count == producer.added_count


def test_day_status_distinguishes_idle_stream_from_nonexistent_stream(workspace, stream):
    assert workspace.ingest(None).verdict == "warn"
    workspace.advance_clock(days=1)
    workspace.ingest(None)
    stream.add_entries()
    workspace.ingest(None)
    workspace.advance_clock(days=1)
    workspace.ingest(None)
    workspace.advance_clock(days=1)
    days = [(day.status, day.verdict) for day in workspace.events.report().days[:3]]
    assert days == [("missing", "fail"), ("read", "pass"), ("quiet", "warn")]


def test_each_entry_is_one_line_regardless_of_content(workspace, stream):
    workspace.write_contract(id=None, guard="<?php exit")
    values = ["<?php exit", json.dumps(make_record("a", 1), indent=2), '{"id": "a\nb", "n": 2}', "{}\n{}", "", b"\xff"]
    entry_ids = [stream.client.xadd(stream.key, {"any": value}).decode() for value in values]
    (source,) = workspace.ingest(None).stores
    assert source.store == f"stream {stream.key} {entry_ids[0]} to {entry_ids[-1]}"
    assert source.first_damaged_lines == [1, 3, 4, 5, 6]
    assert read_kept_numbers(workspace) == [1]


def test_read_hash_covers_entries_as_json_lines(workspace, stream):
    stream.client.xadd(stream.key, {"json": '{"id": "a",\n"n": 1}'})
    with plan_stream_ingest(workspace) as (ingester, readers):
        (read,) = ingester.ingest_reader(next(readers)).committed_reads
    assert read.sha256 == sha256(b'{"id": "a",\t"n": 1}\n').hexdigest()


def test_entry_with_several_fields_requires_field_setting(workspace, stream):
    stream.add_entries()
    stream.client.xadd(stream.key, {"private": "x", "json": json.dumps(make_record("a", 1))})
    stream.client.xadd(stream.key, {"private": "x"})
    stream.client.execute_command("XADD", stream.key, "*", "json", "{}", "json", json.dumps(make_record("a", 2)))
    with pytest.raises(SettingsError, match=r"several fields.*stream\.field") as error:
        workspace.ingest(None)
    assert "private" not in str(error.value)
    stream.configure_workspace(workspace, field="json")
    assert workspace.ingest(None).counts.damaged_lines == 2
    assert read_kept_numbers(workspace) == [0, 1]


def test_unknown_field_does_not_advance_checkpoint(workspace, stream):
    stream.configure_workspace(workspace, field="jsno")
    stream.add_entries(2)
    with pytest.raises(SettingsError, match=r"stream\.field"):
        workspace.ingest(None)
    stream.configure_workspace(workspace, field="json")
    assert workspace.ingest(None).counts.kept == 2


def test_read_error_names_cause_and_omits_password(workspace, stream):
    with reserve_closed_port() as port:
        for url, expected_message in (
            (f"redis://:s3cret@127.0.0.1:{port}", "cannot be reached"),
            (stream.url.replace("//", "//nobody:s3cret@"), "refused the user name or password"),
            ("redis://127.0.0.1:s3cret", "not a Redis URL"),
        ):
            stream.configure_workspace(workspace, url=url)
            with pytest.raises((StorageError, SettingsError), match=expected_message) as error:
                workspace.ingest(None)
            assert "s3cret" not in str(error.value)
    stream.configure_workspace(workspace)
    stream.client.set(stream.key, "text")
    with pytest.raises(StorageError, match="the key is not a stream"):
        workspace.ingest(None)


def test_follower_rejects_invalid_url_before_range_starts(workspace, stream):
    stream.configure_workspace(workspace, url="redis://127.0.0.1:not-a-port")
    follower = Follower(workspace.events, should_stop=lambda: True)
    with pytest.raises(SettingsError, match="not a Redis URL"):
        follower.follow_sources(start=workspace.get_time().date() + timedelta(days=1))


def test_concurrent_followers_ingest_exactly_once_despite_kills(postgres_workspace, producer):
    workspace, random = postgres_workspace, Random(7)
    workspace.now = timestamps.get_current_time()
    producer.configure_workspace(workspace)

    def start_follower():
        return BackgroundCommand("ingest", "--follow", "--every", 0.05, "--json", cwd=workspace.directory)

    with repeat_in_background(lambda _: producer.add_entries(3), 0.01), start_follower() as long_running_follower:
        for _ in range(3):
            with start_follower() as killed_follower:
                killed_follower.wait_for_stderr("committed")
                long_running_follower.wait_for_stderr("committed")  # It has then also installed its signal handlers.
                time.sleep(random.uniform(0, 0.4))
        assert long_running_follower.finish(signal.SIGTERM)[0] == 0
    workspace.now = timestamps.get_current_time()
    assert not get_gap_hints(workspace.events.ingest())
    assert read_kept_numbers(workspace) == list(range(producer.added_count))
    assert not workspace.project.verify().problems

"""A new source and a new format each take one class and one registry entry.

A *source* supplies bytes to an ingest, and a *format* splits them into records. `workspace` is a temporary project with
a clock that the test moves and one dataset, `events`, whose records have a string `id` and an integer `n`. A *follower*
polls its sources or a pipe, and commits new lines until it is stopped. The `quarantine` setting retains the text of
rejected lines for a duration. A *replay* validates those lines again under a new contract.
"""

import gzip
import json
from urllib.parse import parse_qsl

import pytest

from readiness.api.follower import Follower
from readiness.config.format_settings import FormatSettings
from readiness.formats.base import SplitResult
from readiness.formats.decoder import DecodedChunk, RecordGroup
from readiness.formats.registry import FORMATS
from readiness.model.batch import RawBatch
from readiness.model.index import encode_canonical
from readiness.sources.pushed import PushedBatch, PushedReader
from readiness.sources.registry import SOURCE_TYPES
from readiness_tests.support.workspace import DAY, SCHEMA, encode_lines, make_record


class InboxSource:
    """Implements `Source` for immutable messages in inbox/. A message's name is its idempotency key."""

    rereads_content = True

    def __init__(self, environment):
        self._directory = environment.project_directory / "inbox"
        self.is_configured = self._directory.is_dir()

    def plan_ingest(self, request):
        for path in sorted(self._directory.glob("*")):
            yield PushedReader([PushedBatch.from_content(path.read_bytes(), f"message {path.name}", path.name)])

    def poll(self, get_contract, first_day, last_day):
        return self.plan_ingest(None)

    def acknowledge(self, committed_reads):
        return [read.source_name for read in committed_reads]

    def close(self):
        pass


class QueryStringFormat:
    """Implements `Format` and `Decoder` for lines such as `id=a&note=b`. It assumes that every line is complete."""

    name, suffixes = "query_string", (".qs",)

    def resolve_settings(self, settings, head):
        return FormatSettings(format=self.name)

    def split_stream(self, stream, options):
        content = b"".join(iter(stream.read, b""))  # A production format yields a batch for each `read`.
        stream.consume(content)
        lines = self.split_lines(content)
        yield from self.batch_records(lines, options)
        return SplitResult(stream.offset, options.first_line + len(lines), stream.sha256, False, None)

    def batch_records(self, records, options):
        data = b"\n".join(records)
        yield RawBatch(options.read_token, options.first_line, len(records), data, self.name, options.delivery_context)

    def is_record_boundary(self, previous_byte, next_bytes):
        return previous_byte in (b"", b"\n")

    def diagnose_content(self, head):
        return None

    def is_hint_relevant(self, hint, parsed_line_count):
        return False

    def create_decoder(self, contract, *, use_typed_decoder=True):
        return self

    def decode_chunks(self, data):
        records = [json.loads(self.get_json_text(line)) for line in self.split_lines(data)]
        group = RecordGroup(False, list(range(len(records))), records, list(map(encode_canonical, records)))
        yield DecodedChunk(len(records), [group])

    def split_lines(self, data):
        return data.splitlines()

    def get_json_text(self, line):
        return encode_canonical(dict(parse_qsl(line.decode())))


@pytest.fixture
def inbox_source():
    SOURCE_TYPES.append(InboxSource)
    yield
    SOURCE_TYPES.remove(InboxSource)


@pytest.fixture
def query_string_format():
    FORMATS.append(file_format := QueryStringFormat())
    yield
    FORMATS.remove(file_format)


def test_registered_source_is_ingested_and_followed(workspace, inbox_source):
    workspace.write_settings(files=None, start=None, end=None)
    (inbox := workspace.directory / "inbox").mkdir()
    (inbox / "1").write_bytes(encode_lines(make_record("a"), make_record("b", "not an integer")))
    counts = workspace.ingest(None).counts
    assert (counts.kept, counts.excluded) == (1, 1)

    (inbox / "2").write_bytes(encode_lines(make_record("c")))
    messages = []
    Follower(workspace.events, log_message=messages.append, should_stop=lambda: True).follow_sources()
    assert messages == ["committed message 2"]
    assert workspace.read_kept_ids() == ["a", "c"]


def test_registered_format_is_ingested_resumed_and_replayed(workspace, query_string_format):
    schema, file_name = SCHEMA | {"required": ["id"]}, f"{DAY}.qs.gz"
    workspace.write_contract(schema)
    workspace.write_settings(files="logs/{day}.qs", quarantine="30d")
    workspace.write_log(file_name, gzip.compress(b"id=a&note=x\nid=b&extra=y\n"))
    workspace.ingest()
    workspace.append_log(file_name, gzip.compress(b"id=c\n"))
    counts = workspace.ingest().counts
    assert (counts.kept, counts.excluded, counts.repeats) == (2, 1, 0)

    workspace.get_log_path(file_name).unlink()  # Only the quarantine still has the rejected line.
    workspace.write_contract(schema | {"properties": SCHEMA["properties"] | {"extra": {}}}, version="1.1.0")
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a", "b", "c"]

"""Parsing of supplied reads: reads that a caller made itself, and passes as a list or as its JSON text.

Each entry is the result of one attempt to read a file: its `state`, and optionally `store` (the file name), `day`,
`ingested_at`, `records` and `damaged_lines` (the number of unparsable lines). `ok` means that all lines parsed,
`partial` some and `corrupt` none. An inconsistent entry gets the state `malformed`, with a `hint` that must not quote
its values.
"""

import json
from codecs import BOM_UTF8

import pytest

import readiness
from readiness import UsageError
from readiness.contract.spec import RecordLimits
from readiness.sources.base import ReadContext
from readiness.sources.supplied import load_supplied_reads
from readiness_tests.support.validation import make_contract

CONTRACT = make_contract({})
VALID_ENTRY = {"state": "ok", "records": [{"n": 1}]}


def load_as_list_and_json(entries):
    return [load_supplied_reads(reads, RecordLimits()) for reads in (entries, json.dumps(entries, indent=1).encode())]


def read_lines(batch):
    raw_batches = batch.read_content(batch.read, ReadContext(CONTRACT, 0))
    return b"".join(raw_batch.data for raw_batch in raw_batches).split(b"\n")[:-1]


@pytest.mark.parametrize(
    "entry",
    [
        "ok",
        [VALID_ENTRY],
        {},
        VALID_ENTRY | {"SECRET": 1},
        VALID_ENTRY | {"state": "SECRET"},
        VALID_ENTRY | {"state": ["ok"]},
        VALID_ENTRY | {"store": 7},
        VALID_ENTRY | {"day": "2026-02-30"},
        VALID_ENTRY | {"day": "20260901"},
        VALID_ENTRY | {"ingested_at": "2026-09-02T00:05:00"},
        VALID_ENTRY | {"ingested_at": 1788264000},
        VALID_ENTRY | {"damaged_lines": False},
        VALID_ENTRY | {"damaged_lines": 1},
        VALID_ENTRY | {"records": {"SECRET": {}}},
        VALID_ENTRY | {"records": []},
        VALID_ENTRY | {"state": "missing"},
        VALID_ENTRY | {"state": "partial", "damaged_lines": 0},
        {"state": "corrupt", "damaged_lines": -1},
    ],
)
def test_invalid_entry_is_malformed_and_does_not_affect_other_entries(entry):
    for invalid_batch, valid_batch in load_as_list_and_json([entry, VALID_ENTRY]):
        assert (invalid_batch.read.state, read_lines(invalid_batch)) == ("malformed", [])
        assert (valid_batch.read.state, len(read_lines(valid_batch))) == ("ok", 1)
        assert "SECRET" not in invalid_batch.read.hint


def test_only_state_is_required():
    entries = [{"state": "missing"}, {"state": "no_records", "ingested_at": None}, {"state": "corrupt"}]
    for batches in load_as_list_and_json(entries):
        assert [(batch.read.state, batch.read.damaged_line_count) for batch in batches] == [
            ("missing", 0),
            ("no_records", 0),
            ("corrupt", 1),
        ]


def test_record_text_reaches_validation_unchanged():
    records = [b'{"n":15000.0,"n":1e3}', b'{"s":"]}\\"[","x":NaN}', b"[" * 5000 + b"]" * 5000]
    document = BOM_UTF8 + b'[{"state":"ok","records":[%b]}]' % b",\r\n".join(records)
    (batch,) = load_supplied_reads(document, RecordLimits())
    assert read_lines(batch) == records


@pytest.mark.parametrize(("records", "expected_state"), [(b'{"n":},{}', "partial"), (b'{"n":}', "corrupt")])
def test_unparsable_record_overrides_state_ok(records, expected_state):
    report = readiness.check(reads=b'[{"state":"ok","records":[%b]}]' % records, contract=CONTRACT)
    assert (report.read_states[expected_state], report.counts.damaged_lines) == (1, 1)


@pytest.mark.parametrize("limit_name", ["batch_reads", "batch_records"])
def test_list_that_exceeds_limit_raises_usage_error(limit_name):
    limits = RecordLimits(**{limit_name: 2})
    assert len(load_supplied_reads([VALID_ENTRY] * 2, limits)) == 2
    with pytest.raises(UsageError, match=limit_name):
        load_supplied_reads([VALID_ENTRY] * 3, limits)


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [
        (b'{"state": "ok"}', "a JSON list"),
        (b"", "a JSON list"),
        (b'[{"state":"ok","records":[{\n\n}],\nx}]', "reads.json:4: not valid JSON"),
        (b'[{"state":"ok","records":[{"n":1', "ends inside a record"),
        (json.dumps([VALID_ENTRY]).encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_document_raises_usage_error_with_cause(tmp_path, document, expected_message):
    (tmp_path / "reads.json").write_bytes(document)
    with pytest.raises(UsageError, match=expected_message):
        load_supplied_reads(tmp_path / "reads.json", RecordLimits())

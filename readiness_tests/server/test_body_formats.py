"""A request body's format comes from `?format=`, its Content-Type or the dataset, in that order."""

import gzip
import json

import pytest

from readiness_tests.server.test_app import INGEST_URL, VALIDATE_URL, run_server_thread
from readiness_tests.support.format_checks import encode_parquet
from readiness_tests.support.workspace import make_record

CSV, JSON_LINES = b"id;n;note\na;1;NA\n", b'{"id": "a", "n": 1}\n'


@pytest.fixture
def client(workspace):
    workspace.write_settings(files=None, start=None, end=None, format="csv", csv={"null_values": ["NA"]})
    with run_server_thread(workspace.project) as client:
        yield client


def test_every_way_to_name_format_gives_same_fingerprint(client):
    requests = [
        ("", "application/x-ndjson", JSON_LINES),
        ("", "text/plain", CSV),
        ("", "Text/CSV; charset=UTF-16BE", CSV.decode().encode("utf-16-be")),
        ("", "text/tab-separated-values", CSV.replace(b";", b"\t")),
        ("&format=jsonl", "text/csv", JSON_LINES),
        ("", "application/vnd.apache.parquet", encode_parquet([make_record("a")])),
        ("&format=json", "application/json", b"[%s]" % JSON_LINES),
    ]
    reports = [
        client.post(VALIDATE_URL + query, content=body, headers={"Content-Type": content_type}).json()
        for query, content_type, body in requests
    ]
    assert {(report["counts"]["kept"], report["fingerprint"]) for report in reports} == {(1, reports[0]["fingerprint"])}


def test_parquet_and_json_documents_are_ingested_once(workspace):
    workspace.write_settings(files=None, start=None, end=None, records_path="items")
    parquet = encode_parquet([make_record("a"), make_record("b")])
    document = json.dumps({"items": [make_record("b"), make_record("c")]}, indent=2).encode()
    requests = [
        ("", {"Content-Type": "application/vnd.apache.parquet"}, parquet),
        ("&format=json", {"Content-Type": "application/json", "Content-Encoding": "gzip"}, gzip.compress(document)),
        ("&format=parquet", {}, parquet),
        ("&format=parquet", {}, parquet[:-1]),
    ]
    with run_server_thread(workspace.project) as client:
        responses = [
            client.post(INGEST_URL + query, content=body, headers=headers) for query, headers, body in requests
        ]
    assert ["Idempotent-Replayed" in response.headers for response in responses] == [False, False, True, False]
    report = responses[-1].json()
    assert (report["counts"]["repeats"], workspace.read_kept_ids()) == (1, ["a", "b", "c"])
    assert [(source["state"], "footer" in source["hint"]) for source in report["stores"]] == [("corrupt", True)]


def test_body_sent_again_in_its_right_format_is_validated_again(client):
    responses = [client.post(INGEST_URL + query, content=CSV) for query in ("&format=jsonl", "", "")]
    assert [response.json()["counts"]["kept"] for response in responses] == [0, 1, 1]
    assert ["Idempotent-Replayed" in response.headers for response in responses] == [False, False, True]
    assert responses[-1].json()["verdict"] == "pass"


def test_unknown_format_or_charset_is_status_400(client):
    assert client.post(INGEST_URL + "&format=xlsx", content=CSV).status_code == 400
    assert client.post(INGEST_URL, content=CSV, headers={"Content-Type": "text/csv; charset=x"}).status_code == 400

"""Tests of the HTTP server, each against a real uvicorn server on a loopback port.

`/validate` returns a report and stores nothing. `/ingest` commits to the *ledger*, the project's store. A body is JSON
Lines, or a JSON list of *supplied reads*: objects with the records and the state of a file that the client read itself.
`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. The text `private` marks input that must never
be echoed, logged or stored.
"""

import gzip
import http.client
import json
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime

import httpx
import pytest
import uvicorn

import readiness
from readiness.common import timestamps
from readiness.common.compression import zstd
from readiness.common.errors import UsageError
from readiness.profiles.timing.generator import encode_compact_lines, generate_record
from readiness.server.access import validate_host_and_token
from readiness.server.app import DEFAULT_TUNING, ServerTuning, create_app
from readiness_tests.support.lock_waits import watch_lock_waiters
from readiness_tests.support.processes import TIMEOUT_SECONDS, BackgroundCommand, WebhookServer, wait_until
from readiness_tests.support.workspace import DAY, SCHEMA, encode_lines, make_record, read_all_stored_bytes

TOKEN = "a-token-for-the-tests"
MAX_BODY_BYTES = 100_000
INGEST_URL, VALIDATE_URL = "/ingest?dataset=events", "/validate?contract=events"


def create_client(url):
    return httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False, verify=False)


@contextmanager
def run_server_thread(project, token=None, tuning=DEFAULT_TUNING):
    """Yield a client of an in-process server, which uses the test clock of `project`."""
    app = create_app(project, token, MAX_BODY_BYTES, tuning)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with create_client(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                wait_until(lambda: server.started)
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_server_process(directory, **env):
    """Run `readiness serve`, and yield the process with `url` and `client` attributes."""
    with BackgroundCommand("serve", "--port", 0, cwd=directory, env=env) as server:
        server.url = server.wait_for_stderr(r"Listening on (http://127\.0\.0\.1:\d+)\n")[1]
        with create_client(server.url) as server.client:
            yield server


def configure_push_only_dataset(workspace):
    """Remove the source files and the contract's id, so that a record that is committed twice is kept twice."""
    workspace.write_contract(id=None)
    workspace.write_settings(files=None, start=None, end=None)
    return workspace


@pytest.fixture
def workspace(workspace):
    return configure_push_only_dataset(workspace)


@pytest.fixture
def client(workspace):
    with run_server_thread(workspace.project) as http_client:
        yield http_client


def get_error_status(response):
    """Assert that `response` has an error body, and return its status."""
    assert list(response.json()) == ["error"]
    return response.status_code


def test_validate_returns_same_report_as_check_and_stores_nothing(workspace, client):
    body = encode_lines(make_record("a"), make_record("b", "wrong"), b"{\n")
    workspace.write_log("sample", body)
    response = client.post(VALIDATE_URL + "&provenance=synthetic", content=body)
    expected_report = readiness.check(
        workspace.get_log_path("sample"), contract=workspace.events.contract, provenance="synthetic"
    )
    assert response.status_code == 200
    assert response.json() == json.loads(
        expected_report.model_dump_json().replace(str(workspace.get_log_path("sample")), "request")
    )
    assert not (workspace.directory / ".readiness").exists()


def test_supplied_reads_are_validated_and_ingested_once(workspace, client):
    reads = [{"day": DAY, "state": "ok", "ingested_at": f"{DAY}T12:00:00Z", "records": [make_record("a")]}]
    for path in (VALIDATE_URL, INGEST_URL, INGEST_URL):
        assert client.post(path, json=reads).json()["counts"]["processed"] == 1
    assert workspace.read_availability() == {"a": datetime(2026, 9, 1, 12, tzinfo=UTC)}


def test_retry_on_next_day_does_not_duplicate_records(workspace, client):
    first_response = client.post(INGEST_URL, content=encode_lines(make_record("a")))
    workspace.advance_clock(days=1)
    retry_response = client.post(
        INGEST_URL, content=gzip.compress(encode_lines(make_record("a"))), headers={"Content-Encoding": "gzip"}
    )
    assert [response.headers.get("Idempotent-Replayed") for response in (first_response, retry_response)] == [
        None,
        "true",
    ]
    assert [retry_response.json()[key] for key in ("commit", "counts")] == [
        first_response.json()[key] for key in ("commit", "counts")
    ]
    assert workspace.read_kept_ids() == ["a"]


def test_idempotency_key_distinguishes_identical_bodies_and_rejects_different_content(workspace, client):
    def post_record(key, record_id):
        return client.post(INGEST_URL, content=encode_lines(make_record(record_id)), headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(4) as executor:
        responses = list(executor.map(post_record, ["private-1", "private-1", "../private-2", "private-1"], "aaaa"))
    assert [response.status_code for response in responses] == [200] * 4
    assert get_error_status(post_record("private-1", "b")) == 400
    assert get_error_status(post_record("x" * 256, "b")) == 400
    assert workspace.read_kept_ids() == ["a", "a"]
    assert b"private" not in read_all_stored_bytes(workspace.directory / ".readiness")


def test_ingest_after_dataset_end_is_rejected(workspace):
    workspace.write_settings(files=None, end=DAY)
    with run_server_thread(workspace.project) as client:
        response = client.post(INGEST_URL, content=encode_lines(make_record("a")))
        assert (get_error_status(response), "`end`" in response.text, workspace.project.audit()) == (400, True, [])
        workspace.set_time(f"{DAY}T12:00:00Z")
        assert client.post(INGEST_URL, content=encode_lines(make_record("a"))).status_code == 200
    assert workspace.read_kept_ids() == ["a"]


def test_invalid_request_is_rejected_without_echoing_input(workspace, client):
    reads_decades_apart = [{"state": "missing", "day": day} for day in ("1990-01-01", DAY)]
    json_headers = {"Content-Type": "application/json"}
    for status, path, options in (
        (400, "/validate", {}),
        (400, "/ingest?dataset=events&dataset=private", {}),
        (400, VALIDATE_URL + "&provenance=private", {}),
        (400, VALIDATE_URL + "&private=csv", {"content": encode_lines(make_record("a"))}),
        (400, INGEST_URL + "&provenance=synthetic", {"content": encode_lines(make_record("a"))}),
        (400, VALIDATE_URL, {"content": b'["private', "headers": json_headers}),
        (400, INGEST_URL, {"content": encode_lines(make_record("private")), "headers": json_headers}),
        (400, INGEST_URL, {"json": [{"state": "ok", "records": [make_record("private")]}]}),
        (400, INGEST_URL, {"json": []}),
        (400, INGEST_URL, {"json": reads_decades_apart}),
        (400, INGEST_URL, {"content": b"private", "headers": {"Content-Encoding": "private"}}),
        (400, INGEST_URL, {"content": b"private", "headers": {"Content-Encoding": "zstd"}}),
        (
            400,
            INGEST_URL,
            {"content": gzip.compress(encode_lines(make_record("a")))[:-4], "headers": {"Content-Encoding": "gzip"}},
        ),
        (404, "/validate?contract=private", {}),
        (404, f"/validate?contract={workspace.directory / 'contract'}", {}),
        (404, "/ingest?dataset=timing", {}),
        (404, "/private", {}),
    ):
        response = client.post(path, **options)
        assert (get_error_status(response), "private" in response.text) == (status, False), path
    assert workspace.project.audit() == []


@pytest.mark.parametrize(
    ("encoding", "compress"), [("identity", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)]
)
def test_size_limit_applies_to_decompressed_body(client, encoding, compress):
    def post_body(size):
        return client.post(VALIDATE_URL, content=compress(b" " * size), headers={"Content-Encoding": encoding})

    assert post_body(MAX_BODY_BYTES).status_code == 200
    assert get_error_status(post_body(MAX_BODY_BYTES + 1)) == 413


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_body_is_rejected_before_upload_completes(client, chunked):
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.putrequest("POST", INGEST_URL)
        connection.putheader(*(("Transfer-Encoding", "chunked") if chunked else ("Content-Length", str(10**12))))
        connection.endheaders(b"%x\r\n%b" % (10**9, b" " * (MAX_BODY_BYTES + 1)) if chunked else b"")
        response = connection.getresponse()
        assert (response.status, f"{MAX_BODY_BYTES:,} bytes" in response.read().decode()) == (413, True)


def test_browser_request_is_rejected_without_token(workspace, client):
    for headers in ({"Origin": "https://page.test"}, {"Origin": "null"}, {"Host": "page.test"}, {"Host": "[bad"}):
        assert get_error_status(client.post(INGEST_URL, content=encode_lines(make_record("a")), headers=headers)) == 400
    assert workspace.project.audit() == []
    assert (
        client.post(INGEST_URL, content=encode_lines(make_record("a")), headers={"Host": "localhost:8000"}).status_code
        == 200
    )


def test_non_loopback_host_requires_strong_token():
    for host in ("127.0.0.1", "::1", "localhost"):
        validate_host_and_token(host, None)
    for host in ("0.0.0.0", "::", "", "127.0.0.1.page.test"):
        validate_host_and_token(host, TOKEN)
        for token in (None, "short"):
            with pytest.raises(UsageError, match="READINESS_TOKEN"):
                validate_host_and_token(host, token)


def test_token_is_required_except_for_health_and_rejected_input_is_not_logged(workspace):
    with run_server_process(workspace.directory, READINESS_TOKEN=TOKEN) as server:
        client, body = server.client, encode_lines(make_record("a", "private", private=1))
        for authorization in (b"", b"Bearer", b"Bearer private", b"Bearer \xff", f"Basic {TOKEN}".encode()):
            assert (
                get_error_status(client.post(INGEST_URL, content=body, headers={"Authorization": authorization})) == 401
            )
        assert get_error_status(client.get("/openapi.json")) == 401
        assert client.get("/health").json() == {"status": "ok"}
        headers = {"Authorization": f"Bearer {TOKEN}"}
        assert get_error_status(client.post(INGEST_URL + "&private", content=body, headers=headers)) == 400
        response = client.post(INGEST_URL, content=body, headers=headers)
        assert (response.status_code, response.json()["verdict"]) == (200, "fail")
        status, output = server.finish(signal.SIGTERM)
    assert status == 0
    assert "private" not in response.text + output + server.stderr_text


def test_bundled_contracts_are_served_without_project_and_guard_line_is_optional(tmp_path):
    lines_without_guard = encode_compact_lines([generate_record(random.Random(1), 1, datetime(2026, 9, 1, tzinfo=UTC))])
    with run_server_process(tmp_path) as server:
        # The guard is the first line that the bundled `timing` contract requires in a file.
        for content in (lines_without_guard, b"<?php exit; ?>\n" + lines_without_guard):
            report = server.client.post("/validate?contract=timing", content=content).json()
            assert (report["counts"]["kept"], report["read_states"]["ok"]) == (1, 1)
        assert get_error_status(server.client.post("/ingest?dataset=timing")) == 404
        assert server.finish(signal.SIGINT)[0] == 0


def test_edited_contract_is_reloaded_and_unusable_contract_returns_503(workspace):
    body = encode_lines(make_record("a", extra=1))
    extended_schema = SCHEMA | {"properties": SCHEMA["properties"] | {"extra": {"type": "integer"}}}
    with run_server_thread(workspace.project, tuning=ServerTuning(contract_ttl_seconds=0)) as client:
        assert [client.post(path, content=body).json()["verdict"] for path in (VALIDATE_URL, INGEST_URL)] == [
            "fail",
            "fail",
        ]
        workspace.write_contract(extended_schema, id=None)
        assert get_error_status(client.post(INGEST_URL, content=body)) == 503  # The version was not increased.
        workspace.write_contract(extended_schema, id=None, version="1.1.0")
        assert [client.post(path, content=body).json()["counts"]["kept"] for path in (VALIDATE_URL, INGEST_URL)] == [
            1,
            1,
        ]


def test_ingest_responds_after_commit_and_locked_ledger_does_not_block_validation(workspace, client, monkeypatch):
    with ThreadPoolExecutor() as executor:
        with workspace.events.context.repository.lock_catalog() as catalog:
            has_lock_waiter = watch_lock_waiters(monkeypatch, catalog)
            ingest_future = executor.submit(client.post, INGEST_URL, content=encode_lines(make_record("a")))
            wait_until(lambda: has_lock_waiter() or ingest_future.done())
            assert client.post(VALIDATE_URL, content=encode_lines(make_record("a"))).json()["verdict"] == "pass"
            assert not ingest_future.done()
        assert ingest_future.result().json()["commit"] == 1


def test_idle_server_retries_undelivered_alert(workspace):
    with WebhookServer() as webhook:
        webhook.status = 503
        workspace.write_settings(files=None, start=None, end=None, alert={"webhook": webhook.url})
        with run_server_thread(workspace.project, tuning=ServerTuning(sink_interval_seconds=0.05)) as client:
            assert client.post(INGEST_URL, content=b"{").status_code == 200
            webhook.status = 200
            assert wait_until(lambda: webhook.accepted_alerts)[0]["verdict"] == "fail"


@pytest.mark.extended_with("postgresql")
def test_killed_server_neither_loses_nor_duplicates_acknowledged_records(any_workspace):
    workspace, random_generator, acknowledged = configure_push_only_dataset(any_workspace), random.Random(7), []

    def send_next_batch(client):
        """Send the first batch that has not been acknowledged."""
        client.post(INGEST_URL, content=encode_lines(make_record("a", len(acknowledged)))).raise_for_status()
        acknowledged.append(len(acknowledged))

    def send_until_disconnected(client):
        with suppress(httpx.TransportError):
            while True:
                send_next_batch(client)

    def read_kept_batch_numbers():
        workspace.now = timestamps.get_current_time()
        return sorted(row["n"] for row in workspace.read_rows())

    for _ in range(3):
        with run_server_process(workspace.directory) as server, ThreadPoolExecutor() as executor:
            send_next_batch(server.client)
            sender_future = executor.submit(send_until_disconnected, server.client)
            time.sleep(random_generator.uniform(0, 0.6))
            server.kill()
            sender_future.result()
        assert read_kept_batch_numbers() in (acknowledged, [*acknowledged, len(acknowledged)])
    with run_server_thread(workspace.project) as client:
        send_next_batch(client)
    assert read_kept_batch_numbers() == acknowledged
    assert not workspace.project.verify().problems


def test_schemathesis_finds_no_server_error_or_undocumented_response(workspace, tmp_path):
    """The fuzzing phase is skipped, because it requires an older jsonschema-rs than the validator does."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with run_server_process(workspace.directory) as server:
        result = subprocess.run(
            [
                *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"),
                *(f"{server.url}/openapi.json", "--checks", checks, "--phases", "coverage", "--seed", "7"),
                *("--max-redirects", "0", "--request-timeout", str(TIMEOUT_SECONDS)),
                *("--generation-database", "none", "--suppress-health-check", "all"),
            ],
            cwd=tmp_path, capture_output=True, text=True, timeout=600,
        )  # fmt: skip
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 3" in result.stdout
    assert workspace.project.audit()


def test_access_is_checked_before_parameters_and_parameters_before_body(workspace):
    oversized_body = b" " * (MAX_BODY_BYTES + 1)
    with run_server_thread(workspace.project, TOKEN) as client:
        assert get_error_status(client.post("/validate", content=oversized_body)) == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        for url, expected_status in (
            ("/validate?contract=unknown&provenance=unknown", 404),
            (VALIDATE_URL + "&provenance=unknown", 400),
            (VALIDATE_URL, 413),
        ):
            assert get_error_status(client.post(url, content=oversized_body)) == expected_status


def test_fastapi_documentation_pages_and_status_422_are_absent(client):
    assert [get_error_status(client.get(path)) for path in ("/docs", "/redoc", "/health/")] == [404] * 3
    operation = client.get("/openapi.json").json()["paths"]["/ingest"]["post"]
    assert set(operation["responses"]) == {"200", "400", "401", "404", "413", "503"}


def test_unexpected_exception_returns_500_and_its_message_is_not_logged(workspace, caplog, monkeypatch):
    def raise_error():
        raise RuntimeError("private")

    monkeypatch.delenv("READINESS_DEBUG", raising=False)
    with run_server_thread(readiness.open(workspace.directory, clock=raise_error)) as client:
        response = client.post(INGEST_URL, content=encode_lines(make_record("a")))
    assert get_error_status(response) == 500
    assert "RuntimeError" in caplog.text and "private" not in response.text + caplog.text

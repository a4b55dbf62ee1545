"""A MAJOR version changes `id` or `duplicates`, and a `rekey` commit keys the stored records again.

`workspace` is a temporary project with a clock that the test moves, and one dataset with a file for each of three days.
A record's *availability* is the time of its first ingestion, and a report's `fingerprint` hashes its kept records.
"""

import itertools
import random
import shutil
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import readiness
from readiness.contract import load_contract
from readiness.ingest.repair import repair_before_ingest
from readiness.model.ledger_rows import CommitMetadata
from readiness.sources.pushed import PushedBatch, PushedReader
from readiness_tests.storage.damage import flip_bit, list_stored_files
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure
from readiness_tests.support.order_feed import (
    DAYS,
    ORDER_SCHEMA,
    commit_contract,
    ingest_days,
    list_rekey_counts,
    read_kept_values,
    write_order_contract,
)
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, Workspace, encode_lines, make_record

BY_ORDER = {"id": "order", "duplicates": {"latest_by": "version"}}
IDENTITIES = [
    {"id": None},
    {"id": "id"},
    {"id": ["id", "order"], "duplicates": {"ignore_fields": ["receivedAt"]}},
    {"id": "order", "duplicates": {"latest_by": {"arrival": True}}},
    {"id": "order", "duplicates": {"latest_by": "version", "ignore_fields": ["receivedAt", "id"]}},
    {"id": None},
]


def create_orders(workspace, **settings):
    """Ingest two versions of the order x and one of y, each under an `id` of its own."""
    write_order_contract(workspace, 1)
    workspace.write_settings(end=NEXT_DAY, **settings)
    first_records = [make_record("a", 1, order="x", version=1), make_record("b", 2, order="y", version=1)]
    ingest_days(workspace, [first_records, [make_record("c", 3, order="x", version=2)]])
    return workspace


@pytest.fixture(scope="module")
def order_template(tmp_path_factory):
    return create_orders(Workspace(tmp_path_factory.mktemp("orders")))


@pytest.fixture
def order_workspace(order_template, tmp_path):
    return order_template.copy_to(tmp_path / "project")


def test_rekey_keeps_availability_and_earlier_commits(workspace):
    create_orders(workspace, publish="published")
    old_report, old_rows = workspace.events.report(), workspace.read_rows()
    availability = {row["id"]: row["_rd_available_at"] for row in old_rows}
    shutil.rmtree(workspace.directory / "logs")
    write_order_contract(workspace, 2, **BY_ORDER)
    commit_contract(workspace)

    assert list_rekey_counts(workspace) == [{"rekeyed": 3, "not_rekeyed": 0}]
    report = workspace.events.report()
    assert (report.commit, report.counts.superseded) == (old_report.commit + 1, 1)
    assert workspace.read_availability() == {name: availability[name] for name in "bc"}
    assert workspace.read_kept_ids(day=DAY) == ["b"]  # The two days are linked.
    assert workspace.read_kept_ids(as_of=availability["a"]) == ["a", "b"]
    assert [copy.status for copy in workspace.events.explain("x").copies] == ["superseded", "kept"]
    assert workspace.read_rows(commit=old_report.commit) == old_rows
    assert workspace.events.report(commit=old_report.commit) == old_report
    assert sorted(pq.read_table(workspace.directory / "published")["id"].to_pylist()) == ["b", "c"]

    workspace.write_settings()
    workspace.write_log(THIRD_DAY, make_record("d", 4, order="y", version=2))
    workspace.ingest_without_report(THIRD_DAY)
    assert workspace.read_kept_ids(day=DAY) == []  # The key files have the new keys.


def test_past_has_the_new_key_unless_an_earlier_commit_is_pinned(order_workspace):
    workspace = order_workspace
    selections = [{"as_of": workspace.get_time()}, {"history": True}]
    old_commit = workspace.project.audit()[-1]["commit"]
    old_rows = [workspace.read_rows(**selection) for selection in selections]
    write_order_contract(workspace, 2, **BY_ORDER)
    commit_contract(workspace)
    assert [workspace.read_rows(commit=old_commit, **selection) for selection in selections] == old_rows
    as_of_rows, history_rows = (workspace.read_rows(**selection) for selection in selections)
    assert [row["id"] for row in as_of_rows] == ["b", "c"]
    assert [row["_rd_kept_until"] for row in history_rows] == [history_rows[2]["_rd_available_at"], None, None]


def test_rekey_of_csv_keys_valid_and_rejected_rows(workspace):
    write_order_contract(workspace, 1)
    workspace.write_settings(files="logs/{day}.csv", csv={"null_values": ["NA"]})
    path = workspace.get_log_path(f"{DAY}.csv")
    workspace.write_log(path.name, b'title\nid;n;order;version;note\na;text;007;1;"x\ny"\nb;1;007;2;NA\nc;2;7;1;\n')
    assert workspace.ingest().verdict == "fail"
    write_order_contract(workspace, 2, **BY_ORDER)
    commit_contract(workspace)
    report = workspace.events.report(day=DAY)
    expected_report = readiness.check(path, contract=workspace.events.contract, csv={"null_values": ["NA"]})
    assert (report.verdict, report.counts, report.fingerprint) == (
        "pass",
        expected_report.counts,
        expected_report.fingerprint,
    )
    assert list_rekey_counts(workspace) == [{"rekeyed": 3, "not_rekeyed": 0}]


@pytest.mark.parametrize("seed", range(2))
def test_rekeyed_ledger_equals_a_check_under_the_new_key(workspace, seed):
    generator = random.Random(seed)
    choose = generator.choice
    records_by_day = [
        [
            make_record(
                choose("abcdefgh"),
                choose([1, 1, 1, 1, 2, "text"]),
                order=choose("uvwxyz"),
                version=choose([1, 2, 3]),
                receivedAt=choose("12"),
            )
            for _ in range(10)
        ]
        for _ in DAYS[:2]
    ]
    first_identity, *identities = IDENTITIES[seed::2]
    write_order_contract(workspace, 1, **first_identity)
    workspace.write_settings(quarantine="30d" if seed else None)
    ingest_days(workspace, records_by_day)
    log_directory = workspace.directory / "logs"
    if seed:  # The rejected lines are then only in the quarantine.
        log_directory = log_directory.rename(workspace.directory / "archive")
    for version, identity in enumerate(identities, 2):
        write_order_contract(workspace, version, **identity)
        commit_contract(workspace)
        report = workspace.events.report()
        expected_report = readiness.check(sorted(log_directory.iterdir()), contract=workspace.events.contract)
        assert (report.fingerprint, report.counts) == (expected_report.fingerprint, expected_report.counts)
        assert workspace.events.report(day=NEXT_DAY).counts == report.days[1].counts


def test_revalidation_after_rekey_changes_no_row(order_workspace):
    workspace = order_workspace
    write_order_contract(workspace, 2, **BY_ORDER)
    commit_contract(workspace)
    rows, counts = workspace.read_rows(), workspace.events.report().counts
    assert (workspace.events.ingest().counts, workspace.read_rows()) == (counts, rows)


def test_copies_without_text_or_id_are_counted_and_restored_by_rollback(workspace):
    write_order_contract(workspace, 1)
    lacking_order = make_record("x", 5)
    records = [make_record("a", 1, order="x"), make_record("a", "text", order="x"), lacking_order, lacking_order]
    ingest_days(workspace, [records])
    old_report = workspace.events.report()
    workspace.get_log_path(DAY).unlink()

    write_order_contract(workspace, 2, id="order")
    commit_contract(workspace)
    # The old id `x` still matches its repeat, and not the new id `x`.
    assert [(row["n"], row["_rd_id"]) for row in workspace.read_rows()] == [(1, "x"), (5, None)]

    write_order_contract(workspace, 1)
    commit_contract(workspace)
    report = workspace.events.report()
    assert (report.fingerprint, report.counts) == (old_report.fingerprint, old_report.counts)
    assert report.counts.conflict_groups == 1
    assert list_rekey_counts(workspace) == [{"rekeyed": 1, "not_rekeyed": 3}, {"rekeyed": 4, "not_rekeyed": 0}]


def test_rollback_keys_the_records_that_came_since(order_workspace):
    workspace = order_workspace
    workspace.write_settings()
    write_order_contract(workspace, 2, **BY_ORDER)
    workspace.write_log(THIRD_DAY, make_record("a", 9, order="z", version=1))
    commit = workspace.ingest(THIRD_DAY).commit
    write_order_contract(workspace, 1)
    assert workspace.events.ingest().counts.conflict_groups == 1
    assert workspace.read_kept_ids() == ["b", "c"]
    assert read_kept_values(workspace, commit=commit) == [("a", 9), ("b", 2), ("c", 3)]


def test_minor_version_cannot_change_the_key(order_workspace):
    workspace = order_workspace
    workspace.write_contract(ORDER_SCHEMA, version="1.1.0", assembled_at=None, duplicates={"latest_by": "version"})
    with pytest.raises(readiness.ContractError, match=r"(?s)needs version 2\.0\.0.*duplicates\.latest_by: was not set"):
        workspace.ingest()
    assert list_rekey_counts(workspace) == []


def test_id_that_only_a_migration_provides_is_refused(order_workspace):
    workspace = order_workspace
    schema = ORDER_SCHEMA | {"properties": ORDER_SCHEMA["properties"] | {"ref": {"type": "string"}}}
    write_order_contract(workspace, 2, schema, id="ref", migration={"forward": {"ref": "note"}, "rollback": {}})
    with pytest.raises(readiness.ContractError, match="`ref` cannot be read by `id`"):
        workspace.ingest()


def test_writer_with_the_old_key_cannot_commit_after_rekey(order_workspace):
    workspace = order_workspace
    writer = workspace.events.writer
    batch = PushedBatch.from_content(encode_lines(make_record("z")), "pipe", None, 1)
    with writer.open_ingester() as stale_ingester:
        write_order_contract(workspace, 2, **BY_ORDER)
        commit_contract(workspace)
        with pytest.raises(readiness.ContractError, match="changed the dataset's `id` or `duplicates`"):
            stale_ingester.ingest_reader(PushedReader([batch]))


def test_preview_shows_the_effect_of_a_new_key_and_commits_nothing(order_workspace):
    workspace = order_workspace
    workspace.get_log_path(NEXT_DAY).unlink()
    write_order_contract(workspace, 2, **BY_ORDER)
    preview = workspace.events.preview(load_contract(workspace.directory / "contract"), day=DAY)
    assert (preview.diff.step, preview.diff.obstacles, preview.rekeyed, preview.not_rekeyed) == ("major", [], 3, 0)
    assert (preview.now.kept, preview.then.kept, list_rekey_counts(workspace)) == (2, 1, [])
    assert workspace.ingest(DAY).counts == preview.then


def test_compaction_leaves_the_rows_that_an_earlier_epoch_refers_to(workspace):
    write_order_contract(workspace, 1)
    for index in range(8):
        if index == 3:
            old_commit, old_rows = workspace.project.audit()[-1]["commit"], workspace.read_rows()
            write_order_contract(workspace, 2, id="order")
            workspace.set_tuning(compaction_min_files=3)
        workspace.append_log(DAY, make_record(f"e{index}", order=f"o{index}"))
        workspace.ingest_without_report(DAY)
    assert len(list_stored_files(workspace, "index")) < 8
    assert (workspace.read_rows(commit=old_commit), len(workspace.read_rows())) == (old_rows, 8)


def test_repair_restores_every_epoch(workspace, tmp_path):
    write_order_contract(workspace, 1)
    ingest_days(workspace, [[make_record("a", order="x"), make_record("b", order="y")]])
    write_order_contract(workspace, 2, id="order", duplicates={"ignore_fields": ["id"]})
    commit_contract(workspace)
    expected_rows = [workspace.read_rows(commit=commit) for commit in (1, 2)]
    for index, pattern in enumerate(["index-1-*", "index-2-*", "rows-*", "*"]):
        damaged_workspace = workspace.copy_to(tmp_path / f"damaged-{index}")
        damaged_paths = list((damaged_workspace.directory / ".readiness/data/events" / DAY).glob(pattern))
        for path in damaged_paths:
            flip_bit(path)
        assert damaged_paths and len(damaged_workspace.project.verify().problems) == len(damaged_paths), pattern
        with repair_before_ingest(damaged_workspace.events.context.repository, None, CommitMetadata()):
            assert damaged_workspace.project.verify().problems == [], pattern
        assert [damaged_workspace.read_rows(commit=commit) for commit in (1, 2)] == expected_rows, pattern


def test_damaged_file_is_repaired_before_rekey(order_workspace):
    workspace = order_workspace
    flip_bit(*list_stored_files(workspace, "rows", NEXT_DAY))
    write_order_contract(workspace, 2, **BY_ORDER)
    workspace.ingest_without_report(DAY)
    assert workspace.read_kept_ids() == ["b", "c"]


def test_rekey_is_atomic_when_any_write_crashes(workspace, monkeypatch):
    """Each attempt gets one write further, on what the earlier crashes have left."""
    write_order_contract(workspace, 1)
    ingest_days(workspace, [[make_record("a", order="x")]])
    write_order_contract(workspace, 2, id="order")
    for write_index in itertools.count():
        with suppress(SimulatedCrashError), inject_write_failure(monkeypatch, write_index, is_crash=True):
            commit_contract(workspace)
            break
        workspace.reopen()
        (index_file,) = list_stored_files(workspace, "index")
        assert pq.read_table(index_file)["id"].to_pylist() == ["x" if list_rekey_counts(workspace) else "a"]
        assert workspace.project.verify().problems == []
    assert write_index > 7  # Shows that the patches intercepted the commit's writes.
    assert ([row["_rd_id"] for row in workspace.read_rows()], len(list_rekey_counts(workspace))) == (["x"], 1)
    assert len(list((workspace.directory / ".readiness").rglob("*.parquet"))) == workspace.project.verify().files

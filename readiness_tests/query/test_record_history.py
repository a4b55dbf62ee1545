"""`explain` lists one page of a record's copies, and takes its status from all of them."""

import hashlib
import json
import random

import pytest

import readiness
from readiness.model.index import encode_canonical
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, THIRD_DAY, make_record


def assert_pages_match_whole_history(workspace, record_id):
    expected = workspace.events.explain(record_id, limit=10_000)
    assert len(expected.copies) == expected.total_copies
    for offset, limit in [(0, 0), (expected.total_copies // 2, 2), (expected.total_copies - 1, 1)]:
        page = {"offset": offset, "copies": expected.copies[offset : offset + limit]}
        assert workspace.events.explain(record_id, limit=limit, offset=offset) == expected.model_copy(update=page)


def test_status_comes_from_copies_beyond_the_page(workspace):
    workspace.write_log(DAY, *[make_record("a")] * 150)
    workspace.ingest_without_report()
    history = workspace.events.explain("a")
    assert (history.status, history.total_copies, len(history.copies)) == ("kept", 150, 100)
    last_page = workspace.events.explain("a", offset=100)
    assert [(copy.line, copy.status) for copy in last_page.copies] == [(line, "repeat") for line in range(101, 151)]
    assert (last_page.status, last_page.available_at) == ("kept", history.available_at)

    workspace.write_log(NEXT_DAY, make_record("a", 2))
    workspace.ingest_without_report(NEXT_DAY)
    history = workspace.events.explain("a", limit=1)
    assert (history.status, history.total_copies, history.kept[0].ended_by) == ("retracted", 151, "commit 2")
    assert workspace.events.explain("a", offset=10**30).copies == []


def test_pages_match_whole_history_after_random_operations(workspace):
    generator = random.Random(1)  # Gives appends, a revalidation, a rewrite and a withdrawal.
    for step in range(7):
        day, operation = generator.choice([DAY, NEXT_DAY, THIRD_DAY]), generator.random()
        # "same" has one content, "rare" seldom has another, and "many" has many.
        records = [make_record("same")] * generator.randint(1, 4)
        records += [make_record("rare", generator.choice([1] * 8 + [2]))] * generator.randint(1, 3)
        records += [make_record("many", generator.randrange(12)) for _ in range(4 if step else 1)]
        if operation < 0.15:
            minimum = {"n": {"type": "integer", "minimum": generator.choice([0, 2]), "maximum": 100 + step}}
            workspace.write_contract(SCHEMA | {"properties": SCHEMA["properties"] | minimum}, version=f"{step + 2}.0.0")
        is_rewrite = 0.15 <= operation < 0.35
        workspace.write_log(day, *records, mode="wb" if is_rewrite else "ab")
        workspace.ingest_without_report(day, "replace" if is_rewrite else None)
        if operation > 0.8:
            workspace.advance_clock(minutes=1)
            workspace.events.withdraw(workspace.project.audit()[-1]["inputs"][0]["read"], why="test")
    for record_id in ("same", "rare", "many"):
        assert_pages_match_whole_history(workspace, record_id)


def test_erased_record_without_an_id_is_found_by_its_digest(workspace):
    record_without_id = {"n": 7}
    workspace.write_contract(SCHEMA | {"required": ["n"]}, id=None)
    workspace.write_log(DAY, record_without_id)
    workspace.set_tuning(max_unmerged_index_bytes=0)
    workspace.ingest_without_report()
    digest = hashlib.sha256(encode_canonical(record_without_id)).hexdigest()
    assert workspace.events.explain(digest).status == "kept"
    workspace.events.erase("n = 7", why="test")
    history = workspace.events.explain(digest)
    assert history.status == "erased"
    assert history.copies[0].digest != digest


@pytest.mark.parametrize("parameter", ["limit", "offset"])
def test_negative_page_parameter_is_a_usage_error(workspace, parameter):
    with pytest.raises(readiness.UsageError, match=f"`{parameter}` must be 0 or more, and is -1"):
        workspace.events.explain("a", **{parameter: -1})


def test_command_prints_the_page_and_the_total(workspace):
    workspace.write_log(DAY, *[make_record("a")] * 5)
    workspace.ingest_without_report()
    output = workspace.run_cli("explain", "a", "--limit", 2, "--offset", 1).stdout
    assert output.endswith("Copies 2 to 3 of 5. The next page is at offset 3.\n")
    history = json.loads(workspace.run_cli("explain", "a", "--limit", 1, "--json").stdout)
    assert (history["total_copies"], history["offset"], len(history["copies"])) == (5, 0, 1)

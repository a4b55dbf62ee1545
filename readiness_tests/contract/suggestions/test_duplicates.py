"""The `duplicates` key that is proposed for samples in which an id has several contents."""

import pytest

from readiness.contract.field_profile import FieldProfile
from readiness.contract.schema_tree import SchemaNode
from readiness.contract.suggestions.duplicates import GroupSampler, suggest_duplicates

EARLY, LATE = "2026-09-01T10:00:00Z", "2026-09-01T11:00:00Z"
BY_ARRIVAL = {"latest_by": {"arrival": True}}


def suggest_for_files(*files, **options):
    profile = FieldProfile()
    profile.add_values([record for records in files for record in records])
    return suggest_duplicates(files, SchemaNode(profile.build_schema()), [("id",)], **options)


def make_copies(*contents, id_count=10):
    return [{"id": record_id, **content} for content in contents for record_id in range(id_count)]


@pytest.mark.parametrize(
    ("contents", "expected_duplicates", "is_conclusive"),
    [
        ([{"receivedAt": EARLY}, {"receivedAt": LATE}], {"ignore_fields": ["receivedAt"]}, True),
        ([{"meta": {"attempt": 1}}, {"meta": {"attempt": 2}}], {"ignore_fields": ["meta.attempt"]}, True),
        (
            [{"sent_at": EARLY, "timestamp": EARLY}, {"sent_at": LATE, "timestamp": LATE}],
            {"ignore_fields": ["sent_at", "timestamp"]},
            True,
        ),
        ([{"version": 2, "ts": EARLY}, {"version": 1, "ts": LATE}], {"latest_by": "version"}, True),
        ([{"updatedAt": EARLY, "n": 1}, {"updatedAt": LATE, "n": 2}], {"latest_by": "updatedAt"}, False),
        ([{"updatedAt": EARLY, "status": "a"}, {"updatedAt": LATE, "status": "b"}], {"latest_by": "updatedAt"}, True),
        (
            [{"rev": 1, "loaded_at": 1}, {"rev": 1, "loaded_at": 2}, {"rev": 2, "loaded_at": 3}],
            {"ignore_fields": ["loaded_at"], "latest_by": "rev"},
            True,
        ),
        ([{"ts": EARLY, "page": "a"}, {"ts": LATE, "page": "b"}], {"latest_by": "ts"}, False),
        ([{"status": "new"}, {"status": "paid"}], BY_ARRIVAL, False),
    ],
)
def test_proposal_for_copies_in_one_file(contents, expected_duplicates, is_conclusive):
    suggestion = suggest_for_files(make_copies(*contents))
    assert (suggestion.duplicates, suggestion.is_conclusive) == (expected_duplicates, is_conclusive)
    assert (suggestion.resolved_ids, suggestion.examined_ids) == (10, 10)


@pytest.mark.parametrize(
    "contents",
    [
        [{"n": 1}, {"n": 1}],
        [{"n": 1}, {"n": 2}],
        [{"amount_received": 1}, {"amount_received": 2}],
        [{"version": "a", "n": 1}, {"version": "b", "n": 2}],
        [{"version": 1, "n": 1}, {"version": 1, "n": 2}],
        [{"n": 1, "receivedAt": EARLY}, {"n": 2, "receivedAt": LATE}],
    ],
)
def test_no_proposal_without_a_pattern(contents):
    assert suggest_for_files(make_copies(*contents)) is None


def test_local_time_orders_versions_only_with_a_zone():
    records = make_copies({"updated_at": "2026-09-01 10:00:00"}, {"updated_at": "2026-09-01 11:00:00"})
    assert suggest_for_files(records) is None
    assert suggest_for_files(records, zone="Europe/Paris").duplicates == {"latest_by": "updated_at"}


def test_revisions_in_later_files_are_ordered_by_arrival():
    suggestion = suggest_for_files(make_copies({"beds": 1}), make_copies({"beds": 2}))
    assert (suggestion.duplicates, suggestion.causes, suggestion.is_conclusive) == (BY_ARRIVAL, ["updates"], True)


def test_real_conflict_among_retries_stays_a_conflict():
    later_records = make_copies({"n": 1, "receivedAt": LATE})
    later_records[0]["n"] = 2
    suggestion = suggest_for_files(make_copies({"n": 1, "receivedAt": EARLY}), later_records)
    assert (suggestion.duplicates, suggestion.resolved_ids) == ({"ignore_fields": ["receivedAt"]}, 9)


def test_sampler_over_its_memory_limit_keeps_whole_groups():
    sampler = GroupSampler([("id",)], max_bytes=50_000)
    sampler.add_records(0, make_copies({"n": 1}, {"n": 2}, {"n": 3}, id_count=1000))
    groups = sampler.list_conflicting_groups()
    assert 10 < len(groups) < 100
    assert all([copy.record["n"] for copy in group] == [1, 2, 3] for group in groups)

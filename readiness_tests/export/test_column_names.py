"""Every output gives distinct names to the columns that SQL could not tell apart."""

import json
from random import Random

import duckdb
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import readiness
from readiness.contract.column_names import ADDED_COLUMN_NAMES, assign_column_names
from readiness.contract.versions import diff_contracts
from readiness.export.partitions import PARTITION_KEY
from readiness.query.day_table_schemas import get_table_schema
from readiness.scaffold.inference import infer_contract
from readiness_tests.support.signing import session_keyring, signing_keys  # noqa: F401
from readiness_tests.support.validation import make_contract, make_object_schema
from readiness_tests.support.workspace import DAY, Workspace

TEXT = {"type": "string"}
PAIR = make_object_schema(Name=TEXT, name=TEXT)
SCHEMA = make_object_schema(
    id=TEXT,
    userID=TEXT,
    userId=TEXT,
    rd_day=TEXT,
    _rd_id=TEXT,
    _RD_LINE=TEXT,
    _rd_other=PAIR,
    items={"type": "array", "items": PAIR},
    owners={"type": "object", "additionalProperties": PAIR},
)
PAIR_VALUE, RENAMED_PAIR = {"Name": "upper", "name": "lower"}, {"Name_2": "upper", "name": "lower"}
RECORD = {"id": "a", "userID": "upper", "userId": "lower", "rd_day": "own day", "_rd_id": "own id", "_RD_LINE": "line"}
RECORD |= {"_rd_other": PAIR_VALUE, "items": [PAIR_VALUE], "owners": {"key": PAIR_VALUE}}
EXPECTED_ROW = {"id": "a", "userID_2": "upper", "userId": "lower", "rd_day_2": "own day", "_rd_id_2": "own id"}
EXPECTED_ROW |= {"_RD_LINE_2": "line", "_rd_other": RENAMED_PAIR, "items": [RENAMED_PAIR]}
EXPECTED_ROW |= {"owners": {"key": RENAMED_PAIR}, "_rd_id": "a"}


def assert_has_expected_row(table):
    (row,) = (row for row in table.to_pylist(maps_as_pydicts="strict") if row["id"] == "a")
    assert {name: row[name] for name in EXPECTED_ROW} == EXPECTED_ROW


def read_with_duckdb(path):
    return duckdb.connect().sql("from read_parquet(?)", params=[str(path)]).to_arrow_table()


@pytest.fixture(scope="module")
def colliding_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("colliding") / "project")
    workspace.write_contract(SCHEMA, event_time=None, assembled_at=None)
    workspace.write_settings(publish="published", end=DAY)
    workspace.write_log(DAY, {"id": "empty"}, {"id": "empty"}, RECORD)
    workspace.events.ingest(day=DAY)
    return workspace


@pytest.fixture
def colliding(colliding_template, tmp_path):
    return colliding_template.copy_to(tmp_path / "project")


def test_parquet_outputs_have_distinct_names(colliding):
    directory, events = colliding.directory, colliding.events
    events.export(directory / "file.parquet")
    events.export(directory / "history.parquet", history=True)
    readiness.check(colliding.get_log_path(DAY), contract=directory / "contract", kept=directory / "check.parquet")
    for name in ("file", "history", "check"):
        assert_has_expected_row(read_with_duckdb(directory / f"{name}.parquet"))
    assert_has_expected_row(events.kept().read_all())
    assert get_table_schema("kept_set", readiness.load_contract(directory / "contract")).equals(events.kept().schema)
    history_names = pq.read_schema(directory / "history.parquet").names
    assert {*history_names[len(SCHEMA["properties"]) :], PARTITION_KEY} == ADDED_COLUMN_NAMES


@pytest.mark.parametrize("name", ["published", "exported"])
def test_partitioned_outputs_have_day_and_own_field(colliding, name):
    colliding.events.export(colliding.directory / "exported")
    directory = colliding.directory / name
    tables = (
        pyarrow.dataset.dataset(directory, partitioning="hive").to_table(),
        read_with_duckdb(directory / "*/*.parquet"),
    )
    for table in tables:
        assert_has_expected_row(table)
        assert set(map(str, table["rd_day"].to_pylist())) == {DAY}


def test_json_lines_rename_only_keys_that_export_adds(colliding):
    colliding.append_log(DAY, b'{"id": "b", "\\u005frd_line": 0.12345678901234567891}\n')
    colliding.ingest()
    colliding.events.export(colliding.directory / "export.jsonl")
    _, line, unlisted_key_line = (colliding.directory / "export.jsonl").read_text().splitlines()
    assert json.loads(line).items() >= (RECORD | {"_rd_id": "a", "_rd_id_2": "own id"}).items()
    assert '"_rd_line_2":0.12345678901234567891' in unlisted_key_line


def test_feature_export_has_distinct_names(workspace):
    feature = {"role": "feature_candidate", "dated_by": "request_start"}
    fields = {"userID": feature, "userId": {"role": "outcome"}, "items[].Name": feature}
    workspace.write_contract(SCHEMA, event_time=None, assembled_at=None, fields=fields)
    workspace.write_log(DAY, RECORD)
    workspace.ingest()
    (row,) = workspace.read_rows(known_at_ms=0)
    assert row == {
        "_rd_id": "a",
        "_rd_event_time": None,
        "id": "a",
        "userID_2": "upper",
        "items": [{"Name_2": "upper"}],
    }


def test_names_are_distinct_and_independent_of_key_order():
    random = Random(1)
    candidates = [
        stem + suffix for stem in ("ab", "aB", "Ab", "rd_day", "RD_day") for suffix in ("", "_2", "_3", "_2_2")
    ]
    for _ in range(500):
        keys = random.sample(candidates, random.randint(1, 12))
        names, folded_keys = assign_column_names(keys, ["rd_day"]), [*map(str.lower, keys), "rd_day"]
        assert len({*map(str.lower, names.values()), "rd_day"}) == len(keys) + 1
        assert all(names[key] == key for key in keys if folded_keys.count(key.lower()) == 1)
        assert names == assign_column_names(sorted(keys), ["rd_day"])


@pytest.mark.parametrize(("old_key", "new_key", "step"), [("userId", "userID", "minor"), ("userID", "userId", "major")])
def test_new_field_that_renames_column_is_major(old_key, new_key, step):
    old, new = (
        make_contract(make_object_schema(**dict.fromkeys(keys, TEXT))) for keys in ([old_key], [old_key, new_key])
    )
    assert diff_contracts(old, new).step == step


def test_inference_lists_renamed_columns():
    assert any("`userID` is `userID_2`" in note for note in infer_contract([RECORD]).notes)


def test_release_has_distinct_names(colliding, signing_keys):  # noqa: F811
    colliding.events.release(colliding.directory / "release", key="producer@example.org")
    assert_has_expected_row(read_with_duckdb(colliding.directory / "release/inbound/data/kept.parquet"))

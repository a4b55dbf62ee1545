"""Tests of `Dataset.join`, `Dataset.export_join` and `readiness join`. An *entity* is a row with a key and a time."""

import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from readiness import Refused, UsageError
from readiness.cli.app import app
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, Workspace, encode_lines, make_record

FIELDS = {
    "site": {"type": "object", "properties": {"code": {"type": "string"}, "open": {"type": "boolean"}}},
    "tags": {"type": "array", "items": {"type": "string"}},
    "rates": {"type": "object", "additionalProperties": {"type": "number"}},
    'N "x"': {"type": "number"},
    "N": {"type": "number"},
}
LATE = "2026-09-20T00:00:00Z"
ON_SITE = {"on": {"site": "site.code"}, "time": "time"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Site 7 has a record of the 1st, ingested on the 10th (commit 1), and one of the 2nd, ingested on the 12th."""
    workspace = Workspace(tmp_path_factory.mktemp("join") / "project")
    workspace.write_contract(SCHEMA | {"properties": SCHEMA["properties"] | FIELDS})
    workspace.write_settings(end=NEXT_DAY)
    nested_fields = {"site": {"code": "7", "open": True}, "tags": ["x"], "rates": {"a": 1.5}, "N": 0.5}
    workspace.write_log(
        DAY,
        make_record("a", 1, at=f"{DAY}T12:00:00Z", **nested_fields),
        make_record("b", 2**53 + 1, at=f"{DAY}T13:00:00Z", site={"code": "1.10"}),
        make_record("c", 3, at=f"{DAY}T14:00:00Z"),
    )
    workspace.events.ingest(day=DAY)
    workspace.advance_clock(days=2)
    workspace.write_log(NEXT_DAY, make_record("d", 4, at=f"{NEXT_DAY}T12:00:00Z", site={"code": "7"}))
    workspace.events.ingest(day=NEXT_DAY)
    return workspace


def join_ids(workspace, entities, **arguments):
    entities = pa.table(entities) if isinstance(entities, dict) else entities
    return workspace.events.join(entities, **ON_SITE | arguments).read_all()["events___rd_id"].to_pylist()


def test_every_entity_is_counted_once(project):
    entities = pa.table(
        {
            "site": ["7", "7", "7", "7", "9", None, None],
            "time": ["2026-09-11T00:00:00Z", "2026-09-12T12:00:00Z", LATE, "2026-09-09T00:00:00Z", LATE, LATE, None],
        }
    )
    rows = project.events.join(entities, max_age="10d", **ON_SITE).read_all()
    assert rows["events__n"].to_pylist() == [1, 4, None, None, None, None, None]
    counts = {"rows": 7, "matched": 2, "too_old": 1, "no_record": 2, "null_key": 1, "null_time": 1}
    assert json.loads(rows.schema.metadata[b"readiness.join"]) == counts


def test_added_columns_have_the_values_and_types_of_an_export(project):
    rows = project.events.join(pa.table({"site": ["7"], "time": [LATE]}), commit=1, end=DAY, **ON_SITE).read_all()
    kept = project.events.kept(day=DAY).read_all().slice(0, 1)
    names = [name for name in kept.column_names if not name.startswith("_rd_")]
    names += ["_rd_id", "_rd_event_time", "_rd_available_at"]
    assert rows.drop_columns(["site", "time"]) == kept.select(names).rename_columns(
        [f"events__{name}" for name in names]
    )


def test_columns_selects_nested_and_renamed_fields(project):
    entities = pa.table({"site": ["7"], "time": ["2026-09-11T00:00:00Z"]})
    (row,) = project.events.join(entities, columns=["site.open", "N"], **ON_SITE).read_all().to_pylist()
    assert list(row.items())[2:5] == [("events__site.open", True), ("events__N_2", 0.5), ("events___rd_id", "a")]


def test_entities_keep_their_types_and_order_across_batches(project):
    count = 50_000
    frame = pl.DataFrame({"row_index": pl.int_range(count, eager=True).reverse()}).with_columns(
        site=pl.when(pl.col("row_index") % 3 == 0).then(pl.lit("7")).otherwise(pl.lit("9")).cast(pl.Categorical),
        time=pl.lit(datetime(2026, 9, 20, tzinfo=UTC)).dt.cast_time_unit("ns").dt.convert_time_zone("Asia/Tokyo"),
        TIME=pl.lit("x" * 100),
    )
    entities = pa.Table.from_batches(pa.table(frame).to_batches(7001))
    rows = project.events.join(entities, **ON_SITE).read_all()
    assert rows.select(frame.columns) == entities
    assert rows["events__n"].to_pylist() == [None if index % 3 else 4 for index in reversed(range(count))]


def test_no_entities_give_no_rows(project):
    assert join_ids(project, pa.schema({"site": pa.string(), "time": pa.timestamp("s", "UTC")}).empty_table()) == []


def test_nanoseconds_before_an_ingest_do_not_see_it(project):
    nanoseconds = int(datetime(2026, 9, 12, tzinfo=UTC).timestamp()) * 10**9
    times = pa.array([nanoseconds - 1, nanoseconds], pa.timestamp("ns", "Europe/Berlin"))
    assert join_ids(project, {"site": ["7", "7"], "time": times}) == ["a", "d"]


@pytest.mark.parametrize(
    ("path", "keys", "expected_ids"),
    [
        ("site.code", [7, 8], ["d", None]),
        ("site.code", [None, None], [None, None]),
        ("n", [3.0, 3.4], ["c", None]),
        ("n", [2**53 + 1, 2**53], ["b", None]),
        ("site.open", [True, False], ["a", None]),
        ("at", ["2026-09-01 15:00:00+02:00", LATE], ["b", None]),
    ],
)
def test_keys_compare_by_value(project, path, keys, expected_ids):
    assert join_ids(project, {"key": keys, "time": [LATE, LATE]}, on={"key": path}) == expected_ids


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({}, {"on": {"site": "site.cod"}}, r"events: `site.cod` is not in the schema.*site.code"),
        ({}, {"on": {"site": "tags"}}, "`tags` cannot be a key"),
        ({}, {"on": {"site": "tags[]"}}, "inside a list"),
        ({}, {"on": {"site": "n"}}, "column `site`, of type varchar, to the integer field `n`"),
        ({}, {"on": {}}, "at least one key"),
        ({}, {"on": {"sites": "id"}}, "no column `sites`.*site"),
        ({}, {"time": "at"}, "no column `at`"),
        ({}, {"columns": ["absent"]}, "`absent` is not in the schema"),
        ({}, {"max_age": "soon"}, "`max_age` is `soon`"),
        ({"events__n": [1, 2]}, {}, "already have the column `events__n`"),
        ({"time": [datetime(2026, 9, 20)] * 2}, {}, "`time` has no time zone"),
        ({"time": [LATE, "2026-09-20T00:00:00"]}, {}, "row 2 .* not a time with a time zone"),
        ({"time": ["2026-09-20"] * 2}, {}, "row 1 .* not a time with a time zone"),
        ({"time": [1, 2]}, {}, "`time` is int64"),
    ],
)
def test_invalid_arguments_name_their_cause(project, columns, arguments, message):
    with pytest.raises(UsageError, match=message):
        join_ids(project, {"site": ["7", "7"], "time": [LATE, LATE]} | columns, **arguments)


def test_failed_days_are_refused_and_a_record_without_event_time_dates_from_its_ingest(workspace):
    workspace.write_contract(event_time=None)
    workspace.write_log(DAY, make_record("a", 1), make_record("b", 1), make_record("c", "invalid"))
    workspace.ingest()
    entities = {"n": [1, 1], "time": ["2026-09-10T00:30:00Z", LATE]}
    with pytest.raises(Refused, match="has failed days"):
        join_ids(workspace, entities, on="n")
    assert join_ids(workspace, entities, on="n", max_age="1h", allow_failed=True) == ["b", None]


def test_dataset_that_was_never_ingested_matches_nothing(workspace):
    assert join_ids(workspace, {"id": ["a"], "time": [LATE]}, on="id", allow_failed=True) == [None]


def test_entities_that_are_no_table_are_a_usage_error(workspace):
    with pytest.raises(UsageError, match="`entities` is a list"):
        workspace.events.join([{"id": "a", "time": LATE}], on="id", time="time")


ENTITIES = [
    {"site": "1.10", "time": LATE, "label": 1, "weight": 2, "zip": "2E3", "is_new": True},
    {"site": "7", "time": "2026-09-11 02:00:00 +0200", "label": None, "weight": 0.5, "zip": "1", "is_new": False},
]
CSV = f"site,time,label,weight,zip,is_new\n1.10,{LATE},1,2,2E3,true\n\n7,2026-09-11 02:00:00 +0200,,0.5,1,FALSE"


def encode_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("e.csv", CSV.encode(), {}),
        ("e.tsv.gz", gzip.compress(CSV.replace(",", "\t").encode("utf-16")), {}),
        (
            "e.txt",
            CSV.replace(",,", ",NA,").replace(",", ";").replace("0.5", "0,5").encode(),
            {"format": "csv", "csv": {"decimal": ",", "null_values": {"label": ["NA"]}}},
        ),
        ("e.jsonl", encode_lines(ENTITIES[0], b"\n", ENTITIES[1]).rstrip(), {}),
        ("e.json", json.dumps({"rows": ENTITIES}, indent=2).encode(), {"records_path": "rows"}),
        ("e.parquet", encode_parquet(ENTITIES), {}),
        ("e.parquet.gz", gzip.compress(encode_parquet(ENTITIES)), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_input_format_gives_the_same_rows(project, tmp_path, name, content, settings):
    (tmp_path / name).write_bytes(content)
    rows = project.events.join(tmp_path / name, **ON_SITE, **settings).read_all()
    times = [datetime(2026, 9, day, tzinfo=UTC) for day in (20, 11)]
    assert rows.select(ENTITIES[0]) == pa.Table.from_pylist(ENTITIES).set_column(1, "time", [times])
    assert rows["events___rd_id"].to_pylist() == ["b", "a"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.csv", f"site,time\n7,{LATE}\n7,{LATE},1\n7,{LATE}\n".encode(), "line 3 of"),
        ("e.csv", f"site,time,site\n7,{LATE},7\n".encode(), "2 columns named `site`"),
        ("e.csv", b"site,time\n", "has no rows"),
        ("e.csv.gz", gzip.compress(CSV.encode())[:-10], "truncated"),
        ("e.jsonl", encode_lines(ENTITIES[0], [1]), "line 2 of .* not a JSON object"),
        ("e.jsonl", encode_lines(*ENTITIES)[:-5], "line 2 of"),
        ("e.jsonl", encode_lines(*ENTITIES, {"label": "x"}), "`label` has values of several types"),
        ("e.json", json.dumps(ENTITIES).encode()[:-5], "line 2 of"),
        ("e.parquet", encode_parquet(ENTITIES)[:-5], "truncated or corrupt"),
        ("e.parquet", None, "no such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_entity_file_is_an_error_and_writes_nothing(project, tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        project.events.export_join(tmp_path / "out.parquet", tmp_path / name, **ON_SITE)
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_output_replaces_only_an_earlier_join(project, tmp_path, suffix):
    entities, output = pa.table({"site": ["7"], "time": [LATE]}), tmp_path / f"out.{suffix}"
    for _ in range(2):
        assert project.events.export_join(output, entities, **ON_SITE).counts.matched == 1
    with pytest.raises(UsageError, match="overlaps the input"):
        project.events.export_join(output, output, **ON_SITE)
    output.unlink()
    project.events.export(output)
    with pytest.raises(UsageError, match="not an earlier join"):
        project.events.export_join(output, entities, **ON_SITE)


def test_csv_output_escapes_formulas_of_every_text_type(project, tmp_path):
    types = [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())]
    texts = {f"text_{index}": pa.array(["=1"], arrow_type) for index, arrow_type in enumerate(types)}
    project.events.export_join(tmp_path / "out.csv", pa.table(texts | {"site": ["7"], "time": [LATE]}), **ON_SITE)
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith('"\'=1",' * len(types))


def test_command_writes_rows_and_prints_counts(project, tmp_path):
    def run_join(*arguments):
        options = ["--entities", tmp_path / "e.csv", "--time", "time", "-o", tmp_path / "out.jsonl", *arguments]
        return CliRunner().invoke(app, ["join", "--project", *map(str, [project.directory, *options])])

    (tmp_path / "e.csv").write_text(f"id,time\na,{LATE}\nd,{LATE}\nd,2026-09-11T00:00:00Z\n")
    output = run_join("--on", "id", "--max-age", "18d", "--column", "n").stdout
    assert output.endswith("1 matched, 1 had no record by then, 1 had only records older than --max-age.\n")
    assert [json.loads(line)["events__n"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [
        None,
        4,
        None,
    ]
    assert json.loads(run_join("--on", "id=id", "--json").stdout)["counts"]["matched"] == 2
    assert "--available-after" in run_join("--on", "id=note").stdout
    assert "twice" in str(run_join("--on", "id", "--on", "id=note").exception)

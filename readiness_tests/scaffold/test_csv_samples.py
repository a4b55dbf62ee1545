"""`init` chooses the types and the `csv` settings of CSV samples, and an ingest then keeps every row."""

import csv

import pytest

import readiness
from readiness.config.format_settings import CsvSettings, FormatSettings
from readiness.scaffold.csv_samples import read_csv_samples
from readiness.scaffold.initialize import initialize_project
from readiness_tests.support.outside_data import get_outside_path


def read_samples(tmp_path, content, **given):
    (path := tmp_path / "sample.csv").write_bytes(content)
    samples = read_csv_samples([path], FormatSettings(csv=CsvSettings(**given)))
    return list(samples.read_records(path)), samples.settings.model_dump(exclude_defaults=True), " ".join(samples.notes)


@pytest.mark.parametrize(
    ("content", "expected_record", "expected_settings", "expected_note"),
    [
        (b"zip,n,ok,tel\n007,1,TRUE,+1\n100,,false,+2\n", {"zip": "007", "n": 1, "ok": True, "tel": "+1"}, {}, ""),
        (b"a.b,c,c.d,No.\n1,2,3,4\n", {"a": {"b": 1}, "c": 2, "c.d": 3, "No.": 4}, {}, ""),
        (b"name\nx\ny\n", {"name": "x"}, {}, ""),
        (
            b"Sales, May\n;\nTitle;\nid;x\na;1,5\nb;2,25\n",
            {"id": "a", "x": 1.5},
            {"delimiter": ";", "decimal": ","},
            "csv.decimal",
        ),
        (b'id,x\na,"1,234"\nb,12\n', {"id": "a", "x": "1,234"}, {}, "may group thousands"),
        (b"tail,n\nNA,NA\nN12,2\n", {"tail": None, "n": None}, {"null_values": ["NA"]}, "text of `tail`"),
        (
            b"iso,n,tail\nNA,NA,NA\nUS,2,N12\n",
            {"iso": "NA", "n": None, "tail": None},
            {"null_values": {"n": ["NA"], "tail": ["NA"]}},
            "csv.null_values",
        ),
        (b"name,n\nNA,1\nBo,2\n", {"name": "NA", "n": 1}, {}, ""),
        (b"name,n\ncaf\xe9,1\n", {"name": "café", "n": 1}, {"encoding": "cp1252"}, "csv.encoding"),
        (b"name,n\ncaf\xc3\xa9,1\ncaf\xe9,2\n", {"name": "café", "n": 1}, {}, "1 damaged line, from line 3"),
        (b"name,2025\nb,2\n", {"name": "b", "2025": 2}, {}, ""),
        (b"Sales, May\nid,n,x\na,1,y\nb,2,y\n", {"id": "a", "n": 1, "x": "y"}, {}, "header is on line 2"),
        (
            b'id\tx\ty\na\t1,2\tz\nb\t1,3\t"q" r\nc\t1,4\t"q" r\nd\tx,5\tz\n',
            {"id": "a", "x": "1,2", "y": "z"},
            {"delimiter": "\t"},
            "damaged",
        ),
        (
            b"id,x,n\n1,a,2\n2,b,3\nTotal,,5\n",
            {"id": 1, "x": "a", "n": 2},
            {"skip_totals": True},
            "csv: {skip_totals: true}",
        ),
        (b",id,version\n0,a,1.10\n1,b,1.9\n", {"id": "a", "version": "1.10"}, {}, "as text"),
    ],
)
def test_types_and_settings_are_inferred(tmp_path, content, expected_record, expected_settings, expected_note):
    records, settings, notes = read_samples(tmp_path, content)
    assert (records[0], settings) == (expected_record, expected_settings)
    assert expected_note in notes and bool(notes) == bool(expected_note)


@pytest.mark.parametrize("rows", [b"a,Ann,Oslo,\nb,Bo,Rome,\nc,Cy,Bern,\n", b"a,1,x,y\nb,2,x,y\nc,3,x,y\n"])
def test_header_is_not_skipped_for_wider_rows(tmp_path, rows):
    records, _, notes = read_samples(tmp_path, b"id,name,city\n" + rows)
    assert (records, "4 cells, and the header 3" in notes) == ([], True)


def test_header_that_looks_like_data_must_be_confirmed(tmp_path):
    with pytest.raises(readiness.UsageError, match="needs a header"):
        read_samples(tmp_path, b"a,1\nb,2\n")
    assert read_samples(tmp_path, b"a,1\nb,2\n", skip_rows=0)[0] == [{"a": "b", "1": 2}]


@pytest.mark.parametrize("column_name", ["line_number", "quantity"])
def test_order_lines_are_not_taken_for_updates(tmp_path, column_name):
    rows = [f"o{order},{line},2026-09-01T10:{order:02}:0{line}Z" for order in range(10) for line in (1, 2)]
    (sample := tmp_path / "lines-2026-09-01.csv").write_text("\n".join([f"order_id,{column_name},updated_at", *rows]))
    initialize_project(tmp_path, [sample], None, False)
    spec = readiness.open(tmp_path).get_dataset(None).contract.spec
    assert (spec.id, spec.duplicates) == (("order_id", column_name) if column_name == "line_number" else (), None)


def test_given_settings_are_not_inferred(tmp_path):
    records, settings, _ = read_samples(tmp_path, b'x,y,z\n"1,234",-,NA\n2,3,4\n', decimal=",", null_values=["-"])
    assert (records[0], settings) == ({"x": 1.234, "y": None, "z": "NA"}, {"decimal": ",", "null_values": ["-"]})


def test_nfl_games_come_back_with_their_values(tmp_path):
    content = get_outside_path("nfl-elo/nfl_games.csv").read_text()
    (sample := tmp_path / "games-2026-09-01.csv").write_text(content)
    initialize_project(tmp_path, [sample], None, False)
    dataset = readiness.open(tmp_path).get_dataset(None)
    assert dataset.ingest(workers=1).verdict == "pass"
    expected_rows = [
        {name: text if name in ("team1", "team2", "date") else float(text) for name, text in row.items()}
        for row in csv.DictReader(content.splitlines())
    ]
    assert dataset.kept().read_all().select(list(expected_rows[0])).to_pylist() == expected_rows

"""CSV is split into the same rows and line numbers however it was saved, read or appended to."""

import csv
import gzip
import io
import random

import pytest

from readiness_tests.support.csv_files import make_schema, read_csv

SCHEMA = make_schema(["id", "n"], id="string", n="integer", note="string")
CLEAN = 'id,n,note\na,1,"é, b"\nb,2,\n'
RECORDS = [{"id": "a", "n": 1, "note": "é, b"}, {"id": "b", "n": 2}]
READ_SIZES = [1, 7, 1 << 20]


@pytest.mark.parametrize("read_size", READ_SIZES)
@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\nb", "\n\ufeffid,n,note\nb"),
        'Orders, "final\nid\n,,\nSeptember,,\n' + CLEAN,
        "sep=;\nid;n;note\na;1;é, b\nb;2;\n",
        "note\tn\tid\né, b\t1\ta\n\t2\tb\n",
        'id, n, note\na, 1, "é, b"\nb, 2, \n',
        'id | n | note\na  | 1 | "é, b" \nb  | 2 |\n',
        '"id","n","note"\n"a","1","é, b"\n"b","2",\n',
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
    ],
)
def test_saved_variant_reads_as_clean_file(content, read_size):
    result = read_csv(content, SCHEMA, read_size=read_size)
    assert (result.records, result.read.damaged_line_count, result.hint) == (RECORDS, 0, None)


@pytest.mark.parametrize("read_size", READ_SIZES)
@pytest.mark.parametrize(
    ("row", "expected_hint"),
    [
        (b"x,1", "2 cells, and the header 3"),
        (b"x,1,y,z", "4 cells, and the header 3"),
        (b'x,1,"y', "quote"),
        (b'x,1,"y"z', "quote"),
        (b"x,1,y\rz", "carriage return"),
        (b"x,1,\xe9", "csv.encoding"),
    ],
)
@pytest.mark.parametrize("next_note", [b"z", b'"z"'])
def test_damaged_row_has_its_line_number_and_spares_later_rows(row, expected_hint, next_note, read_size):
    content = b'title\nid,n,note\na,1,"two\nlines"\n%s\nb,2,%s\n' % (row, next_note)
    result = read_csv(content, SCHEMA, read_size=read_size)
    assert {line: record["id"] for line, record in result.records_by_line.items()} == {3: "a", 6: "b"}
    assert result.read.damaged_line_numbers == [5]
    assert expected_hint in result.hint


@pytest.mark.parametrize(
    ("content", "settings", "expected_hint"),
    [
        ("a,1,x\nb,2,y\n", {}, "no header"),
        (CLEAN, {"delimiter": ";"}, "csv.delimiter"),
        (CLEAN, {"skip_rows": 1}, "csv.skip_rows"),
        (CLEAN.encode("utf-16-le"), {}, "csv.encoding"),
        (b"id,n,caf\xe9\na,1,x\n", {}, "csv.encoding"),
        ('{"id": "a", "n": 1}\n', {}, "JSON"),
        (gzip.compress(CLEAN.encode(), mtime=0) + b"\n", {}, "gzip"),
        (b"PK\x03\x04\n", {}, "workbook"),
        ("id,n" + ",c" * 100_000 + "\n", {}, "more than 10,000 columns"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_file_without_usable_header_is_damaged_even_while_it_may_grow(content, settings, expected_hint):
    result = read_csv(content, SCHEMA, may_grow=True, **settings)
    assert (result.records, result.read.damaged_line_count) == ([], 1)
    assert expected_hint in result.hint


@pytest.mark.parametrize("content", ["\n\n", "\ufeff", "id,n", "id,n\n"])
def test_file_without_rows_is_not_damaged(content):
    result = read_csv(content, SCHEMA)
    assert (result.records, result.read.damaged_line_count) == ([], 0)


def test_header_without_required_column_is_still_found():
    assert read_csv("title\nid,note\na,x\n", SCHEMA).records == [{"id": "a", "note": "x"}]


def test_every_line_of_row_with_misplaced_quotes_is_damaged():
    assert read_csv('id,n,note\na,"1\nb,2","x"y\nc,3,\n', SCHEMA).read.damaged_line_numbers == [2, 3]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("note", ["x", "x\n\n,\ny"])
def test_blank_rows_keep_line_numbers_and_blank_lines_in_cells_are_content(newline, note):
    content = f'id,n,note\n\na,1,\n,,\n \nb,2,"{note}"\nc,3,\n\n'.replace("\n", newline)
    records = read_csv(content, SCHEMA).records_by_line
    assert (list(records), records[6]["note"]) == ([3, 6, 7 + note.count("\n")], note.replace("\n", newline))


def test_row_of_totals_is_a_record_with_a_hint():
    result = read_csv(CLEAN + "Total,3,\n", SCHEMA)
    assert result.records[-1] == {"id": "Total", "n": 3}
    assert "totals" in result.hint


@pytest.mark.parametrize("read_size", READ_SIZES)
def test_skip_totals_skips_only_rows_of_totals(read_size):
    content = CLEAN + "Subtotal,3,\nTotal,4,an oil company\nTOTAL:,7,\n"
    result = read_csv(content, SCHEMA, read_size=read_size, skip_totals=True)
    assert (list(result.records_by_line), result.hint) == ([2, 3, 5], None)


def test_skip_rows_passes_over_title_that_names_columns():
    assert read_csv("id,n\n" + CLEAN, SCHEMA, skip_rows=1).records == RECORDS


@pytest.mark.parametrize("read_size", READ_SIZES)
def test_row_over_line_limit_is_one_rejection_or_damages_all_its_lines(read_size):
    content = f'id,n,note\na,1,"{"x," * 100}"\nb,2,"{"c,3,z\n" * 40}"\nd,4,\ne,5,{"x" * 200}'
    result = read_csv(content, SCHEMA, read_size=read_size, limits={"line_bytes": 60})
    assert result.records_by_line == {44: {"id": "d", "n": 4}}
    assert result.over_limit_lines == [2, 45]
    assert result.read.damaged_line_numbers == list(range(3, 44))
    assert "limits.line_bytes" in result.hint


def test_last_row_without_line_break_waits_while_file_may_grow():
    first = read_csv("id,n\na,1\nb,2", SCHEMA, may_grow=True)
    assert (first.records, first.read.damaged_line_count) == ([{"id": "a", "n": 1}], 0)
    assert "no line break" in first.hint
    assert read_csv("id,n\na,1\nb,23\n", SCHEMA, after=first).records_by_line == {3: {"id": "b", "n": 23}}


def test_finished_file_cut_in_quoted_cell_resumes_at_that_row():
    first = read_csv('id,n,note\na,1,"one\ntw', SCHEMA)
    assert (first.read.has_truncated_last_line, first.read.damaged_line_numbers) == (True, [2])
    assert read_csv('id,n,note\na,1,"one\ntwo"\n', SCHEMA, after=first).records[0]["note"] == "one\ntwo"


@pytest.mark.parametrize("seed", range(60))
def test_rows_written_by_csv_module_round_trip_when_appended_at_any_byte(seed):
    generator = random.Random(seed)
    alphabet = ['"', ",", ";", "\t", "\n", "\r\n", " ", "\\", "é", "x", "a,1,b\n"]
    notes = ["".join(generator.choices(alphabet, k=generator.randint(1, 6))) for _ in range(8)]
    records = [{"id": f"r{index}", "n": index, "note": note} for index, note in enumerate(notes)]
    output = io.StringIO()
    writer = csv.DictWriter(
        output,
        generator.sample(list(records[0]), 3),
        delimiter=generator.choice(",;\t|"),
        lineterminator=generator.choice(["\n", "\r\n"]),
        quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_STRINGS]),
    )
    writer.writeheader()
    writer.writerows(records)
    encoding = generator.choice(["utf-8", "cp1252", "utf-16", "gb18030"])
    content = output.getvalue().encode(encoding)
    whole = read_csv(content, SCHEMA, encoding=encoding)
    assert whole.records == records

    result, records_by_line = None, {}
    for size in [*sorted(generator.sample(range(1, len(content)), 5)), len(content)]:
        options = {"encoding": encoding, "read_size": generator.choice(READ_SIZES), "may_grow": True}
        result = read_csv(content[:size], SCHEMA, after=result, **options)
        assert records_by_line.keys().isdisjoint(result.records_by_line)
        assert not result.read.damaged_line_count
        records_by_line |= result.records_by_line
    assert records_by_line == whole.records_by_line


@pytest.mark.parametrize("seed", range(60))
def test_result_of_arbitrary_bytes_does_not_depend_on_read_size(seed):
    generator = random.Random(seed)
    alphabet = [b'"', b'"', b",", b",", b"\n", b"\n", b"\r", b" ", b"\xff", b"1", b"x" * 20, b"a,1,b\n"]
    header = generator.choice([b"id,n,note\n", b"id, n, note\n"])
    content = header + b"".join(generator.choices(alphabet, k=60))
    limits = {"line_bytes": generator.choice([40, 4000])}
    results = [read_csv(content, SCHEMA, read_size=size, limits=limits) for size in READ_SIZES]
    outcomes = [(item.records_by_line, item.over_limit_lines, item.read.damaged_line_numbers) for item in results]
    assert outcomes[0] == outcomes[1] == outcomes[2]

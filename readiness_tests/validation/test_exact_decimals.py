"""Decimals that a 64-bit float rounds survive every output, and decide between a repeat and a conflict.

`AMOUNT` and `OTHER_AMOUNT` have one float, and so one digest.
"""

import json
from decimal import Decimal
from hashlib import sha256
from random import Random

import pyarrow.parquet as pq
import pytest

import readiness
from readiness.formats.jsonl.long_decimals import find_rounding_candidates
from readiness.model.index import NO_ROUNDED_DECIMALS
from readiness_tests.support.validation import make_contract, make_object_schema, validate_record, validate_records
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, get_check_result

AMOUNT, OTHER_AMOUNT, FLOAT_AMOUNT = "1234567890.1234567891", "1234567890.1234567892", "1234567890.1234567"
SCHEMA = make_object_schema(id={"type": "string"}, amount={"type": "number"})


def make_line(amount, record_id="a"):
    return f'{{"id": "{record_id}", "amount": {amount}}}\n'.encode()


def parse_exactly(text):
    return json.loads(text, parse_float=Decimal)


def write_contract(workspace, schema=SCHEMA, **contract_keys):
    workspace.write_contract(schema, event_time=None, assembled_at=None, **contract_keys)


def export_records(workspace):
    output_file = workspace.directory / "export.jsonl"
    workspace.events.export(output_file, allow_failed=True)
    return list(map(parse_exactly, output_file.read_text().splitlines()))


def list_exact_digests(workspace):
    index_files = workspace.directory.rglob("index-*.parquet")
    return [value for file in index_files for value in pq.read_table(file)["exact_digest"].to_pylist()]


@pytest.fixture
def amounts(workspace):
    write_contract(workspace)
    return workspace


@pytest.mark.parametrize(
    "literal", [AMOUNT, "-9007199254740993.0", "0.10000000000000001", "12345678901234567891e-10", "1e-400", "4.9E-324"]
)
@pytest.mark.parametrize(
    ("schema", "template"),
    [
        ({"type": "number"}, "%s"),
        ({}, "%s"),
        ({"type": "array", "items": {"type": "number"}}, "[1.5,%s]"),
        ({"type": "object"}, '{"unlisted":\t%s }'),
    ],
)
@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf"], ids=["fast path", "reference parser"])
def test_rounded_decimal_survives_json_export(literal, schema, template, prefix):
    text = f'{{"value":{template % literal}}}'
    record = validate_record(make_contract(make_object_schema(value=schema)), prefix + text.encode())
    assert parse_exactly(record.row["_rd_json"] or f'{{"value":{record.row["value"]}}}') == parse_exactly(text)
    assert parse_exactly(record.exported_line)["value"] == parse_exactly(text)["value"]


@pytest.mark.parametrize("schema", [{}, {"type": "number", "format": "json-text"}])
def test_json_text_column_has_every_digit(schema):
    assert (
        validate_record(make_contract(make_object_schema(amount=schema)), make_line(AMOUNT)[:-1]).row["amount"]
        == AMOUNT
    )


@pytest.mark.parametrize("literal", [FLOAT_AMOUNT, "0.30000000000000004", "310.000000000000000000", "1.5e-300"])
def test_long_decimal_that_float_holds_needs_no_json_text(literal):
    assert validate_record(make_contract(SCHEMA), make_line(literal)[:-1]).row["_rd_json"] is None


def test_candidates_include_every_rounded_decimal():
    random, literals = Random(1), []
    for _ in range(5000):
        digits = str(random.randrange(1, 10 ** random.randint(1, 20)))
        point = random.randint(1, len(digits))
        exponent = random.choice(["", "e5", "E+12", "e-07", f"e-{random.randint(290, 345)}", "e-0000000000000000400"])
        fraction = f".{digits[point:]}" if digits[point:] else "" if exponent else ".0"
        literals.append(random.choice(["", "-"]) + digits[:point] + fraction + exponent)
    templates = ['{"a":%s}\n', '{"a": [%s, "1.2.3.4.5.6.7.8.9"]}\n', '{"a":[0,%s\t]}\n']
    lines = [(random.choice(templates) % literal).encode() for literal in literals]
    expected = {index for index, text in enumerate(literals) if Decimal(text) != Decimal(repr(float(text)))}
    candidates = find_rounding_candidates(b"".join(lines), lines)
    assert len(expected) > 1000
    assert candidates >= expected
    assert all("e-" in literals[index] for index in candidates - expected)


@pytest.mark.parametrize(
    ("last_line", "expected_indexes"),
    [(b"[1e-05]", set()), (b"[0.5,1e-400]", {20}), (make_line(AMOUNT), {20}), (b"{\n" + make_line(AMOUNT), {21})],
)
def test_candidates_among_many_long_floats(last_line, expected_indexes):
    random = Random(1)
    data = "".join(f"{[random.random() for _ in range(20)]}\n" for _ in range(20)).encode() + last_line
    assert find_rounding_candidates(data, data.splitlines(keepends=True)) == expected_indexes


def test_fraction_is_no_integer_although_its_float_is():
    contract = make_contract(
        make_object_schema(n={"type": "integer", "minimum": 1}, x={"type": "number", "minimum": 1})
    )
    lines = [b'{"n":1.00000000000000000001}', b'{"x":1.00000000000000000001}', b'{"n":9007199254740993.0}']
    fraction, number, integer = validate_records(contract, lines)
    assert (fraction.codes_by_path, number.codes, integer.row["n"]) == ({"n": "RD-TYPE"}, [], 9007199254740993)


def test_id_written_as_decimal_keeps_its_digits():
    contract = make_contract(make_object_schema(id={"type": "integer"}), id="id")
    records = validate_records(contract, [b'{"id":9007199254740993.0}', b'{"id":1.2345678901234567e18}'])
    assert [record.id for record in records] == ["9007199254740993", "1234567890123456700"]


def test_duplicate_key_with_other_exact_digits_is_rejected():
    lines = [f'{{"amount":{AMOUNT},"amount":{second}}}'.encode() for second in (OTHER_AMOUNT, f"{AMOUNT}0")]
    assert [record.codes for record in validate_records(make_contract(SCHEMA), lines)] == [["RD-SHAPE"], []]


@pytest.mark.parametrize("second_day", [DAY, NEXT_DAY])
@pytest.mark.parametrize(
    ("second_amount", "expected_result", "kept_count"),
    [(OTHER_AMOUNT, "fail", 0), (FLOAT_AMOUNT, "fail", 0), ("1.23456789012345678910e9", "pass", 1)],
)
def test_exact_digits_decide_between_repeat_and_conflict(
    amounts, second_day, second_amount, expected_result, kept_count
):
    amounts.write_log(DAY, make_line(AMOUNT))
    amounts.ingest()
    amounts.append_log(second_day, make_line(second_amount))
    report = amounts.ingest(second_day)
    if second_day != DAY:
        report = amounts.events.report(day=DAY)
    assert (get_check_result(report, "no_conflicts"), report.counts.kept) == (expected_result, kept_count)


def test_digest_and_fingerprint_cover_the_float(amounts):
    amounts.write_log(DAY, make_line(AMOUNT))
    digest = sha256(f'{{"amount":{FLOAT_AMOUNT},"id":"a"}}'.encode()).digest()
    assert amounts.ingest().fingerprint == sha256(digest).hexdigest()
    assert amounts.read_rows()[0]["_rd_digest"] == digest.hex()


def test_check_reports_conflict(amounts):
    amounts.write_log(DAY, make_line(AMOUNT), make_line(OTHER_AMOUNT))
    report = readiness.check(amounts.get_log_path(DAY), contract=amounts.directory / "contract")
    assert get_check_result(report, "no_conflicts") == "fail"


def test_explain_finds_conflict_outside_its_page(amounts):
    amounts.write_log(DAY, *[make_line(AMOUNT)] * 3, make_line(OTHER_AMOUNT), make_line(AMOUNT))
    amounts.ingest()
    assert amounts.events.explain("a", limit=1).status == "conflict"


def test_rewrite_of_last_digit_needs_decision_without_id(workspace):
    write_contract(workspace, id=None)
    workspace.write_log(DAY, make_line(AMOUNT))
    workspace.ingest()
    workspace.write_log(DAY, make_line(OTHER_AMOUNT))
    assert get_check_result(workspace.ingest(), "reads_usable") == "fail"
    workspace.ingest(add=True, why="test")
    assert [str(record["amount"]) for record in export_records(workspace)] == [AMOUNT, OTHER_AMOUNT]


def test_erasure_leaves_no_plain_exact_digest(amounts):
    amounts.write_log(DAY, make_line(AMOUNT), make_line(1.5, "b"))
    amounts.ingest()
    (plain_hash,) = set(list_exact_digests(amounts)) - {NO_ROUNDED_DECIMALS}
    assert plain_hash == sha256(f'{{"amount":{AMOUNT},"id":"a"}}'.encode()).digest()
    amounts.events.erase("id = 'a'", why="test")
    amounts.write_log(NEXT_DAY, make_line(AMOUNT))
    assert amounts.ingest(NEXT_DAY).counts.deleted == 1
    assert plain_hash not in list_exact_digests(amounts)


def test_correction_of_last_digit_outlives_expired_record(amounts):
    amounts.write_settings(retain="10d")
    amounts.write_log(DAY, make_line(AMOUNT))
    amounts.ingest()
    amounts.advance_clock(days=6)
    amounts.write_log(DAY, make_line(OTHER_AMOUNT))
    amounts.ingest(replace=True, why="test")
    amounts.advance_clock(days=6)
    assert amounts.events.expire(yes=True).records == 1
    assert [str(record["amount"]) for record in export_records(amounts)] == [OTHER_AMOUNT]


@pytest.mark.parametrize(
    ("field_name", "migration"),
    [("amount", None), ("total", {"forward": {"total": "amount"}, "rollback": {"amount": "total"}})],
)
def test_digits_survive_new_columns_and_rename(amounts, field_name, migration):
    amounts.write_log(DAY, make_line(AMOUNT))
    amounts.ingest()
    schema = make_object_schema(id={"type": "string"}, note={"type": "string"}, **{field_name: {"type": "number"}})
    write_contract(amounts, schema, version="2.0.0", migration=migration)
    amounts.ingest(NEXT_DAY)
    assert [str(record[field_name]) for record in export_records(amounts)] == [AMOUNT]


def test_index_without_exact_digests_matches_first_exact_copy(amounts, monkeypatch):
    """Storage format 1 has no such column, so its copy may have had any digits."""

    class Format1Writer(pq.ParquetWriter):
        def __init__(self, file, schema, **options):
            super().__init__(file, schema.remove(schema.get_field_index("exact_digest")), **options)

        def write_table(self, table, *arguments, **options):
            super().write_table(table.drop_columns("exact_digest"), *arguments, **options)

    amounts.set_tuning(compaction_min_files=3)
    amounts.write_log(DAY, make_line(AMOUNT))
    with monkeypatch.context() as patch:
        patch.setattr(pq, "ParquetWriter", Format1Writer)
        amounts.ingest()
    for repeat_count in (1, 2):
        amounts.append_log(DAY, make_line(AMOUNT))
        counts = amounts.ingest().counts
        assert (counts.kept, counts.repeats) == (1, repeat_count)
    assert "compact" in [entry["action"] for entry in amounts.project.audit()]
    amounts.write_log(THIRD_DAY, make_line(OTHER_AMOUNT))
    amounts.ingest(THIRD_DAY)
    assert amounts.events.report(day=DAY).counts.excluded == 3

"""The schema gives each CSV cell its type, and a cell that does not parse as that type stays a string."""

import json
from decimal import Decimal

import pytest

from readiness_tests.support.csv_files import make_schema, read_csv
from readiness_tests.support.outside_data import get_outside_path


def read_cell(cell, field_schema, **options):
    content = read_csv(f"id;value\na;{cell}\n", make_schema(id="string", value=field_schema), exact=True, **options)
    return content.records[0]["value"], content.hint


@pytest.mark.parametrize(
    ("field_schema", "cell", "expected"),
    [
        ("string", "007", "007"),
        ("string", " true ", " true "),
        ("string", '""', ""),
        ("string", "NA", "NA"),
        ("string", '"a\\b ""c""\t\x00\r\né"', 'a\\b "c"\t\x00\r\né'),
        ("string", '5" nail', '5" nail'),
        ({}, "12", "12"),
        ("integer", "007", "007"),
        ("integer", "09", 9),
        ("number", "00.5", Decimal("0.5")),
        (["integer", "string"], "09", "09"),
        ("integer", '" +7 "', 7),
        ("integer", "-0", 0),
        ("integer", "1.5", Decimal("1.5")),
        ("integer", "123456789012345678901234567890", 123456789012345678901234567890),
        ("integer", "1e+05", Decimal(100000)),
        ("integer", "1.23457E+11", "1.23457E+11"),
        ("integer", '""', None),
        ("integer", "0x10", "0x10"),
        ("integer", '"1,""admin"":true"', '1,"admin":true'),
        ("integer", '"1\n"', 1),
        ("number", "-.5", Decimal("-0.5")),
        ("number", "5.", 5),
        ("number", "+0.10E2", Decimal(10)),
        ("number", "0.1234567890123456789012", Decimal("0.1234567890123456789012")),
        ("number", "NaN", "NaN"),
        ("number", "١٢", "١٢"),
        ("boolean", "TRUE", True),
        ("boolean", "False", False),
        ("boolean", "0", False),
        ("boolean", "maybe", "maybe"),
        ({"enum": [1, 2]}, "2", 2),
        (["integer", "string"], "7", 7),
        (["integer", "string"], "007", "007"),
        (["boolean", "string"], "1", "1"),
        ("array", '"[1,\n""a""]"', [1, "a"]),
        ("array", '"[1],""admin"":[2]"', '[1],"admin":[2]'),
        ("object", '"{""a"": 1}"', {"a": 1}),
    ],
)
def test_schema_decides_cell_type(field_schema, cell, expected):
    value, _ = read_cell(cell, field_schema)
    assert (value, type(value)) == (expected, type(expected))


def test_empty_cell_is_null_unless_field_is_optional_and_not_nullable():
    schema = make_schema(["id", "n"], optional="string", id="string", n="integer", nullable=["string", "null"])
    assert read_csv("optional,id,n,nullable,unlisted,\n,a,,,,\nx,b,1,y,2,z\n", schema).records == [
        {"id": "a", "n": None, "nullable": None, "unlisted": None},
        {"optional": "x", "id": "b", "n": 1, "nullable": "y", "unlisted": "2", "": "z"},
    ]


def test_dotted_name_fills_nested_field_unless_schema_lists_it():
    user = make_schema(["age"], age="integer", geo=make_schema([], lat="number"))
    schema = make_schema(["id"], id="string", user=user, **{"user.name": "string"})
    assert read_csv("user.age,id,user.name,user.geo.lat,x.y\n3,a,N,1.5,q\n,b,,,q\n4,c,,,q\n", schema).records == [
        {"id": "a", "user.name": "N", "user": {"age": 3, "geo": {"lat": 1.5}}, "x.y": "q"},
        {"id": "b", "x.y": "q"},
        {"id": "c", "user": {"age": 4}, "x.y": "q"},
    ]


def test_header_case_and_word_separators_are_ignored_only_without_exact_match():
    schema = make_schema(order_id="string", n="integer")
    assert read_csv("Order ID,n,N\na,1,2\n", schema).records == [{"order_id": "a", "n": 1, "N": "2"}]


@pytest.mark.parametrize(
    ("field_schema", "cell", "settings", "setting_name"),
    [
        ("number", "1,5", {}, "csv.decimal"),
        ("number", "1.5", {"decimal": ","}, "csv.decimal"),
        ("number", "1.234,5", {"decimal": ","}, "Thousands separators"),
        ("integer", "NA", {}, "csv.null_values"),
        ("integer", "02134", {}, "leading zero"),
        ({"type": "string", "format": "date"}, "01/02/2026", {}, "event_time.format"),
    ],
)
def test_ambiguous_cell_stays_text_and_hint_names_setting(field_schema, cell, settings, setting_name):
    value, hint = read_cell(cell, field_schema, **settings)
    assert value == cell
    assert setting_name in hint
    assert cell not in hint.replace("such as NA", "")


def test_decimal_setting_applies_only_to_numbers():
    assert read_cell("-1,50", "number", decimal=",") == (Decimal("-1.50"), None)
    assert read_cell("1,50", "string", decimal=",") == ("1,50", None)


@pytest.mark.parametrize(("null_values", "expected_country"), [(["NA"], None), ({"n": ["NA"]}, "NA")])
def test_null_values_apply_to_all_or_named_columns(null_values, expected_country):
    schema = make_schema(country=["string", "null"], n=["integer", "null"])
    assert read_csv('country,n\nNA,NA\n"NA","NA"\n', schema, null_values=null_values).records == [
        {"country": expected_country, "n": None},
        {"country": "NA", "n": None},
    ]


def test_csv_spectrum_files_have_their_published_values():
    paths = sorted(get_outside_path("csv-spectrum/csvs").glob("*.csv"))
    assert paths
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        for schema in (True, make_schema(**dict.fromkeys(expected[0], "string"))):
            assert read_csv(path.read_bytes(), schema).records == expected, path.name

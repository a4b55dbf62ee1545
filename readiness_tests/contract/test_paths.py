"""Tests of parsing and formatting field paths.

A path's text joins keys with dots. `[]` is every item of a list (`Wildcard.ITEM`), `*` is every value of a map
(`Wildcard.VALUE`), and quotes enclose a literal key. Reports print paths, so a key that the schema does not list is
masked as `*`: it could be personal data.
"""

import pytest

from readiness.contract.paths import FieldPathError, format_path, parse_path
from readiness.contract.schema_tree import SchemaNode, Wildcard
from readiness_tests.support.validation import make_contract, make_object_schema, validate_record

STRING = {"type": "string"}
SCHEMA_TREE = SchemaNode(
    make_object_schema(
        **{"id.orig_h": STRING, "meta.dt": STRING, "tags[]": STRING, "*": STRING, "": STRING},
        meta=make_object_schema(dt=STRING),
        grid={"type": "array", "items": {"type": "array", "items": STRING}},
        sources={"type": "object", "additionalProperties": make_object_schema(n=STRING)},
        a=STRING,
        A=STRING,
    )
)


@pytest.mark.parametrize(
    ("text", "expected_path"),
    [
        ("id.orig_h", ("id.orig_h",)),
        ('"id.orig_h"', ("id.orig_h",)),
        ("meta.dt", ("meta", "dt")),
        ('"meta.dt"', ("meta.dt",)),
        ('"tags[]"', ("tags[]",)),
        ("grid[][]", ("grid", Wildcard.ITEM, Wildcard.ITEM)),
        ("sources.*.n", ("sources", Wildcard.VALUE, "n")),
        ("a", ("a",)),
        ("A", ("A",)),
    ],
)
def test_parse_path_resolves_against_schema(text, expected_path):
    assert parse_path(SCHEMA_TREE, text) == expected_path


def test_format_path_round_trips_for_every_node():
    paths = [path for path, _ in SCHEMA_TREE.walk() if path]
    assert [parse_path(SCHEMA_TREE, format_path(SCHEMA_TREE, path)) for path in paths] == paths


@pytest.mark.parametrize(
    ("text", "suggestion"), [("sources.n", "sources.*.n"), ("grid[0]", "grid[]"), ("META", "meta")]
)
def test_unknown_path_error_suggests_closest_path(text, suggestion):
    with pytest.raises(FieldPathError) as raised:
        parse_path(SCHEMA_TREE, text)
    assert str(raised.value).endswith(f"did you mean `{suggestion}`?")


def test_format_path_masks_keys_not_in_schema():
    assert format_path(SCHEMA_TREE, ("sources", "secret", "n")) == "sources.*.n"
    assert format_path(SCHEMA_TREE, ("meta", "secret", 3, "dt")) == "meta.*[].*"


def test_key_with_dot_can_be_part_of_composite_id():
    contract = make_contract(make_object_schema(**{"id.orig_h": STRING}, uid=STRING), id=["uid", "id.orig_h"])
    assert validate_record(contract, {"uid": "C1", "id.orig_h": "10.0.0.1"}).id == '["C1","10.0.0.1"]'

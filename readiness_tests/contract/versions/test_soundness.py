"""Tests of the version step (MAJOR, MINOR or PATCH) that `diff_contracts` computes, on published and random schemas.

A MINOR change must accept every previously valid record, and a smaller one exactly the same records. The exception is
an added optional property: it is MINOR, although in an open object it can reject a record that already had that key.
The random test skips those changes. The Wikimedia test validates only each old schema's own `examples`.
"""

import copy
import csv
import random
from itertools import pairwise
from pathlib import Path

import pytest

from readiness.contract import Contract, load_contract
from readiness.contract.schemas import SchemaDocument, iterate_objects
from readiness.contract.spec import ContractSpec
from readiness.contract.versions import diff_contracts, parse_version

WIKIMEDIA_DIRECTORY = Path(__file__).parents[4] / "shared/outside/wikimedia"
# The versions whose published step differs from the computed step, and the change that determines the latter.
EXPECTED_DISAGREEMENTS = {
    ("error", "1.0.0"): "MINOR  errored_schema_uri: added, optional",
    ("fragment/common", "1.1.0"): "MAJOR  the record: unlisted keys are now rejected",
    ("fragment/http", "1.2.0"): "MAJOR  http.client_ip: removed",
    ("fragment/mediawiki/state/change/page", "1.2.0"): "MAJOR  performer: is no longer required",
    ("mediawiki/client/error", "1.1.0"): "MAJOR  http.client_ip: removed",
    ("mediawiki/page/change", "1.2.0"): "MAJOR  performer: is no longer required",
    ("test/event", "0.0.3"): "MINOR  test_map: added, optional",
}


def get_published_step(old_version, new_version):
    components = zip(("major", "minor", "patch"), parse_version(old_version), parse_version(new_version), strict=True)
    return next(step for step, old_number, new_number in components if old_number != new_number)


@pytest.mark.skipif(not WIKIMEDIA_DIRECTORY.exists(), reason="the Wikimedia schemas are not beside the checkout")
def test_wikimedia_schema_versions_have_sound_steps():
    with (WIKIMEDIA_DIRECTORY / "index.tsv").open() as index:
        rows = sorted(
            csv.DictReader(index, delimiter="\t"), key=lambda row: (row["title"], parse_version(row["version"]))
        )
    pairs = [(old, new) for old, new in pairwise(rows) if old["title"] == new["title"]]
    disagreements, example_count = {}, 0
    for old_row, new_row in pairs:
        old, new = (load_contract(WIKIMEDIA_DIRECTORY / row["path"]) for row in (old_row, new_row))
        diff = diff_contracts(old, new)
        if diff.step != get_published_step(old_row["version"], new_row["version"]):
            disagreements[new_row["title"], new_row["version"]] = str(diff.changes[0])
        if diff.step == "major":
            continue
        for example in old.schemas[0].content.get("examples", []):
            assert new.schemas[0].validator.is_valid(example), new_row["path"]
            example_count += 1
    assert len(pairs) == 30  # The pairs of consecutive versions in index.tsv.
    assert example_count > 10
    assert disagreements == EXPECTED_DISAGREEMENTS


KEYS = ["a", "b", "c"]
SCALARS = [None, True, 0, 1, 1.0, 2, 2.5, 3, 4, "", "a", "ab", "bcd", "2026-09-01"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def generate_value(rng, depth=2):
    kind = rng.choice(["scalar", "scalar", "list", "object", "object"] if depth else ["scalar"])
    if kind == "list":
        return [generate_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == "object":
        return {key: generate_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return rng.choice(SCALARS)


def generate_keyword(rng, depth):
    def generate_child():
        return generate_schema(rng, depth - 1)

    size_keywords = [f"{prefix}{suffix}" for prefix in ("min", "max") for suffix in ("Length", "Items", "Properties")]
    leaf_generators = [
        lambda: {"type": rng.sample(TYPES, rng.randint(1, 4))},
        lambda: {"enum": rng.sample(SCALARS, 5)},
        lambda: {rng.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): rng.randrange(4)},
        lambda: {rng.choice([*size_keywords, "minContains", "maxContains"]): rng.randrange(3)},
        lambda: {"multipleOf": rng.choice([1, 2, 4])},
        lambda: rng.choice([{"pattern": "^a"}, {"format": "date"}, {"uniqueItems": True}, {"title": "t"}]),
        lambda: {"required": rng.sample(KEYS, 1)},
        lambda: {"dependentRequired": {"a": rng.sample(KEYS, 1)}},
    ]
    subschema_keywords = ["items", "additionalProperties", "not", "contains", "propertyNames"]
    nested_generators = [
        # List every key: adding a property to an open object is MINOR although it can reject records.
        lambda: {"properties": {key: generate_child() for key in KEYS}},
        lambda: {"patternProperties": {"^[ab]": generate_child()}},
        lambda: {rng.choice([*subschema_keywords, "unevaluatedProperties", "unevaluatedItems"]): generate_child()},
        lambda: {rng.choice(["allOf", "anyOf", "oneOf", "prefixItems"]): [generate_child(), generate_child()]},
        lambda: {"if": generate_child(), rng.choice(["then", "else"]): generate_child()},
        lambda: {"items": {"$ref": "#/properties/x"}},
    ]
    return rng.choice(leaf_generators + nested_generators * 2 if depth else leaf_generators)()


def generate_schema(rng, depth):
    if rng.random() < 0.1:
        return rng.random() < 0.5
    return {key: value for _ in range(rng.randint(1, 3)) for key, value in generate_keyword(rng, depth).items()}


def mutate_schema(rng, schema):
    """Return a copy of `schema` with one keyword removed or added. The name-to-schema maps are not mutated."""
    schema = copy.deepcopy(schema)
    subschema = rng.choice([part for part in iterate_objects(schema) if not {"a", "^[ab]"} & part.keys()])
    if subschema and rng.random() < 0.6:
        del subschema[rng.choice(sorted(subschema))]
    else:
        subschema |= generate_keyword(rng, 1)
    return schema


@pytest.mark.parametrize("seed", range(2))
def test_non_major_change_accepts_all_previously_valid_records(seed):
    rng, compatible_count = random.Random(seed), 0
    records = [{"x": generate_value(rng)} for _ in range(300)]
    for _ in range(250):
        old_schema = generate_keyword(rng, 2) | generate_keyword(rng, 2)
        drafts = rng.choices(["7", "2019-09", "2020-12"], [1, 1, 12], k=2)
        old, new = (
            Contract("c", ContractSpec(), (SchemaDocument({"properties": {"x": schema}}, draft),))
            for schema, draft in zip((old_schema, mutate_schema(rng, old_schema)), drafts, strict=True)
        )
        diff = diff_contracts(old, new)
        if diff.step == "major" or any(change.sentence == "added, optional" for change in diff.changes):
            continue
        compatible_count += 1
        for record in records:
            was_valid, is_valid = (contract.schemas[0].validator.is_valid(record) for contract in (old, new))
            is_sound = is_valid >= was_valid if diff.step == "minor" else is_valid == was_valid
            assert is_sound, (old.schemas, new.schemas, record)
    assert compatible_count > 50  # Enough of the 250 changes were not skipped.

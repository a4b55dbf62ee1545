"""The columnar encoder gives the values that Python's `json` gives, for any nesting, nulls and slice."""

import json
import random

import pyarrow as pa

from readiness.formats.arrow.json_encoding import EncodingOptions, encode_rows

TEXTS = ["", "a", 'é"', "\\\n\0", "😀"]
LEAF_VALUES = {
    pa.int64(): [0, -(2**63)],
    pa.float64(): [0.0, -0.0, 2.0, 0.1, 1e10, 123456789012.0, 2.0**53, 1e22, 5e-324],
    pa.bool_(): [True, False],
    pa.null(): [None],
    pa.string(): TEXTS,
    pa.string_view(): TEXTS,
    pa.dictionary(pa.int8(), pa.string()): TEXTS,
}


def generate_type(generator, depth):
    if not depth or generator.random() < 0.3:
        return generator.choice(list(LEAF_VALUES))
    child_type = generate_type(generator, depth - 1)
    list_types = [pa.list_(child_type), pa.large_list(child_type), pa.list_view(child_type), pa.list_(child_type, 2)]
    struct_type = pa.struct({"a": child_type, 'A"': generate_type(generator, depth - 1)})
    return generator.choice([generator.choice(list_types), struct_type, pa.map_(pa.string(), child_type)])


def generate_value(generator, arrow_type):
    if generator.random() < 0.2:
        return None
    if arrow_type in LEAF_VALUES:
        return generator.choice(LEAF_VALUES[arrow_type])
    if pa.types.is_struct(arrow_type):
        return {field.name: generate_value(generator, field.type) for field in arrow_type}
    length = getattr(arrow_type, "list_size", generator.randrange(3))
    if pa.types.is_map(arrow_type):
        return {key: generate_value(generator, arrow_type.item_type) for key in generator.sample(TEXTS, length)}
    return [generate_value(generator, arrow_type.value_type) for _ in range(length)]


def test_random_rows_keep_their_values():
    generator = random.Random(1)
    for _ in range(300):
        schema = pa.schema({name: generate_type(generator, 3) for name in "xy"})
        records = [{field.name: generate_value(generator, field.type) for field in schema} for _ in range(6)]
        start, length = generator.randrange(4), generator.randint(1, 3)
        batch = pa.RecordBatch.from_pylist(records, schema).slice(start, length)
        lines = encode_rows(batch, EncodingOptions(1 << 20, omitted_null_paths=frozenset({("x",)})))
        expected_records = [
            {name: value for name, value in record.items() if value is not None or name == "y"}
            for record in records[start : start + length]
        ]
        # `repr` tells 2.0 from 2, and -0.0 from 0.0.
        assert repr(list(map(json.loads, lines.splitlines()))) == repr(expected_records), schema

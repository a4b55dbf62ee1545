"""`to_python_values` restores the values of a nested Arrow array, with each map as a dict."""

import random

import pyarrow as pa
import pytest

from readiness.common.python_values import to_python_values


def make_random_type(generator, depth):
    kind = generator.choice(["map", "struct", "list", "large_list"]) if depth else "integer"
    if kind == "integer":
        return pa.int64()
    first, second = (make_random_type(generator, generator.randrange(depth)) for _ in range(2))
    if kind == "struct":
        return pa.struct({"first": first, "second": second})
    return {"map": pa.map_(pa.string(), first), "list": pa.list_(first), "large_list": pa.large_list(first)}[kind]


def make_random_value(generator, arrow_type):
    if generator.random() < 0.2:
        return None
    if pa.types.is_integer(arrow_type):
        return generator.randrange(3)
    if pa.types.is_struct(arrow_type):
        return {field.name: make_random_value(generator, field.type) for field in arrow_type}
    keys = "abc"[: generator.randrange(4)]
    if pa.types.is_map(arrow_type):
        return {key: make_random_value(generator, arrow_type.item_type) for key in keys}
    return [make_random_value(generator, arrow_type.value_type) for _ in keys]


@pytest.mark.parametrize("seed", range(3))
def test_values_of_random_nested_types_round_trip(seed):
    generator = random.Random(seed)
    for _ in range(50):
        arrow_type = make_random_type(generator, depth=4)
        values = [make_random_value(generator, arrow_type) for _ in range(10)]
        assert to_python_values(pa.array(values, arrow_type)[1:]) == values[1:]

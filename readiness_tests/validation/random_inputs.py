"""Seeded generators of schemas, of values that usually satisfy them, and of mutated JSON lines.

A *contract spec* has the keys of contract.yaml that affect validation. Each `_generate_*_schema` function takes a
`Random`, the JSON Schema draft and the remaining nesting depth.
"""

import copy
import json

FIELD_NAMES = [
    "a",
    "A",
    "b",
    "c",
    "id",
    "type",
    "a.b",
    "é",
    "\U0001f600",
    "\uffff",
    "",
    "x:y",
    "0",
    'q"',
    "$ref",
    "_rd_json",
]
NUMBERS = [0, 1, -1, 3, 10, 0.0, -0.0, 1.0, 0.5, 2.5, 1e-7, 1e16, 1e308, 2**53, 2**53 + 1, 2**63 - 1, 2**63, -(2**64)]
TIMESTAMPS = [
    "2026-09-01T12:00:00Z",
    "2026-09-01t12:00:00.5z",
    "2026-09-01T12:00:00.123456789+05:30",
    "2016-12-31T23:59:60Z",
    "0000-01-01T00:00:00Z",
    "2026-02-30T12:00:00Z",
    "2026-09-01 12:00:00Z",
]
STRINGS = ["", "a", "ab", "abc", "a\n", "x:y", "é", "\U0001f600", "\u2028", '"\\', "\0", "ABC123", "long" * 20]
EDGE_CASE_VALUES = [*NUMBERS, *STRINGS, *TIMESTAMPS, None, True, False, [], {}, [None], {"a": {"a": [[1]]}}, 10**400]
NON_JSON_VALUES = [float("nan"), float("inf"), "\ud800"]


def generate_contract(random):
    """Return a schema and the keys of a contract spec."""
    spec = {"draft": random.choice(["4", "7", "2019-09", "2020-12", "2020-12"])}
    options = {
        "closed": True,
        "whole_numbers": "strict",
        "limits": {"depth": random.randint(2, 5), "text": random.choice([3, 40]), "nodes": random.choice([8, 999])},
    }
    return _generate_object_schema(random, spec["draft"], 3), spec | _sample_items(random, options, 0.15)


def _sample_items(random, options, probability):
    return {key: value for key, value in options.items() if random.random() < probability}


def _generate_schema(random, draft, depth):
    generators = [
        _generate_string_schema,
        _generate_string_schema,
        _generate_number_schema,
        _generate_number_schema,
        _generate_miscellaneous_schema,
    ] + (
        [_generate_object_schema, _generate_list_schema, _generate_map_schema, _generate_combinator_schema]
        if depth
        else []
    )
    schema = random.choice(generators)(random, draft, depth)
    if isinstance(schema, dict) and isinstance(schema.get("type"), str) and schema["type"] != "null":
        nullable_schemas = [schema | {"type": [schema["type"], "null"]}, {"anyOf": [schema, {"type": "null"}]}]
        untyped_schema = {key: value for key, value in schema.items() if key != "type"}
        return random.choice([*nullable_schemas, untyped_schema, *[schema] * 6])
    return schema


def _generate_string_schema(random, draft, depth):
    options = {
        "minLength": 1,
        "maxLength": 2,
        "pattern": "^a+$",
        "format": "date-time",
        "enum": random.sample(STRINGS, 3),
    }
    return {"type": "string"} | _sample_items(random, options, 0.15)


def _generate_number_schema(random, draft, depth):
    bounds = _sample_items(random, {"minimum": random.choice(NUMBERS[:9]), "maximum": random.choice(NUMBERS)}, 0.35)
    for name in list(bounds):
        if random.random() < 0.4:
            bounds[f"exclusive{name.title()}"] = True if draft == "4" else bounds.pop(name)
    return {"type": random.choice(["integer", "number"])} | bounds | _sample_items(random, {"multipleOf": 0.5}, 0.1)


def _generate_miscellaneous_schema(random, draft, depth):
    choices = [{}, {"type": "boolean"}, {"type": "null"}, {"type": "object"}, {"type": ["string", "integer"]}]
    choices += [
        {"const": random.choice(EDGE_CASE_VALUES[:-1])},
        {"enum": [random.choice(NUMBERS), random.choice([None, "a"])]},
    ]
    return random.choice(choices if draft == "4" else [*choices, True, False])


def _generate_object_schema(random, draft, depth):
    names = random.sample(FIELD_NAMES if random.random() < 0.2 else FIELD_NAMES[:-3], random.randint(1, 3))
    schema = {"type": "object", "properties": {name: _generate_schema(random, draft, depth - 1) for name in names}}
    rare_keywords = {
        "patternProperties": {"^a": _generate_schema(random, draft, 0)},
        "additionalProperties": _generate_schema(random, draft, 0),
        "unevaluatedProperties": False,
        "required": ["b"],
        "minProperties": 2,
        "dependencies": {names[0]: ["c"]},
        "then": {"properties": {"c": _generate_schema(random, draft, 0)}},
        "if": {"required": [names[0]]},
        "allOf": [{"properties": {random.choice([names[0], "c"]): _generate_schema(random, draft, 0)}}],
    }
    common_keywords = {"required": random.sample(names, random.randint(1, len(names))), "additionalProperties": False}
    return schema | _sample_items(random, common_keywords, 0.5) | _sample_items(random, rare_keywords, 0.04)


def _generate_list_schema(random, draft, depth):
    rare_keywords = {
        "prefixItems" if draft == "2020-12" else "items": [_generate_schema(random, draft, 0)],
        "uniqueItems": True,
    }
    schema = {"type": "array", "items": _generate_schema(random, draft, depth - 1)}
    return (
        schema | _sample_items(random, {"minItems": 1, "maxItems": 2}, 0.2) | _sample_items(random, rare_keywords, 0.05)
    )


def _generate_map_schema(random, draft, depth):
    options = {"propertyNames": _generate_string_schema(random, draft, 0), "minProperties": 1, "maxProperties": 1}
    type_keywords = {"type": ["object", "array"], "maxItems": 0} if random.random() < 0.3 else {"type": "object"}
    return (
        type_keywords
        | {"additionalProperties": _generate_schema(random, draft, depth - 1)}
        | _sample_items(random, options, 0.15)
    )


def _generate_combinator_schema(random, draft, depth):
    subschemas = [_generate_schema(random, draft, depth - 1) for _ in range(random.randint(1, 2))]
    return random.choice([{"anyOf": subschemas}, {"oneOf": subschemas}, {"allOf": subschemas}, {"not": subschemas[0]}])


def generate_value(random, schema):
    if not isinstance(schema, dict) or random.random() < 0.03:
        return random.choice(EDGE_CASE_VALUES)
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return random.choice(choices)
    if "type" not in schema and (subschemas := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        return generate_value(random, random.choice(subschemas))
    json_type = schema.get("type", "object" if "properties" in schema else None)
    match random.choice(json_type) if isinstance(json_type, list) else json_type:
        case "object" if "properties" in schema:
            present_names = [
                name for name in schema["properties"] if name in schema.get("required", ()) or random.random() < 0.7
            ]
            return {name: generate_value(random, schema["properties"][name]) for name in present_names}
        case "object":
            keys = random.sample(STRINGS, random.randint(0, 2))
            return {key: generate_value(random, schema.get("additionalProperties")) for key in keys}
        case "array":
            return [
                generate_value(random, schema.get("items")) for _ in range(random.randint(0, schema.get("maxItems", 3)))
            ]
        case "string":
            return random.choice(TIMESTAMPS if "format" in schema else STRINGS)
        case "integer":
            return random.choice(NUMBERS[:5] if random.random() < 0.7 else NUMBERS)
        case "number":
            return random.choice(NUMBERS)
        case "boolean":
            return random.random() < 0.5
        case "null":
            return None
    return random.choice(EDGE_CASE_VALUES)


def _iterate_locations(value):
    """Yield the container and the key or index of every nested value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _iterate_locations(value[key])


def generate_mutated_line(random, record):
    """Encode `record` with one value changed, removed, added or duplicated, or with one byte changed."""
    record = copy.deepcopy(record)
    parent, key = random.choice(list(_iterate_locations(record)) or [({"a": 1}, "a")])
    old_value, new_value = parent[key], random.choice(EDGE_CASE_VALUES + NON_JSON_VALUES)
    mutation = random.choice(["change", "change", "retype", "remove", "add", "duplicate", "byte"])
    if mutation == "change":
        parent[key] = new_value
    elif mutation == "retype" and type(old_value) in (int, float) and abs(old_value) < 1e300:
        parent[key] = random.choice([int(old_value), float(old_value), -old_value, str(old_value)])
    elif mutation == "remove":
        del parent[key]
    elif mutation == "add" and isinstance(parent, dict):
        parent[random.choice(FIELD_NAMES)] = new_value
    elif mutation == "duplicate" and isinstance(parent, dict):
        parent["DUPLICATE_KEY"] = random.choice([old_value, new_value])
    text = json.dumps(record, ensure_ascii=random.random() < 0.5).replace('"DUPLICATE_KEY"', json.dumps(key))
    line = text.replace("x:y", random.choice(["x:y", "x\\u003ay"])).encode(errors="surrogatepass")
    if mutation == "byte":
        offset = random.randrange(len(line) + 1)
        return line[:offset] + random.choice([b"", b"0", b"e", b" ", b"\r", b"\xff", b'"', b"{}"]) + line[offset + 1 :]
    return line

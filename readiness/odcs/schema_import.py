"""Convert the properties of an ODCS schema object to a JSON Schema."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import jsonschema_rs

from readiness.contract.ignored_keywords import is_format_asserted
from readiness.contract.schema_tree import WIDE_INTEGER_FORMAT, FieldPath, SchemaNode, Wildcard
from readiness.contract.schemas import DRAFTS
from readiness.odcs import standard
from readiness.odcs.elements import Element
from readiness.odcs.flattening import set_nullable
from readiness.odcs.standard import JsonObject

_JSON_TYPES = {"map": "object", "vector": "array", **dict.fromkeys(standard.TIME_FORMATS, "string")}
_IMPLIED_TYPES = {"properties": "object", "items": "array", "map": "map"}  # For a property without `logicalType`.
_LOCAL_TIME_PATTERN = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"
_MONTH_AND_DAY_PATTERN = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR_PATTERN = "[0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_DATE_PATTERN = f"([0-9]{{4}}-({_MONTH_AND_DAY_PATTERN})|({_LEAP_YEAR_PATTERN})-02-29)"
_LOCAL_PATTERNS = {
    "time": f"^{_LOCAL_TIME_PATTERN}$",
    "timestamp": f"^{_DATE_PATTERN}[T ]{_LOCAL_TIME_PATTERN}$",
}
# The `format` options, in the syntax of Java's DateTimeFormatter, that describe RFC 3339 text.
_RFC_3339_FORMATS = {
    "date": r"yyyy-MM-dd",
    "time": r"HH:mm:ss(\.S+)?(Z|'Z'|X+)?",
    "timestamp": r"yyyy-MM-dd(T|'T')HH:mm:ss(\.S+)?(Z|'Z'|X+)",
}


class SchemaImporter:
    """Converts one schema object.

    Attributes:
        elements: The object and each of its properties, list items and map values, by field path.
        registry: The entries of the contract's `fields`.
    """

    def __init__(self, root: Element) -> None:
        self._root = root
        self.elements: dict[FieldPath, Element] = {(): root}
        self.registry: dict[FieldPath, JsonObject] = {}

    def import_schema(self) -> JsonObject:
        self._root.pop("logicalType")
        schema = {"$schema": DRAFTS["2020-12"].uri, "type": "object", **_pop_annotations(self._root)}
        return _add_custom_keywords(self._root, schema | self._import_properties(self._root, ()))

    def _import_properties(self, parent: Element, path: FieldPath) -> JsonObject:
        properties: JsonObject = {}
        required_names = []
        for index, data in enumerate(parent.pop("properties", ())):
            name = data.get("physicalName") or data["name"]  # Records have the physical name.
            element = self._create_element(parent, ("properties", index), data, (*path, name))
            if name in properties:
                raise element.make_error("two properties have this name")
            element.pop("physicalName")
            if element.data["name"] == name:
                element.pop("name")
            if element.pop_custom_key("present") or element.data.get("required"):
                required_names.append(name)
            properties[name] = self._import_value(element, (*path, name))
        required_names = list(dict.fromkeys([*required_names, *parent.options.pop("required", ())]))
        return {key: value for key, value in (("required", required_names), ("properties", properties)) if value}

    def _create_element(
        self, parent: Element, position: tuple[str | int, ...], data: JsonObject, path: FieldPath
    ) -> Element:
        self.elements[path] = parent.create_child(position, data, standard.format_location(self._root.location, path))
        return self.elements[path]

    def _import_value(self, element: Element, path: FieldPath, *, is_key: bool = False) -> JsonObject:
        implied_type = next((name for key, name in _IMPLIED_TYPES.items() if key in element.data), None)
        logical_type = element.pop("logicalType", implied_type)
        if logical_type == "date" and "time" in element.data.get("physicalType", "").lower():
            logical_type = "timestamp"  # ODCS v3.0 has only `date` for both.
        schema: JsonObject = {"type": _JSON_TYPES.get(logical_type, logical_type)} if logical_type else {}
        if (field := element.pop_custom_key("field")) is not None:
            has_meaning = element.pop_custom_key("description_is_meaning") and "description" in element.data
            self.registry[path] = field | ({"meaning": element.pop("description")} if has_meaning else {})
        schema |= _pop_annotations(element)
        if "examples" in element.data:
            schema["examples"] = element.pop("examples")
        if entries := element.pop("enum"):
            schema["enum"] = [entry["value"] for entry in entries]
            element.data |= {f"enum[].{key}": True for entry in entries for key in entry if key != "value"}
        else:
            schema |= _pop_enum_check(element)
        schema |= self._import_children(element, logical_type, path)
        shared_names = standard.SHARED_OPTIONS.get(logical_type, ())
        schema |= {name: element.options.pop(name) for name in shared_names if name in element.options}
        schema |= _pop_format(element, logical_type, schema)
        if schema.get("type") == "object" and element.pop_custom_key("empty_list"):
            schema |= {"type": ["object", "array"], "maxItems": 0}
        schema = _add_custom_keywords(element, schema)
        is_required, is_nullable = element.pop("required"), element.pop_custom_key("nullable")
        with _locate_schema_errors(element):
            nullable_schema = set_nullable(schema, is_nullable and not is_required and not is_key)
            if logical_type and not SchemaNode(schema).types:
                raise element.make_error(f"`logicalType: {logical_type}` contradicts its `enum` or custom `keywords`")
        return nullable_schema

    def _import_children(self, element: Element, logical_type: str | None, path: FieldPath) -> JsonObject:
        match logical_type:
            case "object":
                return self._import_properties(element, path)
            case "array" if "items" in element.data:
                item_path = (*path, Wildcard.ITEM)
                item = self._create_element(element, ("items",), element.pop("items"), item_path)
                return {"items": self._import_value(item, item_path)}
            case "map":
                return self._import_map(element, (*path, Wildcard.VALUE))
            case "vector":
                dimensions = element.options.pop("dimensions", None)
                lengths = {"minItems": dimensions, "maxItems": dimensions} if dimensions else {}
                return {"items": {"type": "number"}, **lengths}
        return {}

    def _import_map(self, element: Element, value_path: FieldPath) -> JsonObject:
        definitions = element.pop("map")
        key, key_schema = element.create_child(("map", "key"), definitions["key"], f"{element.location} (key)"), {}
        if definitions["key"].get("logicalType", "string") == "string" and not key.data.keys() & _IMPLIED_TYPES:
            key_schema = self._import_value(key, value_path, is_key=True)
            key_schema.pop("type", None)
        else:
            key.discard("its definition, because the keys of a JSON object are text")
        value = self._create_element(element, ("map", "value"), definitions["value"], value_path)
        value_schema = {"additionalProperties": self._import_value(value, value_path)}
        return {"propertyNames": key_schema} | value_schema if key_schema else value_schema


def _pop_annotations(element: Element) -> JsonObject:
    return {keyword: element.pop(key) for keyword, key in standard.ANNOTATION_KEYS.items() if key in element.data}


def _pop_enum_check(element: Element) -> JsonObject:
    """Return the `enum` that an export wrote as a check. Any other `invalidValues` check becomes a rule."""
    checks = element.data.get("quality", [])
    for check in checks:
        values = check.get("arguments", {}).get("validValues")
        if values and isinstance(values, list) and check == standard.make_enum_check(values):
            element.data["quality"] = [other for other in checks if other is not check]
            return {"enum": values}
    return {}


def _pop_format(element: Element, logical_type: str | None, schema: JsonObject) -> JsonObject:
    """Return the keywords for the option `format`, which stays unread if it has no equivalent."""
    match logical_type, element.options.get("format"):
        case "date" | "timestamp" | "time", _:
            return _pop_time_format(element, logical_type)
        case "string", str(name) if is_format_asserted(name, "2020-12"):
            return {"format": element.options.pop("format")}
        case ("integer", "i64") | ("number", "f64"):  # The default columns.
            del element.options["format"]
        case "integer", str(name):
            del element.options["format"]
            return _get_integer_keywords(name, schema)
    return {}


def _get_integer_keywords(format_name: str, schema: JsonObject) -> JsonObject:
    """Return the range of a format such as `u8`, within the bounds of `schema`."""
    bit_count, is_signed = int(format_name[1:]), format_name.startswith("i")
    lowest = -(2 ** (bit_count - 1)) if is_signed else 0
    highest = lowest + 2**bit_count - 1
    keywords: JsonObject = {"format": WIDE_INTEGER_FORMAT} if bit_count >= 64 else {}
    if bit_count < 128 or not is_signed:
        keywords["minimum"] = max(lowest, schema.get("minimum", lowest))
    if bit_count < 128:  # The range of 128 bits exceeds that of the column.
        keywords["maximum"] = min(highest, schema.get("maximum", highest))
    return keywords


def _pop_time_format(element: Element, logical_type: str) -> JsonObject:
    if "format" in element.options:
        if not re.fullmatch(_RFC_3339_FORMATS[logical_type], element.options["format"]):
            element.add_note("changed", f"the {logical_type} may be any text, because its `format` is not RFC 3339")
            return {}
        del element.options["format"]
    has_offset = element.options.pop("timezone", None)
    if logical_type == "date" or has_offset:
        return {"format": standard.TIME_FORMATS[logical_type]}
    if logical_type == "time" or has_offset is False:
        return {"pattern": _LOCAL_PATTERNS[logical_type]}
    element.add_note("changed", "the timestamp must be RFC 3339 with a UTC offset; `timezone: false` allows none")
    return {"format": standard.TIME_FORMATS[logical_type]}


def _add_custom_keywords(element: Element, schema: JsonObject) -> JsonObject:
    """Return `schema` with the keywords of the custom properties. One that a standard key also sets is an error."""
    keywords = dict(element.pop_custom_key("keywords"))
    if (is_open := element.pop_custom_property(standard.CLOSED_PROPERTY)) is not None:
        if str(is_open).lower() not in ("true", "false"):
            raise element.make_error(f"the custom property `{standard.CLOSED_PROPERTY}` must be true or false")
        keywords[standard.CLOSED_PROPERTY] = str(is_open).lower() == "true"
    if isinstance(keywords.get("required"), list):  # The names that are not properties.
        names = schema.get("required", [])
        schema = schema | {"required": names + [name for name in keywords.pop("required") if name not in names]}
    if keyword := next((keyword for keyword in keywords if keyword in schema), None):
        raise element.make_error(f"both a standard key and `customProperties` set `{keyword}`; remove one of them")
    return schema | keywords


@contextmanager
def _locate_schema_errors(element: Element) -> Iterator[None]:
    try:
        yield
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise element.make_error(f"not a valid JSON Schema: {str(error).splitlines()[0]}") from None

"""Convert a contract to an ODCS document with one schema object."""

import json
import re
from pathlib import Path
from typing import Any

from readiness.common.documents import Document, dump_yaml
from readiness.common.errors import ContractError
from readiness.contract import Contract
from readiness.contract.ignored_keywords import is_format_asserted
from readiness.contract.schema_tree import JSON_TEXT_FORMAT, WIDE_INTEGER_FORMAT, FieldPath, SchemaNode, Wildcard
from readiness.contract.schemas import JsonSchema, SchemaDocument
from readiness.contract.spec import RuleSpec
from readiness.contract.versions import diff_contracts
from readiness.model.conversion import ConversionNote, OdcsExport
from readiness.odcs import standard
from readiness.odcs.flattening import accepts_null, flatten_schemas, format_types, to_schema_object
from readiness.odcs.importing import import_document
from readiness.odcs.standard import CustomValue, JsonObject

_KEYS_EXPORTED_ELSEWHERE = {"name", "version", "extends", "schema_file", "draft", "rules", "aggregates", "fields"}
_NOTATION_CHANGES = {("contract", "patch"), ("draft", "patch")}  # The diff's paths for a change without an effect.
# Parameters and `record` exist only in our rules. Other tools take `{` for a placeholder, and `--` would hide the `)`.
_NON_PORTABLE_SQL_PATTERN = re.compile(r"[${;]|--|\brecord\b", re.IGNORECASE)


def export_contract(contract: Contract) -> OdcsExport:
    """Return the ODCS document. It is imported again, and each difference from `contract` is listed as omitted."""
    contract, omissions = _flatten_contract(contract)
    exporter = _Exporter(contract)
    document = {
        "apiVersion": standard.EXPORT_VERSION,
        "kind": "DataContract",
        "id": contract.name,
        "name": contract.name,
        "version": contract.spec.version or standard.NO_VERSION,
        "status": standard.EXPORT_STATUS,
        "schema": [exporter.export_object()],
    }
    text = dump_yaml(json.loads(json.dumps(document)))  # A value that occurs twice would become a YAML alias.
    [imported], _ = import_document(Document.from_bytes(Path("the export"), text.encode(), ContractError))
    differences = [
        ConversionNote(
            outcome="omitted",
            location=".".join(filter(None, [contract.name, change.path])),
            message=f"after an import, {change.sentence}",
        )
        for change in diff_contracts(contract, imported.contract).changes
        if (change.path, change.step) not in _NOTATION_CHANGES
    ]
    return OdcsExport(text=text, notes=[*omissions, *differences, *exporter.list_notes()])


def _flatten_contract(contract: Contract) -> tuple[Contract, list[ConversionNote]]:
    """Return `contract` with one schema of draft 2020-12, and a note for each part that this loses."""
    schema, references = flatten_schemas(contract.schemas)
    messages = [f"the recursive `$ref` to {reference}; any value is valid there" for reference in sorted(references)]
    spec, drafts = contract.spec, {document.draft for document in contract.schemas}
    if drafts == {"4"}:  # In later drafts, 1.0 is an integer.
        spec = spec.model_copy(update={"whole_numbers": "strict"})
    elif "4" in drafts and spec.whole_numbers != "strict":
        messages.append("that its schema of draft 4 rejects 1.0 as an integer")
    notes = [ConversionNote(outcome="omitted", location=contract.name, message=message) for message in messages]
    # A record is always an object.
    return Contract(contract.name, spec, (SchemaDocument(schema | {"type": "object"}, "2020-12"),)), notes


class _Exporter:
    """Each method pops the JSON Schema keywords that it exports. The others go to the custom property."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._registry = {contract.parse_path(text): field for text, field in contract.spec.fields.items()}
        self._elements: dict[FieldPath, JsonObject] = {}
        self._locations_by_custom_key: dict[str, list[str]] = {}

    def export_object(self) -> JsonObject:
        contract, spec = self._contract, self._contract.spec
        keywords = to_schema_object(contract.schemas[0].content)
        del keywords["type"]
        element = {"name": contract.name, "logicalType": "object", **_pop_annotations(keywords)}
        element["properties"] = self._pop_properties(keywords, ())
        element["quality"] = [*(self._export_rule(rule) for rule, _ in contract.rules), *self._export_aggregates()]
        settings = spec.model_dump(mode="json", exclude_defaults=True, exclude=_KEYS_EXPORTED_ELSEWHERE)
        if all(path in self._elements for path in contract.id_paths):
            settings.pop("id", None)
            for position, path in enumerate(contract.id_paths, 1):
                self._elements[path] |= {"primaryKey": True, "primaryKeyPosition": position}
        if self._registry:  # The fields that only a combinator declares.
            settings["fields"] = {
                contract.format_path(path): field.model_dump(exclude_defaults=True)
                for path, field in self._registry.items()
            }
        element |= self._export_custom_value(CustomValue(keywords=keywords, contract=settings), ())
        return {key: value for key, value in element.items() if value != []}

    def list_notes(self) -> list[ConversionNote]:
        return [
            ConversionNote(outcome="custom", location=self._contract.name, message=f"{key}: {', '.join(locations)}")
            for key, locations in self._locations_by_custom_key.items()
        ]

    def _pop_properties(self, keywords: JsonObject, path: FieldPath) -> list[JsonObject]:
        """Leave in `required` the names that the properties do not state. The standard's `required` excludes null."""
        required_names = dict.fromkeys(keywords.pop("required", ()))
        properties = []
        for name, schema in keywords.pop("properties", {}).items():
            element = self._export_value(schema, (*path, name), is_present=name in required_names)
            properties.append(element)
            if element.get("required") or not path:
                required_names.pop(name, None)
        if required_names:
            keywords["required"] = list(required_names)
        return properties

    def _export_value(self, schema: JsonSchema, path: FieldPath, *, is_present: bool = True) -> JsonObject:
        keywords = to_schema_object(schema)
        is_nullable = accepts_null(keywords)
        element: JsonObject = {"name": path[-1]} if isinstance(path[-1], str) else {}
        custom: JsonObject = {
            "nullable": is_nullable or is_present,
            "present": is_present and is_nullable and len(path) == 1,
        }
        if keywords.get("maxItems") == 0 and SchemaNode(schema).accepts_empty_list and "type" in keywords:
            del keywords["maxItems"]
            keywords["type"], custom["empty_list"] = "object", True
        if logical_type := _pop_logical_type(keywords):
            element["logicalType"] = logical_type
        if is_present and not is_nullable:
            element["required"] = True
        element |= _pop_annotations(keywords)
        if isinstance(keywords.get("examples"), list):
            element["examples"] = keywords.pop("examples")
        if field := self._registry.pop(path, None):
            custom["field"] = field.model_dump(mode="json", exclude_defaults=True)
            if field.meaning and "description" not in element:
                element["description"], custom["description_is_meaning"] = custom["field"].pop("meaning"), True
        children = self._pop_children(logical_type, keywords, path)
        element |= _pop_options(logical_type, keywords) | _pop_enum(keywords) | children
        element |= self._export_custom_value(CustomValue(keywords=keywords, **custom), path)
        self._elements[path] = element
        return element

    def _pop_children(self, logical_type: str | None, keywords: JsonObject, path: FieldPath) -> JsonObject:
        if logical_type == "object" and "properties" in keywords:
            return {"properties": self._pop_properties(keywords, path)}
        if logical_type == "array" and "items" in keywords and "prefixItems" not in keywords:
            return {"items": self._export_value(keywords.pop("items"), (*path, Wildcard.ITEM))}
        return {}

    def _export_custom_value(self, custom: CustomValue, path: FieldPath) -> JsonObject:
        """Return the key `customProperties`, if the element needs it, and record its content for the notes."""
        location = standard.format_location("", path).removeprefix(".") or "the record"
        value = custom.model_dump(exclude_defaults=True)
        for key in [*custom.keywords, *(value.keys() & {"nullable", "present", "empty_list"})]:
            self._add_custom_key(f"`{key}`", location)
        for key in [*custom.contract, *(["fields"] if custom.field is not None else [])]:
            self._add_custom_key("contract keys", f"`{key}`")
        properties = []
        if custom.keywords.get(standard.CLOSED_PROPERTY) is False:
            properties.append(
                {"property": standard.CLOSED_PROPERTY, "value": value["keywords"].pop(standard.CLOSED_PROPERTY)}
            )
        if value := {key: member for key, member in value.items() if member != {} or key == "field"}:
            properties.append({"property": standard.VENDOR, "value": value})
        return {"customProperties": properties} if properties else {}

    def _add_custom_key(self, key: str, location: str) -> None:
        if location not in (locations := self._locations_by_custom_key.setdefault(key, [])):
            locations.append(location)

    def _export_rule(self, rule: RuleSpec) -> JsonObject:
        check = _describe_check(rule.name, rule.meaning, standard.SEVERITIES[self._contract.codes[rule.code].level])
        if self._is_portable(rule):
            check |= {"type": "sql", "query": f"SELECT count(*) FROM {{object}} WHERE NOT ({rule.check})", "mustBe": 0}
        else:
            self._add_custom_key("rules", rule.name)
            check |= _make_custom_check(rule.model_dump(exclude_none=True, include={"each", "check", "gate"}))
        return check | {"customProperties": [{"property": standard.VENDOR, "value": {"code": rule.code}}]}

    def _is_portable(self, rule: RuleSpec) -> bool:
        """Return True if `rule.check` means the same in a `WHERE` clause over a table of the records."""
        if rule.each or rule.gate or _NON_PORTABLE_SQL_PATTERN.search(rule.check):
            return False
        # We compare JSON text by value, and a time in a text column as an instant.
        root, text_times = self._contract.schema_tree, self._contract.text_time_zones
        input_paths = self._contract.parse_rule(rule).input_paths
        return not any(path in text_times or root.get_node(path).kind == "json" for path in input_paths)

    def _export_aggregates(self) -> list[JsonObject]:
        """An aggregate holds for each day, and a standard check for the whole table, so none is portable."""
        checks = []
        for aggregate in self._contract.spec.aggregates:
            self._add_custom_key("aggregates", aggregate.name)
            severity = standard.SEVERITIES["warn" if aggregate.level == "warn" else "reject"]
            implementation = {"aggregate": aggregate.check} | ({"by": list(aggregate.by)} if aggregate.by else {})
            checks.append(
                _describe_check(aggregate.name, aggregate.meaning, severity) | _make_custom_check(implementation)
            )
        return checks


def _describe_check(name: str, meaning: str | None, severity: str) -> JsonObject:
    return {"name": name, **({} if meaning is None else {"description": meaning}), "severity": severity}


def _make_custom_check(implementation: JsonObject) -> JsonObject:
    return {"type": "custom", "engine": standard.VENDOR, "implementation": implementation}


def _pop_annotations(keywords: JsonObject) -> JsonObject:
    names = ("title", "description")
    return {standard.ANNOTATION_KEYS[name]: keywords.pop(name) for name in names if isinstance(keywords.get(name), str)}


def _pop_logical_type(keywords: JsonObject) -> str | None:
    """Return None for a value of several types, or of any type. Whether it may be null is exported separately."""
    types = SchemaNode({key: keywords[key] for key in ("type", "enum") if key in keywords}).types - {"null"}
    if not SchemaNode(keywords).types - {"null"}:
        return None
    json_type = format_types(types)
    if not isinstance(json_type, str):
        if "type" in keywords:
            keywords["type"] = json_type
        return None
    keywords.pop("type", None)
    if json_type == "string":
        for logical_type, format_name in standard.TIME_FORMATS.items():
            if keywords.get("format") == format_name:
                del keywords["format"]
                return logical_type
    return json_type


def _pop_options(logical_type: str | None, keywords: JsonObject) -> JsonObject:
    shared_names = standard.SHARED_OPTIONS.get(logical_type or "", ())
    options: dict[str, Any] = {name: keywords.pop(name) for name in shared_names if name in keywords}
    if options.get("required") == []:
        del options["required"]
    match logical_type, keywords.get("format"):
        case "string", str(format_name) if is_format_asserted(format_name, "2020-12"):
            options["format"] = keywords.pop("format")
        case "timestamp" | "time", _:
            options["timezone"] = True
        case "integer", format_name if format_name == WIDE_INTEGER_FORMAT:
            options["format"] = "i128"
            del keywords["format"]
        case "integer" | "number", format_name if format_name != JSON_TEXT_FORMAT:  # The standard's default is 32 bits.
            options["format"] = "i64" if logical_type == "integer" else "f64"
    return {"logicalTypeOptions": options} if options else {}


def _pop_enum(keywords: JsonObject) -> JsonObject:
    """The standard's check has only distinct scalars, and `required` decides about null."""
    values = [value for value in keywords.get("enum", ()) if value is not None]
    if not values or any(isinstance(value, dict | list) for value in values):
        return {}
    del keywords["enum"]
    distinct_values = {(isinstance(value, bool), value): value for value in values}.values()
    return {"quality": [standard.make_enum_check(list(distinct_values))]}

"""A loaded contract: an immutable, self-contained value that can be hashed, stored and sent to a worker process.

A *rule* is a SQL condition on one record. A *finding code*, such as RD-TYPE, identifies a kind of validation result. A
*gate* is an optional check (G1 to G8) that `quality_gates` enables. An *extension* is a plugin under `profiles/`.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from readiness.contract.expressions import Expression
from readiness.contract.extension import load_contract_extensions
from readiness.contract.parameters import substitute_parameters
from readiness.contract.paths import format_path, parse_path
from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.contract.schemas import SchemaDocument
from readiness.contract.spec import ContractSpec, RegisteredField, RuleSpec, TimeField
from readiness.contract.strictness import build_strictness_schema
from readiness.model.codes import CORE_CODES, CodeDefinition
from readiness.model.index import KeepRule


@dataclass(frozen=True, eq=False)
class Contract:
    """The schemas and rules that records must satisfy. Create one with `load_contract`.

    Attributes:
        name: The name shown in reports.
        spec: The keys of `contract.yaml`, merged with those of every contract that it extends.
        schemas: The JSON Schemas, base contracts first. A record must satisfy all of them.
        source_files: The files that it was loaded from. Empty for a contract restored with `from_json`.
    """

    name: str
    spec: ContractSpec
    schemas: tuple[SchemaDocument, ...]
    source_files: tuple[Path, ...] = ()

    def to_json(self) -> str:
        """Serialize the contract in the form that the catalog database stores and `sha256` hashes."""
        spec = self.spec.model_dump(mode="json", exclude_defaults=True, exclude={"name", "extends", "schema_file"})
        schemas = [{"draft": schema.draft, "content": schema.content} for schema in self.schemas]
        return json.dumps({"name": self.name, "terms": spec, "schemas": schemas})

    @classmethod
    @lru_cache(maxsize=32)
    def from_json(cls, text: str) -> Contract:
        """Restore a contract from the output of `to_json`."""
        stored = json.loads(text)
        schemas = tuple(SchemaDocument(**schema) for schema in stored["schemas"])
        return cls(stored["name"], ContractSpec.model_validate(stored["terms"]), schemas)

    @cached_property
    def sha256(self) -> str:
        """The hash of the spec and schemas. The name, comments, layout and key order do not affect it."""
        content = json.loads(self.to_json()) | {"name": None}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @cached_property
    def schema_tree(self) -> SchemaNode:
        """The root node of the field tree of all schemas combined."""
        return SchemaNode({"allOf": [schema.inlined for schema in self.schemas]})

    @cached_property
    def enforced_schemas(self) -> tuple[SchemaDocument, ...]:
        """`schemas`, followed by a generated schema if `closed` or `whole_numbers: strict` is set."""
        strictness_schema = build_strictness_schema(self.schema_tree, self.spec)
        return (*self.schemas, strictness_schema) if strictness_schema else self.schemas

    @cached_property
    def codes(self) -> dict[str, CodeDefinition]:
        """The finding codes by name: built in, enabled by an extension, or declared under `codes`."""
        codes = dict(CORE_CODES)
        for extension in load_contract_extensions():
            codes.update(extension.get_codes(self.spec))
        for name, code in self.spec.codes.items():
            codes[name] = CodeDefinition(code.level, code.family, code.meaning)
        return codes

    @cached_property
    def units(self) -> dict[FieldPath, str]:
        """The unit of each field that has one, under `fields` or from an extension."""
        units = {self.parse_path(text): field.unit for text, field in self.spec.fields.items() if field.unit}
        for extension in load_contract_extensions():
            units.update(extension.get_field_units(self))
        return units

    @cached_property
    def registry(self) -> dict[FieldPath, RegisteredField]:
        """The metadata of each field that is listed under `fields` or has a unit."""
        fields = {self.parse_path(text): field for text, field in self.spec.fields.items()}
        for path, unit in self.units.items():
            fields[path] = fields.get(path, RegisteredField()).model_copy(update={"unit": unit})
        return fields

    @cached_property
    def id_paths(self) -> list[FieldPath]:
        """The fields that together form the record id."""
        return [self.parse_path(text) for text in self.spec.id]

    @cached_property
    def ignored_paths(self) -> list[FieldPath]:
        """The fields that a record's digest leaves out."""
        return list(map(self.parse_path, self.spec.duplicates.ignore_fields)) if self.spec.duplicates else []

    @property
    def keep_rule(self) -> KeepRule | None:
        """The value of the index column `keep_rule` for a record with an id. None without `duplicates`."""
        if not (duplicates := self.spec.duplicates):
            return None
        if not duplicates.latest_by:
            return "first"
        return "arrival" if duplicates.latest_by.arrival else "version"

    @cached_property
    def version_field(self) -> TimeField | None:
        """The field that `latest_by` names. By default it is parsed like the time field with the same path."""
        field = self.spec.duplicates.latest_by if self.spec.duplicates else None
        if not field or field.arrival:
            return None
        if field.unit or field.zone or field.format:
            return field
        time_fields = filter(None, (self.spec.event_time, self.spec.assembled_at))
        return next(
            (other for other in time_fields if self.parse_path(other.path) == self.parse_path(field.path)), field
        )

    @property
    def has_versions(self) -> bool:
        return self.keep_rule in ("version", "arrival")

    @cached_property
    def has_time_versions(self) -> bool:
        """True if `version_field` is a time as text. An epoch number is compared as a number."""
        field = self.version_field
        return bool(
            field and not field.unit and "string" in self.schema_tree.get_node(self.parse_path(field.path)).types
        )

    @cached_property
    def text_time_formats(self) -> dict[FieldPath, str]:
        """The `strptime` pattern of each time field that has a `format`."""
        fields = (self.spec.event_time, self.spec.assembled_at)
        return {self.parse_path(field.path): field.format for field in fields if field and field.format}

    @cached_property
    def text_time_zones(self) -> dict[FieldPath, str | None]:
        """The `event_time` and `assembled_at` fields whose column is text, each with the zone of its local times."""
        fields = [field for field in (self.spec.event_time, self.spec.assembled_at) if field and not field.unit]
        zones = {self.parse_path(field.path): field.zone or self.spec.zone for field in fields}
        return {path: zone for path, zone in zones.items() if self.schema_tree.get_node(path).kind != "time"}

    @cached_property
    def rules(self) -> list[tuple[RuleSpec, Expression]]:
        """The enabled rules with their parsed SQL. A rule with a `gate` is enabled if `quality_gates` lists it."""
        return [
            (rule, self.parse_rule(rule))
            for rule in self.spec.rules
            if rule.gate is None or rule.gate in self.spec.quality_gates
        ]

    @property
    def rule_names(self) -> list[str]:
        """The names of the rules and of the aggregates."""
        return [rule.name for rules in (self.spec.rules, self.spec.aggregates) for rule in rules]

    @property
    def has_registry(self) -> bool:
        """True if `fields` must list every leaf. Listing only the consumers of some fields does not require that."""
        return not all(field.has_only_consumers for field in self.spec.fields.values())

    def parse_rule(self, rule: RuleSpec) -> Expression:
        """Parse `rule.check`, after substituting its `$name` parameters."""
        if rule not in self._parsed_rules:
            scope = self.parse_path(rule.each) if rule.each else ()
            sql = substitute_parameters(rule.check, self.spec)
            self._parsed_rules[rule] = Expression.parse(
                sql, self.schema_tree, scope, time_zones=self.text_time_zones, time_formats=self.text_time_formats
            )
        return self._parsed_rules[rule]

    @cached_property
    def _parsed_rules(self) -> dict[RuleSpec, Expression]:
        return _get_rule_cache(self.to_json())

    def parse_path(self, text: str) -> FieldPath:
        """Resolve a field path such as `items[].price` against the schemas."""
        return parse_path(self.schema_tree, text)

    def format_path(self, path: FieldPath) -> str:
        """Format `path` as the text that `parse_path` accepts."""
        return format_path(self.schema_tree, path)


@lru_cache(maxsize=32)
def _get_rule_cache(contract_json: str) -> dict[RuleSpec, Expression]:
    """Equal contracts share their parsed rules: one is loaded again before each commit, and from the catalog."""
    return {}

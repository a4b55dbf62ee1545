"""A schema tree in which SQL can name some of the `_rd_` columns that are added to a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from readiness.contract.schema_tree import SchemaNode
from readiness.contract.schemas import JsonSchema


@dataclass(frozen=True, eq=False)
class SchemaWithMetadata(SchemaNode):
    metadata_schemas: Mapping[str, JsonSchema] = field(default_factory=dict)  # By column name.

    @cached_property
    def fields(self) -> dict[str, SchemaNode]:
        # Built apart from the record's schema, whose `additionalProperties` would otherwise change their types.
        metadata_nodes = {name: SchemaNode(schema, self.depth + 1) for name, schema in self.metadata_schemas.items()}
        return super().fields | metadata_nodes

    @property
    def columns(self) -> dict[str, SchemaNode]:
        return {
            name: node
            for name, node in self.fields.items()
            if name in self.metadata_schemas or not name.startswith("_rd_")
        }

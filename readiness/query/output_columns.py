"""Convert stored rows, whose columns are named by the record's keys, to the columns of an output."""

from collections.abc import Iterable

import pyarrow as pa

from readiness.contract.column_names import list_renamed_fields, rename_fields
from readiness.contract.schema_tree import SchemaNode
from readiness.model.exact_numbers import decode_exact_json
from readiness.validation.column_builders import build_column


class OutputColumns:
    """The columns of one output: `record_fields` under their column names, between the given metadata columns.

    `record_fields` are by default all the top-level fields of `root`.
    """

    def __init__(
        self,
        root: SchemaNode,
        record_fields: Iterable[pa.Field] | None = None,
        *,
        leading_fields: Iterable[pa.Field] = (),
        trailing_fields: Iterable[pa.Field] = (),
    ) -> None:
        if record_fields is None:
            record_fields = (pa.field(key, node.arrow_type) for key, node in root.fields.items())
        record_type, leading_fields = pa.struct(record_fields), list(leading_fields)
        self._root = root
        self.schema = pa.schema([*leading_fields, *rename_fields(root, record_type), *trailing_fields])
        self._record_fields = dict(enumerate(record_type, len(leading_fields)))  # By index in `schema`.
        self._has_stored_names = root.columns == root.fields and not list_renamed_fields(root)

    def convert_rows(self, rows: pa.Table) -> pa.Table:
        """Return `rows` with the names of `schema`. They may have more columns, which are dropped."""
        if self._has_stored_names:
            return rows.select(self.schema.names)
        columns = []
        for index, field in enumerate(self.schema):
            if (record_field := self._record_fields.get(index)) is None:
                columns.append(rows[field.name])
            elif record_field.name in self._root.columns:
                chunks = rows[record_field.name].cast(record_field.type).chunks
                columns.append(pa.chunked_array([chunk.view(field.type) for chunk in chunks], field.type))
            else:
                columns.append(self._build_unstored_column(rows, record_field.name).view(field.type))
        return pa.table(columns, self.schema.names)

    def _build_unstored_column(self, rows: pa.Table, key: str) -> pa.Array:
        """A record's own `_rd_` field has no stored column, so every record that has it also has `_rd_json`."""
        texts = rows["_rd_json"].to_pylist()
        values = [None if text is None else decode_exact_json(text).get(key) for text in texts]
        return build_column(self._root.fields[key], values).values

"""Builders that accumulate index entries and rows while a list of batches is validated.

The *ordinal* of a line is its 0-based index among the lines of all those batches.

An *index entry* is the metadata of one parsed record: its `digest` (the SHA-256 of its content), its `id` and
`id_hash`, and `key`, the first 8 bytes of `id_hash` or else of `digest`, for joins. A *row* is a record's Arrow
columns. *Typed* records are msgspec structs, and untyped ones are dicts. A *lossy* row cannot reproduce its record.
"""

from collections import defaultdict
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.formats.arrow.text_arrays import make_string_array
from readiness.formats.decoder import RecordGroup
from readiness.model.index import NO_ROUNDED_DECIMALS, get_lookup_keys, hash_ids, make_digest_array
from readiness.validation.column_builders import create_column_builder, make_row_table
from readiness.validation.leaf_builders import ColumnBuilder

TIME_FIELDS = ("event_time", "assembled_at")  # When the event happened, and when its record was written.


class IndexBuilder:
    """Collects the id, digest and timestamps of every parsed record, whether it is valid or not."""

    def __init__(self) -> None:
        self.ordinals: list[int] = []
        self.raw_times: dict[str, list[Any]] = {name: [] for name in TIME_FIELDS}  # Unparsed, parallel to `ordinals`.
        self.raw_versions: dict[int, Any] = {}  # By ordinal, the unparsed value of the field that `latest_by` names.
        self.exact_digests: dict[int, bytes] = {}  # By ordinal. The default is `NO_ROUNDED_DECIMALS`.
        self._digests = bytearray()
        self._ids: list[str | None] = []
        self._redacted_indexes: set[int] = set()

    def add_entries(
        self,
        ordinals: list[int],
        digest_inputs: list[bytes],
        ids: list[str | None],
        redacted_indexes: set[int],
        raw_times: dict[str, list[Any]],
    ) -> None:
        """Add one entry per ordinal. The ids at `redacted_indexes` are stored only as hashes."""
        self._redacted_indexes.update(len(self._ids) + index for index in redacted_indexes)
        self.ordinals += ordinals
        self._ids += ids
        self._digests += b"".join([sha256(digest_input).digest() for digest_input in digest_inputs])
        for name, values in self.raw_times.items():
            values += raw_times.get(name) or [None] * len(ordinals)

    def build_table(self, time_columns: dict[str, pa.Array]) -> pa.Table:
        """Return the entries sorted by ordinal. `time_columns` are the parsed `raw_times`."""
        ids, digests = self._ids, make_digest_array(self._digests)
        id_hashes = hash_ids(ids) if ids.count(None) < len(ids) else pa.nulls(len(ids), pa.binary(16))
        if self._redacted_indexes:
            ids = [None if index in self._redacted_indexes else record_id for index, record_id in enumerate(ids)]
        columns = {
            "ordinal": pa.array(self.ordinals, pa.int64()),
            "key": pc.coalesce(get_lookup_keys(id_hashes), get_lookup_keys(digests)),
            "id_hash": id_hashes,
            "id": pa.array(ids, pa.string()),
            "digest": digests,
        }
        entries = pa.table(columns | time_columns).sort_by("ordinal")
        if self.exact_digests:
            values = [self.exact_digests.get(ordinal, NO_ROUNDED_DECIMALS) for ordinal in sorted(self.ordinals)]
            return entries.append_column("exact_digest", pa.array(values, pa.binary()))
        return entries.append_column("exact_digest", pa.repeat(NO_ROUNDED_DECIMALS, len(entries)))


class RowBuilder:
    """Collects the columns of the records that passed the schema."""

    def __init__(self, root: SchemaNode) -> None:
        self._root = root
        # Typed and untyped records need separate builders. Both dicts are keyed by `RecordGroup.is_typed`.
        self._builders: dict[bool, ColumnBuilder] = {}
        self._ordinals: dict[bool, list[int]] = defaultdict(list)
        self._json_texts: dict[bool, list[pa.Array]] = defaultdict(list)

    @property
    def has_rows(self) -> bool:
        return bool(self._builders)

    def add_records(self, group: RecordGroup, ordinals: list[int]) -> None:
        if group.is_typed not in self._builders:
            self._builders[group.is_typed] = create_column_builder(self._root, is_typed=group.is_typed)
        builder = self._builders[group.is_typed]
        self._json_texts[group.is_typed].append(
            make_string_array(group.json_texts) if group.json_texts else pa.nulls(len(ordinals), pa.string())
        )
        builder.add_values(group.records)
        self._ordinals[group.is_typed] += ordinals

    def build_table(self, get_json_text: Callable[[int], bytes]) -> tuple[pa.Table, dict[FieldPath, set[int]]]:
        """Return the rows and, by path, the indexes of the rows with a value that its column cannot represent.

        `get_json_text` maps an ordinal to its record's JSON text, for the rows that columns cannot reproduce.
        """
        tables: list[pa.Table] = []
        unrepresentable: dict[FieldPath, set[int]] = defaultdict(set)
        for is_typed, builder in self._builders.items():
            column, ordinals = builder.build_column(), self._ordinals[is_typed]
            row_offset = sum(map(len, tables))
            for path, row_indexes in column.unrepresentable.items():
                unrepresentable[path].update(row_offset + row_index for row_index in row_indexes)
            rows = make_row_table(column, lambda row_index: get_json_text(ordinals[row_index]))  # noqa: B023
            json_texts = pa.chunked_array(self._json_texts[is_typed])
            if column.lossy_rows:
                json_texts = pc.coalesce(json_texts, rows["_rd_json"])
            rows = rows.set_column(rows.column_names.index("_rd_json"), "_rd_json", json_texts)
            tables.append(rows.append_column("_rd_ordinal", pa.array(ordinals, pa.int64())))
        rows = tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()
        return rows, unrepresentable

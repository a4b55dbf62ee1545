"""The schema and hashes of index files, which have one Parquet row for each line that a read validated.

A read is one attempt to read a source, and `token` identifies it. `digest` is the SHA-256 of the record's canonical
JSON, `assembled_at` is when the record says that it was produced, and `findings` are its validation errors and
warnings. Queries derive each record's status (kept, repeat, conflict and so on) from these rows.

Canonical JSON writes decimals as 64-bit floats. `exact_digest` tells apart the records that differ only in the digits
which that loses. Both leave out the contract's `duplicates.ignore_fields`.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

# Which copy of an id the contract's `duplicates` keeps: the first, the one with the highest `version`, or the last.
KeepRule = Literal["first", "version", "arrival"]
VERSION_TYPE = pa.decimal128(38, 9)
INDEX_SCHEMA = pa.schema(
    [
        ("token", pa.int64()),  # Of the read.
        ("line", pa.int64()),
        ("part", pa.int64()),  # With `ordinal`, locates the record in a rows or quarantine file.
        ("ordinal", pa.int64()),
        ("key", pa.int64()),  # The first 8 bytes of `id_hash`, or else of `digest`, for finding related rows.
        ("id_hash", pa.binary(16)),
        ("id", pa.string()),  # Only if the id passed the schema.
        ("digest", pa.binary(32)),
        # The SHA-256 of the JSON with all digits, or `NO_ROUNDED_DECIMALS`. Null in storage format 1, which lacks it.
        ("exact_digest", pa.binary()),
        ("event_time", pa.int64()),
        ("assembled_at", pa.int64()),
        ("valid", pa.bool_()),
        ("complete", pa.bool_()),
        ("findings", pa.string()),
        ("deleted", pa.string()),  # `expired` or `erased`. The row is then a tombstone.
        ("keep_rule", pa.string()),  # A `KeepRule`. Null without `duplicates`, or without an `id_hash`.
        ("version", VERSION_TYPE),  # The number that `latest_by` names, or its time in microseconds.
    ]
)
NO_ROUNDED_DECIMALS = b""
# Hashes do not compress, and the attempt takes longer than writing the rest of the file.
INDEX_WRITE_OPTIONS: dict[str, Any] = {
    "compression": {name: "none" if name in ("key", "id_hash", "digest") else "zstd" for name in INDEX_SCHEMA.names},
    "use_dictionary": ["token", "part", "exact_digest", "findings", "deleted", "keep_rule"],
    "column_encoding": dict.fromkeys(("line", "ordinal", "event_time", "assembled_at"), "DELTA_BINARY_PACKED"),
    "write_statistics": ["token", "part", "event_time", "findings", "deleted", "keep_rule"],
}
_CANONICAL_ENCODER = msgspec.json.Encoder(order="deterministic")
# Canonical JSON, compact and with sorted keys, is the input to a record's digest.
encode_canonical, encode_canonical_lines = _CANONICAL_ENCODER.encode, _CANONICAL_ENCODER.encode_lines


def conform_index_table(index_rows: pa.Table) -> pa.Table:
    """Return the content of an index file of any storage format with `INDEX_SCHEMA`."""
    for field in INDEX_SCHEMA:
        if field.name not in index_rows.column_names:
            index_rows = index_rows.append_column(field, pa.nulls(len(index_rows), field.type))
    return index_rows.select(INDEX_SCHEMA.names).cast(INDEX_SCHEMA)


def make_digest_array(concatenated_digests: bytes | bytearray) -> pa.Array:
    digest_count = len(concatenated_digests) // 32
    return pa.Array.from_buffers(pa.binary(32), digest_count, [None, pa.py_buffer(concatenated_digests)])


def format_composite_id(parts: Iterable[str]) -> str:
    """Return the text form of an id with several fields, which is a JSON list."""
    return msgspec.json.encode(list(parts)).decode()


def hash_ids(ids: list[str | None]) -> pa.Array:
    """Return the `id_hash` column: the first 16 bytes of each id's SHA-256."""
    digests = make_digest_array(b"".join([sha256((text or "").encode()).digest() for text in ids]))
    hashes = pc.binary_slice(digests, 0, 16)
    return pc.if_else(pa.array([text is None for text in ids]), None, hashes) if None in ids else hashes


def get_lookup_keys(hashes: pa.Array) -> pa.Array:
    """Return the `key` column for id hashes or digests."""
    return pc.binary_slice(hashes, 0, 8).view(pa.int64())

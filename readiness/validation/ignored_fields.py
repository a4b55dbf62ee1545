"""Remove a contract's `duplicates.ignore_fields` from the values that a record's digest (content hash) covers."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

import msgspec

from readiness.contract import Contract
from readiness.contract.schema_tree import Wildcard
from readiness.formats.decoder import RecordGroup
from readiness.formats.field_access import flatten_lists
from readiness.model.exact_numbers import decode_exact_json
from readiness.model.index import encode_canonical

_decode_json = msgspec.json.Decoder().decode


def remove_ignored_fields(contract: Contract, group: RecordGroup) -> RecordGroup:
    """Return a copy of `group` from which only digests may be computed. `group` is not modified.

    A record with a defect has no canonical JSON, and keeps its digest.
    """
    texts = group.digest_inputs
    if group.defects:
        texts = [b"null" if index in group.defects else text for index, text in enumerate(texts)]
    records = list(map(_decode_json, texts))
    _remove_paths(contract, records)
    digest_inputs = list(map(encode_canonical, records))
    for index in group.defects:
        digest_inputs[index] = group.digest_inputs[index]
    exact_records = None
    if group.exact_records:
        exact_records = [
            None if index in group.defects else decode_exact_json(encode_canonical(record))
            for index, record in enumerate(group.exact_records)
        ]
        _remove_paths(contract, exact_records)
    return replace(group, records=records, digest_inputs=digest_inputs, exact_records=exact_records)


def compute_digest(contract: Contract, json_text: bytes) -> bytes:
    """Return the digest that a record has under `contract` if it is within the limits."""
    records = [_decode_json(json_text)]
    _remove_paths(contract, records)
    return sha256(encode_canonical(records[0])).digest()


def _remove_paths(contract: Contract, records: list[Any]) -> None:
    """Modify `records`, which may be invalid and so have any structure."""
    for path in contract.ignored_paths:
        node, parents = contract.schema_tree, records
        for segment in path[:-1]:
            if segment is Wildcard.ITEM:
                parents = flatten_lists(parent for parent in parents if type(parent) is list)
            elif segment is Wildcard.VALUE:
                entries = (entry for parent in parents if type(parent) is dict for entry in parent.items())
                parents = [value for key, value in entries if key not in node.fields]
            else:
                parents = [parent.get(segment) for parent in parents if type(parent) is dict]
            node = node.get_node((segment,))
        for parent in parents:
            if type(parent) is dict:
                parent.pop(path[-1], None)

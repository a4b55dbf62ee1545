"""Compute the keys of stored records under any contract, with the validator that computes those of incoming records.

A record's *keys* are the columns of its index row that depend on the contract's `id` and `duplicates`, such as
`id_hash` and `digest`. A rows file has valid records and a quarantine file rejected lines, each at an `_rd_ordinal`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from readiness.common.tuning import Tuning
from readiness.contract import Contract
from readiness.contract.spec import MAX_DEPTH
from readiness.formats.decoder import get_json_line
from readiness.model.batch import RawBatch
from readiness.model.index import INDEX_SCHEMA
from readiness.model.read import generate_token
from readiness.validation.batch_validator import ValidationOptions
from readiness.validation.row_decoding import encode_records
from readiness.validation.staged_output import validate_to_directory

_LOCATION_COLUMNS = ("token", "line", "part", "ordinal")
_RESULT_COLUMNS = ("event_time", "assembled_at", "valid", "complete", "findings", "deleted")
KEY_COLUMNS = [name for name in INDEX_SCHEMA.names if name not in (*_LOCATION_COLUMNS, *_RESULT_COLUMNS)]


def make_line_batches(token: int, lines: Mapping[int, bytes]) -> Iterator[RawBatch]:
    """Yield `lines`, by line number, as one batch of JSON Lines in which the other lines are blank."""
    if lines:
        line_numbers = range(min(lines), max(lines) + 1)
        data = b"".join([lines.get(number, b"") + b"\n" for number in line_numbers])
        yield RawBatch(token, line_numbers.start, len(line_numbers), data)


def make_content_batches(part: int, content: pa.Table, contract: Contract, *, is_valid: bool) -> Iterator[RawBatch]:
    """Yield a rows or quarantine file that `contract` wrote, with `part` as its token and its ordinals as lines."""
    if is_valid:  # JSON allows a tab exactly where it allows a newline.
        lines = [text.replace(b"\n", b"\t") for text in encode_records(contract.schema_tree, content)]
    else:
        lines = list(map(get_json_line, content["text"].to_pylist()))
    return make_line_batches(part, dict(zip(content["_rd_ordinal"].to_pylist(), lines, strict=True)))


def compute_keys(batches: Iterable[RawBatch], contract: Contract, tuning: Tuning, directory: Path) -> list[Path]:
    """Return index files for `batches`, in which only `token`, `line` and `KEY_COLUMNS` have a meaning."""
    output_directory = directory / f"keys-{generate_token()}"
    output_directory.mkdir()
    options = ValidationOptions(keep_rows=False)
    return validate_to_directory(batches, output_directory, _remove_checks(contract), options, tuning).index_files


@lru_cache(maxsize=8)
def _remove_checks(contract: Contract) -> Contract:
    """Remove the rules, which keys do not depend on, and the limits, which an earlier contract may have had higher."""
    limits = contract.spec.limits.model_copy(
        update={"depth": MAX_DEPTH, "line_bytes": 2**31, "nodes": 2**31, "text": 2**31}
    )
    return replace(contract, spec=contract.spec.model_copy(update={"rules": (), "limits": limits}))

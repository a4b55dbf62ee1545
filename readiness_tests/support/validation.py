"""Helpers that run `BatchValidator` directly. Status resolution and the report would dominate a small `check`."""

import copy
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from readiness import load_contract
from readiness.model.batch import RawBatch
from readiness.model.finding import Finding, decode_findings
from readiness.query.kept_rows import encode_json_lines
from readiness.scaffold.demo.cases import build_case_reads, load_cases
from readiness.validation.batch_validator import BatchValidator, ValidationOptions


@dataclass
class ValidatedRecord:
    """The index entry of one record and, if it is valid, its stored row."""

    valid: bool
    findings: tuple[Finding, ...]
    id: str | None
    digest: bytes
    event_time: int | None
    row: dict | None = None
    exported_line: bytes | None = None  # Its line in a JSON-lines export.

    @property
    def codes(self):
        return sorted(finding.code for finding in self.findings)

    @property
    def codes_by_path(self):
        """The code of each finding, by field path."""
        return {finding.path: finding.code for finding in self.findings}


def make_contract(schema, **spec):
    """Load a contract that has `schema` and the given `contract.yaml` keys."""
    with TemporaryDirectory() as directory:
        Path(directory, "schema.json").write_text(json.dumps(schema))
        Path(directory, "contract.json").write_text(json.dumps({"schema": "schema.json", **spec}))
        return load_contract(Path(directory, "contract.json"))


def make_object_schema(**properties):
    """Return the schema of an object with `properties`."""
    return {"type": "object", "properties": properties}


def encode_line(record):
    """Encode `record` as JSON, unless it is already bytes."""
    return record if isinstance(record, bytes) else json.dumps(record).encode()


@cache
def _get_validator(contract, use_typed_decoder):
    return BatchValidator(contract, ValidationOptions(use_typed_decoder=use_typed_decoder))


def validate_records(contract, records, *, use_typed_decoder=True):
    """Validate records or raw lines. Return a `ValidatedRecord` for each, or None for a damaged line."""
    batch = RawBatch(1, 0, len(records), b"".join(encode_line(record) + b"\n" for record in records))
    result = _get_validator(contract, use_typed_decoder).validate_batches([batch])
    validated_records = [None] * len(records)
    for entry in result.index.to_pylist():
        validated_records[entry["line"]] = ValidatedRecord(
            entry["valid"], decode_findings(entry["findings"]), entry["id"], entry["digest"], entry["event_time"]
        )
    if result.rows:
        rows = pq.ParquetFile(pa.BufferReader(result.rows)).read(use_threads=False)
        numbered_rows = rows.append_column("_rd_line", rows["_rd_ordinal"])
        exported_lines = encode_json_lines(contract.schema_tree, numbered_rows).split(b"\n")
        for row, line in zip(_cast_timestamps_to_integers(rows).to_pylist(), exported_lines[:-1], strict=True):
            validated_record = validated_records[row.pop("_rd_ordinal")]
            validated_record.row, validated_record.exported_line = row, line
    return validated_records


def _cast_timestamps_to_integers(rows):
    """Cast timestamps to integers, because `datetime` has a smaller range than a timestamp column."""

    def convert_type(arrow_type):
        if pa.types.is_struct(arrow_type):
            return pa.struct([(field.name, convert_type(field.type)) for field in arrow_type])
        if pa.types.is_map(arrow_type):
            return pa.map_(pa.string(), convert_type(arrow_type.item_type))
        if pa.types.is_list(arrow_type):
            return pa.list_(convert_type(arrow_type.value_type))
        return pa.int64() if pa.types.is_timestamp(arrow_type) else arrow_type

    return rows.cast(pa.schema([(field.name, convert_type(field.type)) for field in rows.schema]))


def validate_record(contract, record):
    return validate_records(contract, [record])[0]


def normalize_json(line):
    """Return text that is equal for two lines if and only if their values and types are, ignoring `_rd_` keys."""
    value = {key: item for key, item in json.loads(line).items() if not key.startswith("_rd_")}
    return json.dumps(value, sort_keys=True)


@cache
def load_timing_contract():
    """Load the bundled `timing` contract."""
    return load_contract("timing")


_load_cached_cases = cache(load_cases)


def make_timing_record(changes=None):
    """Return the valid base record of the demo cases, with `changes` applied by paths such as `stages.0.at_ms`."""
    return build_case_reads({"set": copy.deepcopy(changes or {})}, _load_cached_cases()[0])[0]["records"][0]

"""Write the files of `assess -o`: the training data, the holdout, its labels, and a manifest.

Each file has only running examples, in order of decision time, since the order of ingestion can reveal an outcome. The
Parquet files do not name their commit, so that `train.parquet` keeps its hash while the ledger grows.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from readiness.common.errors import UsageError
from readiness.common.hashing import hash_file
from readiness.common.output_files import write_atomically, write_parquet
from readiness.contract.expressions.engine import quote_identifier
from readiness.contract.schema_tree import TIMESTAMP_TYPE
from readiness.model.assessment import Assessment
from readiness.prediction.examples import Examples
from readiness.prediction.feature_joins import FeatureJoin

MANIFEST_FILE = "manifest.json"
FILE_NAMES = ("train.parquet", "holdout.parquet", "holdout_labels.parquet", MANIFEST_FILE)
_MANIFEST_FORMAT = "readiness-assessment-1"
_MEMORY_LIMIT_BYTES = 400_000_000

_Columns = dict[pa.Field, str]  # The SQL of each column.


def require_replaceable_directory(directory: Path) -> None:
    """Raise UsageError if writing to `directory` would replace a file that no earlier assessment wrote."""
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"cannot write {directory}: it exists, and is not a directory")
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((directory / MANIFEST_FILE).read_bytes())["format"] == _MANIFEST_FORMAT:
            return
    if name := next((name for name in FILE_NAMES if (directory / name).exists()), None):
        raise UsageError(
            f"cannot write {directory / name}: it exists, and is not from an earlier `assess`; choose another directory"
        )


def write_example_files(examples: Examples, joins: list[FeatureJoin], assessment: Assessment, directory: Path) -> None:
    """Write the files. None replaces an earlier one until all have been written."""
    keys: _Columns = {pa.field("_rd_id", pa.string()): "id"}
    keys[pa.field("_rd_decision_time", TIMESTAMP_TYPE)] = "decision_time"
    features, labels = _list_feature_columns(examples, joins), _list_label_columns(examples)
    contents = (
        (keys | features | labels, "not is_holdout and state in ('settled', 'censored')"),
        (keys | features, "is_holdout"),
        (keys | labels, "is_holdout"),
    )
    _create_output_rows(examples, joins)
    entries: dict[str, Any] = {}
    with ExitStack() as open_files:
        for name, (columns, condition) in zip(FILE_NAMES, contents, strict=False):
            file = open_files.enter_context(write_atomically(directory / name))
            row_count = write_parquet(file, pa.schema(list(columns)), _scan_rows(examples, columns, condition))
            file.flush()
            with Path(file.name).open("rb") as written_file:
                entries[name] = {"rows": row_count, "sha256": hash_file(written_file)}
        manifest = {
            "format": _MANIFEST_FORMAT,
            **assessment.model_dump(mode="json", exclude={"files"}),
            "from": examples.report.days[0].day.isoformat(),
            "to": examples.report.days[-1].day.isoformat(),
            "settings": examples.view.settings.definition,
            "contracts": {name: contract.sha256 for name, contract in examples.view.contracts.items()},
            "files": entries,
        }
        file = open_files.enter_context(write_atomically(directory / MANIFEST_FILE))
        file.write(json.dumps(manifest, indent=2).encode() + b"\n")


def _create_output_rows(examples: Examples, joins: list[FeatureJoin]) -> None:
    """Run each join as its own statement: DuckDB cannot spill several joins and a sort of wide rows at once."""
    session, sources = examples.session, [join.table_name for join in joins]
    if examples.columns.feature_cutoff:
        sources.append("(select row_index, own_features from example_records)")
        sources += ["earlier_features"] if examples.view.has_versions else []
    session.raise_memory_limit(_MEMORY_LIMIT_BYTES)
    session.execute("create table output_rows as from examples where is_running")
    for source in sources:
        session.execute(f"create or replace table output_rows as from output_rows left join {source} using (row_index)")


def _list_feature_columns(examples: Examples, joins: list[FeatureJoin]) -> _Columns:
    cutoff = examples.columns.feature_cutoff
    own_fields = [field for field in cutoff.columns.schema if not field.name.startswith("_rd_")] if cutoff else []
    columns = {field: f"own_features.{quote_identifier(field.name)}" for field in own_fields}
    if examples.view.has_versions:
        columns |= {
            field: f"if(has_earlier_version, earlier_features.{quote_identifier(field.name)}, {columns[field]})"
            for field in own_fields
            if field.name not in examples.columns.offset_dated_columns
        }
    for join in joins:
        columns |= {field: quote_identifier(field.name) for field in join.schema}
    return columns


def _list_label_columns(examples: Examples) -> _Columns:
    columns = {
        pa.field("_rd_label", pa.bool_() if examples.columns.is_binary else pa.float64()): "label",
        pa.field("_rd_outcome_state", pa.string()): "state",
        pa.field("_rd_outcome_time", TIMESTAMP_TYPE): "outcome_time",
    }
    if examples.view.settings.duration:
        columns[pa.field("_rd_duration", pa.duration("us"))] = "duration"
        columns[pa.field("_rd_ended", pa.bool_())] = "ended"
    return columns


def _scan_rows(examples: Examples, columns: _Columns, condition: str) -> Iterator[pa.Table]:
    sql = f"""select {", ".join(columns.values())} from output_rows where {condition}
              order by decision_time, id, digest, row_index"""
    for batch in examples.session.fetch_batches(sql):
        yield pa.table(batch.columns, [field.name for field in columns])

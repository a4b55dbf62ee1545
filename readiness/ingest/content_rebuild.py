"""Rebuild damaged rows and quarantine files from their sources, as the intact index describes them.

An index row describes one validated line, identified by `line` and by the `token` of its read (one attempt to read a
source). Its `part` and `ordinal` locate the content in a `rows` file (valid records) or a `quarantine` file (rejected
lines), and `digest` is the hash of that content. A deleted record has no content.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.ingest.read_reproduction import ReproductionError
from readiness.model.ledger_rows import DataFile
from readiness.model.read import generate_token
from readiness.storage.duckdb_session import DuckDBSession
from readiness.validation.parquet_encoding import encode_parquet
from readiness.validation.staged_output import StagedOutput

_SELECT_CONTENT_ROWS = "from intact_rows where part = $part and valid = $is_valid and deleted is null"


def list_content_tokens(session: DuckDBSession, file: DataFile) -> list[int]:
    """Return the tokens of the reads with content in `file`, according to the session's index view `intact_rows`."""
    rows = session.fetch_rows(f"select distinct token {_SELECT_CONTENT_ROWS}", _get_parameters(file))
    return [token for (token,) in rows]


def rebuild_content_files(
    session: DuckDBSession, files: Sequence[DataFile], staged: StagedOutput
) -> dict[DataFile, Path]:
    """Return a local replacement for each of `files`. `staged` has their reads, validated again.

    Raises:
        ReproductionError: If a line's digest or validity differs from that in the session's `intact_rows`.
    """
    session.create_parquet_view("reproduced_rows", staged.index_files)
    replacements = {}
    for file in files:
        locations = session.fetch_table(
            f"""select stored.ordinal, reproduced.part as staged_part, reproduced.ordinal as staged_ordinal
                from ({_SELECT_CONTENT_ROWS}) as stored
                left join reproduced_rows as reproduced using (token, line, digest, valid)""",
            _get_parameters(file),
        )
        if locations["staged_part"].null_count:
            raise ReproductionError("the source now validates to other records than the index has")
        staged_files = staged.row_files if file.kind == "rows" else staged.quarantine_files
        replacements[file] = staged.directory / f"{generate_token()}.parquet"
        replacements[file].write_bytes(encode_parquet(_collect_rows(locations, staged_files)))
    return replacements


def _get_parameters(file: DataFile) -> dict[str, object]:
    return {"part": file.part, "is_valid": file.kind == "rows"}


def _collect_rows(locations: pa.Table, staged_files: Mapping[int, Path]) -> pa.Table:
    """Return the staged rows that `locations` selects, with the ordinals of the stored index."""
    tables = []
    for part in pc.unique(locations["staged_part"]).to_pylist():
        part_locations = locations.filter(pc.field("staged_part") == part)
        rows = pq.read_table(staged_files[part], partitioning=None)
        rows = rows.take(pc.index_in(part_locations["staged_ordinal"], rows["_rd_ordinal"].combine_chunks()))
        column_index = rows.schema.get_field_index("_rd_ordinal")
        tables.append(rows.set_column(column_index, "_rd_ordinal", part_locations["ordinal"]))
    return pa.concat_tables(tables).sort_by("_rd_ordinal")

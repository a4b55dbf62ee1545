"""Read a file of entities, in any input format, as Arrow tables.

No contract describes it, so a text format is read twice, first for its types. A line that cannot be read is an error,
because the output has one row for each entity.
"""

import shutil
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.common.errors import UsageError
from readiness.config.format_settings import FormatSettings
from readiness.contract import Contract
from readiness.contract.schema_tree import WIDE_INTEGER_TYPE
from readiness.contract.schemas import SchemaDocument
from readiness.contract.spec import ContractSpec, RecordLimits
from readiness.formats.delimited.cells import CELL_PATTERNS
from readiness.formats.delimited.decoder import BATCH_FORMAT, CsvBatch
from readiness.formats.registry import find_format_name
from readiness.model.batch import RawBatch
from readiness.sources.file_content import read_file_batches, start_read
from readiness.sources.source_file import SourceFile

_PARQUET_BATCH_ROWS = 20_000
_LIMITS = RecordLimits(line_bytes=1 << 25)
_CODE_PATTERN = r"^\d+[eE]\d+$"  # Such as 2E3. Programs write a number with a point, or with a sign in its exponent.
# A CSV column gets the first type that fits all its cells.
_CELL_TYPES = (
    (pa.int64(), "integer"),
    (WIDE_INTEGER_TYPE, "integer"),
    (pa.float64(), "point_number"),
    (pa.bool_(), "boolean"),
)


def read_entity_file(path: Path, settings: FormatSettings, text_columns: Collection[str]) -> Iterator[pa.Table]:
    """Yield at least one table, all with one schema. In CSV, `text_columns` stay text even if they look like numbers.

    Raises:
        UsageError: If the file is missing, or any of it cannot be read.
    """
    if not path.is_file():
        raise UsageError(f"cannot read {path}: {'it is not a regular file' if path.exists() else 'no such file'}")
    file = SourceFile.from_path(path)
    match settings.format or find_format_name(path.name):
        case "parquet":
            return _read_parquet(file)
        case "csv" | "tsv":
            return _read_csv(file, settings, text_columns)
    return _read_json(file, settings)


def _read_parquet(file: SourceFile) -> Iterator[pa.Table]:
    content: BufferedIOBase
    with ExitStack() as resources:
        if file.compression_suffix:  # The reader needs to seek.
            content = resources.enter_context(TemporaryFile())
            shutil.copyfileobj(resources.enter_context(closing(file.open_stream())), content)
        else:
            content = resources.enter_context(file.open())
        try:
            parquet_file = pq.ParquetFile(content, pre_buffer=False, buffer_size=1 << 20)
            yield parquet_file.schema_arrow.empty_table()
            for batch in parquet_file.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False):
                yield pa.table(batch)
        except pa.ArrowException, OSError:
            raise UsageError(f"cannot read {file.name}: it is not Parquet, or is truncated or corrupt") from None


def _read_batches(file: SourceFile, settings: FormatSettings) -> Iterator[RawBatch]:
    contract = Contract("entities", ContractSpec(limits=_LIMITS), (SchemaDocument(True, "2020-12"),))
    stream = file.open_stream()
    read = yield from read_file_batches(file, stream, start_read(file, stream, settings), contract)
    if read.damaged_line_count:
        raise _make_line_error(file, read.damaged_line_numbers[0], read.hint or "it is damaged")
    if read.state in ("missing", "unreadable"):
        raise UsageError(f"cannot read {file.name}: {read.hint or read.state}")


def _make_line_error(file: SourceFile, line_number: int, cause: str) -> UsageError:
    return UsageError(f"cannot read line {line_number} of {file.name}: {cause}")


def _read_csv(file: SourceFile, settings: FormatSettings, text_columns: Collection[str]) -> Iterator[pa.Table]:
    def convert_cells(cells: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray:
        return (pc.replace_substring(cells, ",", ".") if arrow_type == pa.float64() else cells).cast(arrow_type)

    def fits_type(cells: pa.ChunkedArray, arrow_type: pa.DataType, kind: str) -> bool:
        pattern = CELL_PATTERNS["comma_number" if (kind, settings.csv.decimal) == ("point_number", ",") else kind]
        matches = pc.and_not(pc.match_substring_regex(cells, pattern), pc.match_substring_regex(cells, _CODE_PATTERN))
        if pc.all(matches, min_count=0).as_py():
            with suppress(pa.ArrowInvalid):  # An integer is out of range.
                convert_cells(cells, arrow_type)
                return True
        return False

    candidates: dict[str, list[tuple[pa.DataType, str]]] = {name: [] for name in text_columns}
    has_rows = False
    for table in _read_cells(file, settings):
        has_rows = True
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if cells.null_count < len(cells):
                candidates[name] = [entry for entry in candidates.get(name, _CELL_TYPES) if fits_type(cells, *entry)]
    if not has_rows:
        raise UsageError(f"{file.name} has no rows")
    types = {name: entries[0][0] for name, entries in candidates.items() if entries}
    for table in _read_cells(file, settings):
        columns = zip(table.column_names, table.columns, strict=True)
        yield pa.table(
            [convert_cells(cells, types.get(name, pa.string())) for name, cells in columns], table.column_names
        )


def _read_cells(file: SourceFile, settings: FormatSettings) -> Iterator[pa.Table]:
    null_values = settings.csv.null_values if isinstance(settings.csv.null_values, dict) else {}
    for batch in _read_batches(file, settings):
        if batch.format_name != BATCH_FORMAT:
            raise _make_line_error(file, batch.first_line, f"it is longer than {_LIMITS.line_bytes:,} bytes")
        csv_batch = CsvBatch.from_data(batch.data)
        rows, names = csv_batch.parse_rows(), csv_batch.layout.names
        if rows.damage_hints:
            position, hint = min(rows.damage_hints.items())
            raise _make_line_error(file, batch.first_line + position, hint)
        columns = [
            pc.if_else(pc.is_in(cells, pa.array(null_values[name], pa.string())), None, cells)
            if name in null_values
            else cells
            for name, cells in zip(names, rows.columns, strict=True)
        ]
        yield pa.table(columns, list(names))


def _read_json(file: SourceFile, settings: FormatSettings) -> Iterator[pa.Table]:
    schema = pa.schema([])
    for records in _decode_records(file, settings):
        for name in dict.fromkeys(key for record in records for key in record):
            field = pa.field(name, _build_column(file, records, name).type)
            try:
                schema = pa.unify_schemas([schema, pa.schema([field])], promote_options="permissive")
            except pa.ArrowException:
                raise _make_column_error(file, name) from None
    if not schema.names:
        raise UsageError(f"{file.name} has no rows")
    for records in _decode_records(file, settings):
        yield pa.table([_build_column(file, records, field.name, field.type) for field in schema], schema=schema)


def _build_column(
    file: SourceFile, records: list[dict[str, object]], name: str, arrow_type: pa.DataType | None = None
) -> pa.Array:
    try:
        return pa.array([record.get(name) for record in records], arrow_type)
    except pa.ArrowException, OverflowError:
        raise _make_column_error(file, name) from None


def _make_column_error(file: SourceFile, name: str) -> UsageError:
    return UsageError(f"cannot read {file.name}: `{name}` has values of several types, or an integer that is too large")


def _decode_records(file: SourceFile, settings: FormatSettings) -> Iterator[list[dict[str, object]]]:
    decode = msgspec.json.Decoder(dict[str, object]).decode
    for batch in _read_batches(file, settings):
        records = []
        for line_number, line in enumerate(batch.data.split(b"\n"), batch.first_line):
            if text := line.removeprefix(BOM_UTF8).strip():
                try:
                    records.append(decode(text))
                except ValueError, RecursionError, msgspec.DecodeError:
                    raise _make_line_error(file, line_number, "it is not a JSON object") from None
        yield records

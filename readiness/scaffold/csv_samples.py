"""Read CSV samples for `readiness init`, which has no schema yet to give their cells types.

A first pass profiles the text of each column, and chooses the types and the `csv` settings. A second pass reads the
records with those, as an ingest would. A *null marker* is a text such as NA that commonly stands for no value.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.errors import UsageError
from readiness.common.text import join_truncated, split_words
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS, CsvSettings, FormatSettings
from readiness.contract.spec import ContractSpec, RecordLimits
from readiness.contract.suggestions.document_editor import format_yaml_value
from readiness.formats.base import SplitOptions
from readiness.formats.delimited.cells import CELL_PATTERNS, NULL_MARKERS
from readiness.formats.delimited.decoder import BATCH_FORMAT, CsvBatch, CsvDecoder
from readiness.formats.delimited.format import CSV_FORMAT, TSV_FORMAT, DelimitedFormat
from readiness.formats.delimited.header import Header, HeaderError, is_data_like
from readiness.formats.delimited.rows import ENCODING_HINT, TOTALS_HINT
from readiness.formats.registry import find_format_name
from readiness.model.batch import RawBatch
from readiness.model.read import Read
from readiness.scaffold.sample_reading import list_file_notes, make_sample_contract
from readiness.sources.file_content import read_file_batches
from readiness.sources.source_file import SourceFile

# The inferred contract raises `limits.text` if the samples need it.
_SPEC = ContractSpec(limits=RecordLimits(text=RecordLimits().line_bytes))
_AMOUNT = r"^[^\pL\d+]{0,2}(0[.,]|[1-9])\d*([.,' \x{a0}\x{202f}]\d{3})*([.,]\d+)?[^\pL\d]{0,2}$"
_NESTED_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*){1,8}")
_MAX_LISTED_COLUMNS = 8


@dataclass(frozen=True)
class CsvSamples:
    settings: CsvSettings  # With these, and a schema inferred from the records, an ingest reads the same.
    read_records: Callable[[Path], Iterator[dict[str, Any]]]  # Reads one of the samples, as often as needed.
    notes: list[str]


def read_csv_samples(paths: Sequence[Path], settings: FormatSettings = DEFAULT_FORMAT_SETTINGS) -> CsvSamples:
    """Return the typed records of the CSV or TSV files `paths`. Whatever `settings.csv` sets is not inferred."""
    files, given_settings = list(map(SourceFile.from_path, paths)), settings.csv.model_dump(exclude_unset=True)
    profile, notes = _SampleProfile(files, settings), []
    if "encoding" not in given_settings and profile.has_invalid_text and not profile.has_non_ascii_text:
        given_settings["encoding"] = "cp1252"
        notes.append("The samples are not UTF-8, and were read as cp1252. If accents are wrong, edit `csv.encoding`.")
        profile = _SampleProfile(files, settings.model_copy(update={"csv": CsvSettings(**given_settings)}))
    if "skip_totals" not in given_settings and profile.has_totals:
        given_settings["skip_totals"] = True
        notes.append("Skipped the rows of totals, such as `Total,,15` (`csv.skip_totals`).")
        profile = _SampleProfile(files, settings.model_copy(update={"csv": CsvSettings(**given_settings)}))
    if "skip_rows" not in given_settings:
        _require_header_names([header for _, header in profile.headers])
    if "" in profile.columns and "integer" in profile.columns[""].kinds:  # The row numbers of a data frame.
        del profile.columns[""]
    decimal = given_settings.get("decimal") or _select_decimal(list(profile.columns.values()))
    types = {name: column.select_type(decimal) for name, column in profile.columns.items()}
    null_values = given_settings.get("null_values", _select_null_values(profile.columns, types))
    for name, column in profile.columns.items():
        is_dotted_version = split_words(name)[-1:] == ["version"] and "integer" not in column.kinds  # 1.10 is not 1.1.
        if (is_dotted_version and types[name] == "number") or not column.markers <= set(
            _get_null_values(null_values, name)
        ):
            types[name] = "string"
    inferred = {"delimiter": profile.select_delimiter(), "decimal": decimal, "null_values": null_values}
    csv = CsvSettings.model_validate(inferred | given_settings)
    decoder = CsvDecoder(make_sample_contract(_SPEC, _build_schema(types)), use_typed_decoder=False)
    notes += [*_describe_choices(profile, types, csv), *list_file_notes(profile.reads)]
    return CsvSamples(csv, partial(_read_records, settings.model_copy(update={"csv": csv}), decoder), notes)


@dataclass
class _ColumnProfile:
    kinds: set[str] = field(default_factory=lambda: set(CELL_PATTERNS))  # Those that every value so far has.
    markers: set[str] = field(default_factory=set)
    value_count: int = 0  # Each counts once in a batch.
    amount_count: int = 0  # The values that are numbers, or would be without their separators, signs or units.
    has_two_letter_codes: bool = False  # Among which NA is Namibia, or North America.

    def add_cells(self, cells: pa.Array, markers: Sequence[str]) -> None:
        values = pc.unique(pc.utf8_trim_whitespace(cells)).drop_null()
        is_empty = pc.is_in(values, pa.array(["", *markers]))
        self.markers.update(filter(None, values.filter(is_empty).to_pylist()))
        values = values.filter(pc.invert(is_empty))
        self.value_count += len(values)
        self.amount_count += pc.match_substring_regex(values, _AMOUNT).true_count
        self.has_two_letter_codes |= bool(pc.match_substring_regex(values, "^[A-Z]{2}$").true_count)
        self.kinds = {
            kind for kind in self.kinds if not pc.match_substring_regex(values, CELL_PATTERNS[kind]).false_count
        }

    def select_type(self, decimal: str) -> str:
        if self.value_count and ("point_number" if decimal == "." else "comma_number") in self.kinds:
            return "number"  # Each cell keeps its spelling, from which inference tells the integers.
        return "boolean" if self.value_count and "boolean" in self.kinds else "string"


class _SampleProfile:
    """The result of the first pass."""

    def __init__(self, files: list[SourceFile], settings: FormatSettings) -> None:
        self.columns: dict[str, _ColumnProfile] = defaultdict(_ColumnProfile)
        self.headers: list[tuple[DelimitedFormat, Header]] = []
        self.has_invalid_text = self.has_non_ascii_text = self.has_totals = False
        self.reads: list[Read] = []
        self._settings = settings
        for file in files:
            file_format = _get_format(file, settings)
            with closing(file.open_stream()) as stream, suppress(HeaderError):  # The read reports it.
                options = SplitOptions(0, 1, _SPEC.limits, settings=settings)
                self.headers.append((file_format, file_format.read_header(stream, options)))
            self._add_file(file)

    def select_delimiter(self) -> str | None:
        """Return the delimiter of every file, unless it is the default. An ingest finds it without the setting too."""
        delimiters = {header.dialect.delimiter for _, header in self.headers}
        defaults = {file_format.default_delimiter for file_format, _ in self.headers}
        return delimiters.pop() if len(delimiters) == 1 and delimiters != defaults else None

    def _add_file(self, file: SourceFile) -> None:
        batches = _read_batches(file, self._settings)
        damage = Read(file.name)
        try:
            while True:
                damage = self._add_batch(next(batches), damage)
        except StopIteration as stop:  # The generator returns the completed read.
            read: Read = stop.value.add_damaged_lines(damage.damaged_line_count, damage.damaged_line_numbers)
        hint = read.hint or damage.hint
        self.has_invalid_text |= hint == ENCODING_HINT
        self.reads.append(replace(read, hint=hint))

    def _add_batch(self, batch: RawBatch, damage: Read) -> Read:
        """Profile the cells of `batch`, and return `damage` with its damaged lines."""
        if batch.format_name != BATCH_FORMAT:
            return replace(damage, hint=damage.hint or f"line {batch.first_line} exceeds `limits.line_bytes`")
        csv_batch = CsvBatch.from_data(batch.data)
        rows, null_values = csv_batch.parse_rows(), self._settings.csv.null_values
        for name, cells in zip(csv_batch.layout.names, rows.columns, strict=True):
            self.columns[name].add_cells(cells, [*NULL_MARKERS, *_get_null_values(null_values, name)])
            self.has_non_ascii_text |= bool(pc.string_is_ascii(cells).false_count)
        self.has_invalid_text |= ENCODING_HINT in rows.damage_hints.values()
        self.has_totals |= rows.diagnose_last_row() == TOTALS_HINT
        positions = sorted(rows.damage_hints)
        damage = damage.add_damaged_lines(len(positions), [batch.first_line + position for position in positions])
        return replace(
            damage, hint=damage.hint or (rows.damage_hints[positions[0]] if positions else rows.diagnose_last_row())
        )


def _require_header_names(headers: list[Header]) -> None:
    if header := next((header for header in headers if any(map(is_data_like, header.names))), None):
        raise UsageError(
            f"Line {header.line_number} would be the header, but has a number or a date. A CSV file needs a header; "
            f"if that line is one, set `csv.skip_rows` to {header.line_number - 1}."
        )


def _select_decimal(columns: list[_ColumnProfile]) -> str:
    """Return "," if some column needs it and none needs ".". A column such as 1,234 is no evidence of either."""
    kinds = [column.kinds for column in columns if column.kinds.isdisjoint({"integer", "grouped_integer"})]
    counts = Counter(kind for column_kinds in kinds for kind in column_kinds)
    return "," if counts["comma_number"] > counts["point_number"] else "."


def _select_null_values(columns: dict[str, _ColumnProfile], types: dict[str, str]) -> list[str] | dict[str, list[str]]:
    """Return the markers of the columns that are not text: for all columns, or by column if one may also be a value."""
    markers = {marker for name, column in columns.items() if types[name] != "string" for marker in column.markers}
    markers_by_name = {}
    is_ambiguous = False
    for name, column in columns.items():
        if types[name] != "string":
            markers_by_name[name] = sorted(markers)
            continue
        possible_values = column.markers & {"None"} | ({"NA"} if column.has_two_letter_codes else set())
        is_ambiguous |= not markers.isdisjoint(possible_values)
        if text_markers := markers & column.markers - possible_values:
            markers_by_name[name] = sorted(text_markers)
    return markers_by_name if is_ambiguous else sorted(markers)


def _get_null_values(null_values: list[str] | dict[str, list[str]], column_name: str) -> list[str]:
    return null_values.get(column_name, []) if isinstance(null_values, dict) else null_values


def _describe_choices(profile: _SampleProfile, types: dict[str, str], csv: CsvSettings) -> Iterator[str]:
    text_columns = {name: column for name, column in profile.columns.items() if types[name] == "string"}
    markers_by_name = {
        name: column.markers.intersection(_get_null_values(csv.null_values, name))
        for name, column in profile.columns.items()
    }
    if markers := set[str]().union(*markers_by_name.values()):
        names = [name for name in text_columns if markers_by_name[name]]
        scope = f", also in the text of {_list_columns(names)}" if names else ""
        is_by_column = isinstance(csv.null_values, dict)
        exception = " It lists the columns, since in others that may be a value." if is_by_column else ""
        yield f"Read {', '.join(sorted(markers))} as null (`csv.null_values`){scope}.{exception}"
    if csv.decimal == ",":
        yield "Read the comma as the decimal separator (`csv.decimal`)."
    if names := [name for name, column in text_columns.items() if 2 * column.amount_count > column.value_count]:
        yield (
            f"Kept {_list_columns(names)} as text: most cells look like numbers, but some have a leading zero, a unit, "
            "other text, or a separator that may group thousands. For numbers, give the type `number` and, for a "
            "decimal comma, set `csv.decimal`."
        )
    if header := next((header for _, header in profile.headers if header.line_number > 1), None):
        yield f"The header is on line {header.line_number}, with {_list_columns(list(header.names))}."
    if settings := csv.model_dump(exclude_defaults=True):
        yield f"The settings are `csv: {format_yaml_value(settings)}`."


def _list_columns(names: list[str]) -> str:
    return join_truncated([f"`{name}`" for name in names], _MAX_LISTED_COLUMNS)


def _build_schema(types: dict[str, str]) -> dict[str, Any]:
    """Return a schema that gives each column its type. `a.b` is nested, unless `a` is a column too."""
    root: dict[str, Any] = {"type": "object", "properties": {}, "required": []}
    for name, type_name in types.items():
        keys, parent = name.split(".") if _NESTED_NAME.fullmatch(name) else [name], root
        if any(".".join(keys[:count]) in types for count in range(1, len(keys))):
            keys = [name]
        for key in keys[:-1]:
            if key not in parent["properties"]:
                parent["properties"][key] = {"type": "object", "properties": {}, "required": []}
                parent["required"].append(key)
            parent = parent["properties"][key]
        parent["properties"][keys[-1]] = {"type": [type_name, "null"]}
    return root


def _get_format(file: SourceFile, settings: FormatSettings) -> DelimitedFormat:
    return TSV_FORMAT if (settings.format or find_format_name(file.name)) == TSV_FORMAT.name else CSV_FORMAT


def _read_batches(file: SourceFile, settings: FormatSettings) -> Generator[RawBatch, None, Read]:
    read = Read(file.name, format_settings=_get_format(file, settings).resolve_settings(settings, b"").to_stored())
    return read_file_batches(file, file.open_stream(), read, make_sample_contract(_SPEC))


def _read_records(settings: FormatSettings, decoder: CsvDecoder, path: Path) -> Iterator[dict[str, Any]]:
    """Yield the records, but for those that no contract could accept: with two values for one name, or over a limit."""
    for batch in _read_batches(SourceFile.from_path(path), settings):
        for chunk in decoder.decode_chunks(batch.data) if batch.format_name == BATCH_FORMAT else ():
            for group in chunk.groups:
                yield from (record for index, record in enumerate(group.records) if index not in group.defects)

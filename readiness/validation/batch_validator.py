"""Validation of raw batches against a contract.

A record passes through three steps (limits, schema, rules) and stops at the first that rejects it. A list of batches
produces one *part*: an index entry for every parsed record, a row for every valid one, and optionally the source text
of the rejected ones. The *ordinal* of a line is its 0-based index in the part.

An *index entry* is a record's id, content hash, timestamps and *findings* (validation results). A *read* is one attempt
to read a source, and its *token* is a random id. A *damaged* line cannot be parsed. A batch's *delivery context* is the
constraints that its file's manifest declares, such as a time window.
"""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.record_times import is_format_3_time
from readiness.contract import Contract
from readiness.contract.schema_tree import FieldPath
from readiness.formats.decoder import DecodedChunk, Decoder, RecordGroup
from readiness.formats.registry import get_format
from readiness.model.batch import RawBatch
from readiness.model.day_statistics import RowStatistics, StatisticsOptions
from readiness.model.finding import Finding, encode_findings, make_core_finding
from readiness.model.index import INDEX_SCHEMA, VERSION_TYPE
from readiness.model.read import MAX_DAMAGED_LINE_NUMBERS, generate_token
from readiness.validation.batch_builders import TIME_FIELDS, IndexBuilder, RowBuilder
from readiness.validation.column_builders import describe_column_values
from readiness.validation.epoch_units import find_wrong_time_units
from readiness.validation.exact_records import compute_exact_digests, reject_rounded_fractions
from readiness.validation.extension import load_validation_extensions
from readiness.validation.ignored_fields import remove_ignored_fields
from readiness.validation.key_fields import extract_ids, extract_raw_times, find_rejected_ids, parse_time_field
from readiness.validation.parquet_encoding import encode_parquet
from readiness.validation.row_decoding import get_record_array
from readiness.validation.row_statistics import compute_row_statistics
from readiness.validation.rules import RuleLimitError, apply_rules
from readiness.validation.schema_validator import SchemaValidator
from readiness.validation.versions import parse_versions
from readiness.validation.wide_integers import WidenedRows, widen_rows

_RowFindings = list[tuple[Finding, set[int]]]  # Each finding with the indexes of the rows that have it.


@dataclass(frozen=True)
class ValidationOptions:
    keep_rows: bool = True
    quarantine: bool = False  # Whether to keep the source text of rejected records.
    use_typed_decoder: bool = True
    reject_over_limit: bool = False  # Whether a rule that exceeds a limit rejects its record, and raises no error.
    statistics: StatisticsOptions | None = None  # Set to compute the statistics of each part's rows.
    reject_format_3_times: bool = False  # To reproduce the result of a commit in an earlier storage format.


@dataclass
class BatchSummary:
    """The counts that one batch contributes to its read."""

    read_token: int
    parsed_line_count: int = 0
    damaged_line_count: int = 0
    damaged_line_numbers: list[int] = field(default_factory=list)  # At most `MAX_DAMAGED_LINE_NUMBERS`.
    hint: str | None = None  # The probable cause of the first damaged line.
    event_time_count: int = 0
    out_of_order_count: int = 0

    def add_chunk(self, chunk: DecodedChunk, first_line_number: int) -> None:
        self.parsed_line_count += sum(len(group.records) for group in chunk.groups) + len(chunk.limit_violations)
        if not self.damaged_line_count:
            self.hint = chunk.damage_hint
        reported_positions = chunk.damaged_positions[: MAX_DAMAGED_LINE_NUMBERS - len(self.damaged_line_numbers)]
        self.damaged_line_numbers += [first_line_number + position for position in reported_positions]
        self.damaged_line_count += len(chunk.damaged_positions)


@dataclass
class ValidationResult:
    """One part. `rows` and `quarantine` are the contents of Parquet files."""

    part: int  # The part's unique id.
    index: pa.Table
    summaries: list[BatchSummary]
    rows: bytes | None = None
    quarantine: bytes | None = None
    row_statistics: RowStatistics | None = None


class _DecodedBatch(NamedTuple):
    raw_batch: RawBatch
    decoder: Decoder
    summary: BatchSummary
    first_ordinal: int


@dataclass
class _PartState:
    """The mutable state of one call to `BatchValidator.validate_batches`."""

    row_builder: RowBuilder
    index_builder: IndexBuilder = field(default_factory=IndexBuilder)
    line_count: int = 0
    line_decoders: list[Decoder] = field(default_factory=list)  # By ordinal.
    findings: dict[int, list[Finding]] = field(default_factory=lambda: defaultdict(list))  # By ordinal.
    batches: list[_DecodedBatch] = field(default_factory=list)

    @cached_property
    def source_lines(self) -> list[bytes]:
        """The lines by ordinal. Few parts need them, so splitting again costs less than always retaining them."""
        return [line for batch in self.batches for line in batch.decoder.split_lines(batch.raw_batch.data)]

    def get_json_text(self, ordinal: int) -> bytes:
        return self.line_decoders[ordinal].get_json_text(self.source_lines[ordinal])

    @contextmanager
    def locate_limit_errors(self, ordinals: pa.ChunkedArray) -> Iterator[None]:
        """Add the read and the line to a `RuleLimitError` from the rows that have `ordinals`."""
        try:
            yield
        except RuleLimitError as error:
            ordinal = ordinals[error.record_index].as_py()
            batch = next(batch for batch in reversed(self.batches) if batch.first_ordinal <= ordinal)
            error.read_token = batch.raw_batch.read_token
            error.line = batch.raw_batch.first_line + ordinal - batch.first_ordinal
            raise


class BatchValidator:
    """Validates batches of any format against one contract. It is expensive to create, and can be reused."""

    def __init__(self, contract: Contract, options: ValidationOptions) -> None:
        self._contract = contract
        self._options = options
        self._schema_validator = SchemaValidator(contract)
        self._extensions = load_validation_extensions()
        self._decoders: dict[str, Decoder] = {}  # By format name.
        self._time_fields = {name: getattr(contract.spec, name) for name in TIME_FIELDS}

    def validate_batches(self, batches: list[RawBatch]) -> ValidationResult:
        """Validate `batches` as one part."""
        was_gc_enabled = gc.isenabled()
        gc.disable()  # Decoded records have no reference cycles, and scanning them would take a third of the time.
        try:
            state = _PartState(RowBuilder(self._contract.schema_tree))
            for batch in batches:
                self._add_batch(batch, state)
            return self._build_result(state)
        finally:
            if was_gc_enabled:
                gc.enable()

    def _get_decoder(self, format_name: str) -> Decoder:
        if format_name not in self._decoders:
            self._decoders[format_name] = get_format(format_name).create_decoder(
                self._contract, use_typed_decoder=self._options.use_typed_decoder
            )
        return self._decoders[format_name]

    def _add_batch(self, batch: RawBatch, state: _PartState) -> None:
        """Decode `batch`, and run the limits and schema steps."""
        decoder = self._get_decoder(batch.format_name)
        summary, first_ordinal = BatchSummary(batch.read_token), state.line_count
        state.batches.append(_DecodedBatch(batch, decoder, summary, first_ordinal))
        for chunk in decoder.decode_chunks(batch.data):
            chunk_ordinal = state.line_count
            state.line_count += chunk.line_count
            state.line_decoders += [decoder] * chunk.line_count
            for group in chunk.groups:
                self._add_group(group, chunk_ordinal, state)
            for position, violation in chunk.limit_violations.items():
                ordinal = chunk_ordinal + position
                state.index_builder.add_entries(
                    [ordinal], [violation.digest_input], ids=[None], redacted_indexes=set(), raw_times={}
                )
                state.findings[ordinal].append(make_core_finding("RD-SHAPE", None, violation.expected, "more"))
            summary.add_chunk(chunk, batch.first_line + chunk_ordinal - first_ordinal)

    def _add_group(self, group: RecordGroup, chunk_ordinal: int, state: _PartState) -> None:
        contract = self._contract
        rejections = {} if group.is_typed else self._schema_validator.validate_records(group.records, group.defects)
        raw_times = {
            name: extract_raw_times(contract, time_field, group, rejections)
            for name, time_field in self._time_fields.items()
            if time_field
        }
        ordinals = [chunk_ordinal + position for position in group.positions]
        digested_group = remove_ignored_fields(contract, group) if contract.ignored_paths else group
        if group.exact_records:
            reject_rounded_fractions(self._schema_validator, group.records, group.exact_records, rejections)
            exact_digests = compute_exact_digests(digested_group.records, digested_group.exact_records or [])
            state.index_builder.exact_digests.update(zip(ordinals, exact_digests, strict=True))
            group = replace(group, records=group.exact_records)
        ids = extract_ids(contract, group, rejections)
        rejected_id_indexes = find_rejected_ids(contract, rejections)
        state.index_builder.add_entries(ordinals, digested_group.digest_inputs, ids, rejected_id_indexes, raw_times)
        if contract.version_field:
            raw_versions = extract_raw_times(contract, contract.version_field, group, rejections)
            state.index_builder.raw_versions.update(zip(ordinals, raw_versions, strict=True))
        if rejections:
            for index, findings_by_path in rejections.items():
                state.findings[ordinals[index]] += findings_by_path.values()
            group = group.exclude_records(set(rejections))
            ordinals = [chunk_ordinal + position for position in group.positions]
        if group.records:
            state.row_builder.add_records(group, ordinals)

    def _build_result(self, state: _PartState) -> ValidationResult:
        """Run the steps that work on whole columns, and encode the outputs."""
        part_id, summaries = generate_token(), [batch.summary for batch in state.batches]
        if not state.index_builder.ordinals:
            return ValidationResult(part_id, INDEX_SCHEMA.empty_table(), summaries)
        entries = state.index_builder.build_table({name: self._parse_times(name, state) for name in TIME_FIELDS})
        entries = self._add_version_columns(entries, state)
        ordinals_exempt_from_rules = set(state.findings)
        self._check_event_times(entries, state)
        rows = self._apply_rules(state, ordinals_exempt_from_rules) if state.row_builder.has_rows else None
        for finding, ordinals in find_wrong_time_units(self._contract, entries):
            for ordinal in ordinals:
                state.findings[ordinal].append(finding)
        index, rejected_ordinals = _build_index(part_id, entries, state)

        result = ValidationResult(part_id, index, summaries)
        if rows and self._options.keep_rows:
            is_valid = pc.invert(pc.is_in(rows["_rd_ordinal"], rejected_ordinals))
            valid_rows = rows if pc.all(is_valid).as_py() else rows.filter(is_valid)
            result.rows = encode_parquet(valid_rows) if valid_rows else None
            if valid_rows and (options := self._options.statistics):
                result.row_statistics = compute_row_statistics(
                    self._contract.schema_tree, valid_rows, options.group_paths
                )
        if rejected_ordinals and self._options.quarantine:
            lines = pa.array([state.source_lines[ordinal] for ordinal in rejected_ordinals.to_pylist()], pa.binary())
            result.quarantine = encode_parquet(pa.table({"_rd_ordinal": rejected_ordinals, "text": lines}))
        return result

    def _parse_times(self, name: str, state: _PartState) -> pa.Array:
        raw_times = state.index_builder.raw_times[name]
        if self._options.reject_format_3_times:
            raw_times = ["" if is_format_3_time(value) else value for value in raw_times]
        microseconds, findings = parse_time_field(self._contract, self._time_fields[name], raw_times)
        for index, finding in findings.items():
            state.findings[state.index_builder.ordinals[index]].append(finding)
        return microseconds

    def _add_version_columns(self, entries: pa.Table, state: _PartState) -> pa.Table:
        keep_rules, versions = pa.nulls(len(entries), pa.string()), pa.nulls(len(entries), VERSION_TYPE)
        if keep_rule := self._contract.keep_rule:
            keep_rules = pc.if_else(entries["id_hash"].is_valid(), keep_rule, keep_rules)
        if self._contract.version_field:
            ordinals = entries["ordinal"].to_pylist()
            raw_versions = list(map(state.index_builder.raw_versions.get, ordinals))
            versions, findings = parse_versions(self._contract, self._contract.version_field, raw_versions)
            for index, finding in findings.items():
                if finding not in state.findings[ordinals[index]]:  # The field may also be a time field.
                    state.findings[ordinals[index]].append(finding)
        return entries.append_column("keep_rule", keep_rules).append_column("version", versions)

    def _check_event_times(self, entries: pa.Table, state: _PartState) -> None:
        """Count each batch's out-of-order event times, and let the extensions check its delivery context."""
        for batch, batch_entries in _split_by_batch(entries, state):
            event_times = batch_entries["event_time"].combine_chunks()
            non_null_times = event_times.drop_null()
            batch.summary.event_time_count = len(non_null_times)
            batch.summary.out_of_order_count = pc.less(non_null_times[1:], non_null_times[:-1]).true_count
            if batch.raw_batch.delivery_context is None:
                continue
            for extension in self._extensions:
                for finding, indexes in extension.check_delivery(batch.raw_batch.delivery_context, event_times):
                    for ordinal in _take_ordinals(batch_entries["ordinal"], indexes):
                        state.findings.setdefault(ordinal, [finding])  # Unless an earlier step rejected the record.

    def _apply_rules(self, state: _PartState, exempt_ordinals: set[int]) -> pa.Table:
        """Run the rules step, and return the rows, which include those that were rejected for a timestamp."""
        rows, unrepresentable = state.row_builder.build_table(state.get_json_text)
        records = get_record_array(self._contract.schema_tree, rows)
        with state.locate_limit_errors(rows["_rd_ordinal"]):
            findings = list(
                apply_rules(
                    self._contract,
                    records,
                    unrepresentable,
                    self._extensions,
                    reject_over_limit=self._options.reject_over_limit,
                )
            )
        if self._contract.rules and (widened := widen_rows(self._contract.schema_tree, rows, unrepresentable)):
            with state.locate_limit_errors(rows["_rd_ordinal"].take(widened.source_indexes)):
                findings = self._replace_rule_findings(findings, widened)
        for extension in self._extensions:
            findings += extension.check_values(self._contract, records, rows["_rd_json"])
        for path in sorted(unrepresentable, key=self._contract.format_path):
            findings.append((_make_column_finding(self._contract, path), unrepresentable[path]))
        for finding, row_indexes in findings:
            for ordinal in _take_ordinals(rows["_rd_ordinal"], row_indexes):
                if ordinal not in exempt_ordinals:
                    state.findings[ordinal].append(finding)
        return rows

    def _replace_rule_findings(self, findings: _RowFindings, widened: WidenedRows) -> _RowFindings:
        """Return `findings` with the SQL rules' results for the `widened` rows, which they first read as null."""
        rule_names, source_indexes = {rule.name for rule, _ in self._contract.rules}, widened.source_indexes
        records = get_record_array(widened.schema_tree, widened.rows)
        widened_findings = apply_rules(
            self._contract, records, widened.unrepresentable, [], reject_over_limit=self._options.reject_over_limit
        )
        return [
            (finding, indexes.difference(source_indexes) if finding.rule in rule_names else indexes)
            for finding, indexes in findings
        ] + [
            (finding, {source_indexes[index] for index in indexes})
            for finding, indexes in widened_findings
            if finding.rule in rule_names
        ]


def _make_column_finding(contract: Contract, path: FieldPath) -> Finding:
    expected = describe_column_values(contract.schema_tree.get_node(path))
    return make_core_finding("RD-W-COLUMN", contract.format_path(path), expected, "a value that its column cannot hold")


def _build_index(part_id: int, entries: pa.Table, state: _PartState) -> tuple[pa.Table, pa.Array]:
    """Add each entry's location and validity. Return the index table and the ordinals of the rejected records."""
    encoded_findings: list[str | None] = [None] * state.line_count
    ordinals_by_level: dict[str, set[int]] = defaultdict(set)
    for ordinal, findings in state.findings.items():
        stored_findings = [finding for finding in findings if finding.level == "reject"] or findings
        encoded_findings[ordinal] = encode_findings(tuple(stored_findings))
        for finding in stored_findings:
            ordinals_by_level[finding.level].add(ordinal)
    rejected_ordinals = pa.array(sorted(ordinals_by_level["reject"]), pa.int64())
    incomplete_ordinals = pa.array(sorted(ordinals_by_level["incomplete"]), pa.int64())

    read_tokens, line_numbers = [], []
    for batch, batch_entries in _split_by_batch(entries, state):
        read_tokens.append(_repeat_int64(batch.raw_batch.read_token, len(batch_entries)))
        line_offset = batch.raw_batch.first_line - batch.first_ordinal
        line_numbers.append(pc.add(batch_entries["ordinal"].combine_chunks(), line_offset))

    added_columns = {
        "token": pa.concat_arrays(read_tokens),
        "line": pa.concat_arrays(line_numbers),
        "part": _repeat_int64(part_id, len(entries)),
        "valid": pc.invert(pc.is_in(entries["ordinal"], rejected_ordinals)),
        "complete": pc.invert(pc.is_in(entries["ordinal"], incomplete_ordinals)),
        "findings": pa.array(encoded_findings, pa.string()).take(entries["ordinal"]),
        "deleted": pa.nulls(len(entries), pa.string()),
    }
    columns = [added_columns[name] if name in added_columns else entries[name] for name in INDEX_SCHEMA.names]
    return pa.table(columns, INDEX_SCHEMA), rejected_ordinals


def _split_by_batch(entries: pa.Table, state: _PartState) -> Iterator[tuple[_DecodedBatch, pa.Table]]:
    """Yield each batch with its slice of `entries`, which are sorted by ordinal."""
    start = 0
    for batch in state.batches:
        yield batch, entries.slice(start, batch.summary.parsed_line_count)
        start += batch.summary.parsed_line_count


def _take_ordinals(ordinals: pa.ChunkedArray, indexes: set[int]) -> list[int]:
    return ordinals.take(list(indexes)).to_pylist() if indexes else []


def _repeat_int64(value: int, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, pa.int64()), count)

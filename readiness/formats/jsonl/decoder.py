"""The `Decoder` for JSON Lines. Each line is decoded by the fastest method that is known to be correct for it.

1. The typed decoder, which is generated from the schema, decodes and validates in one pass.
2. msgspec decodes a plain value. The lossy typed decoder then converts it to a struct if it can.
3. `parse_line`, the slow reference parser, classifies every remaining line.

A line with a decimal that a float may round skips both typed decoders, and is decoded again with all its digits.

The *lossy* decoder also accepts records that the columns cannot reproduce, such as those with keys not in the schema. A
*position* is a line's index in its chunk. A *damaged* line is not JSON; a *defect* is a duplicate key, NaN or lone
surrogate in a line that parses. A record's *digest* is the SHA-256 by which duplicates are detected.
"""

import io
import re
from collections.abc import Callable, Iterator
from itertools import compress, repeat
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract import Contract
from readiness.formats.decoder import DecodedChunk, LimitViolation, RecordGroup
from readiness.formats.jsonl.diagnostics import diagnose_line
from readiness.formats.jsonl.line_parser import (
    DamagedLineError,
    LimitExceededError,
    get_buffered_prefix,
    is_blank,
    parse_line,
    strip_line,
)
from readiness.formats.jsonl.long_decimals import find_rounding_candidates
from readiness.formats.jsonl.typed_decoder import (
    create_typed_decoder,
    find_unlisted_keys,
    get_max_fast_line_bytes,
    make_json_value_type,
)
from readiness.model.exact_numbers import decode_exact_json, parse_decimal
from readiness.model.index import encode_canonical, encode_canonical_lines

# The objects decoded from this much text fit in a core's private cache, which makes processing up to twice as fast.
_CHUNK_BYTES = 128 << 10
_PROBE_LINE_COUNT = 4
_MIN_MEAN_LINE_BYTES = 32  # Shorter lines suggest that many are blank.
_COLON = pa.scalar(ord(":"), pa.uint8())
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
# These prefixes keep the digest of a record without a canonical form distinct from that of any other record.
_DEFECT_DIGEST_PREFIX = b"\0"
_LIMIT_DIGEST_PREFIX = b"\1"


class JsonLinesDecoder:
    def __init__(self, contract: Contract, *, use_typed_decoder: bool = True) -> None:
        self._root = contract.schema_tree
        self._limits = limits = contract.spec.limits
        self._typed_decoder = create_typed_decoder(contract) if use_typed_decoder else None
        lossy_decoder = create_typed_decoder(contract, is_lossy=True) if self._typed_decoder else None
        self._lossy_decoder = lossy_decoder if lossy_decoder and lossy_decoder.accepts_more_than_lossless else None
        self._decode_untyped = msgspec.json.Decoder(make_json_value_type(limits.depth, limits.text)).decode
        self._max_fast_line_bytes = get_max_fast_line_bytes(limits)

    def decode_chunks(self, data: bytes) -> Iterator[DecodedChunk]:
        start = 0
        while start < len(data):
            end = data.find(b"\n", start + _CHUNK_BYTES) + 1 or len(data)
            yield self.decode_chunk(data[start:end])
            start = end

    def split_lines(self, data: bytes) -> list[bytes]:
        return io.BytesIO(data).readlines()

    def get_json_text(self, line: bytes) -> bytes:
        return strip_line(line)

    def decode_chunk(self, data: bytes) -> DecodedChunk:
        """Decode all lines of `data` as one chunk."""
        lines = self.split_lines(data)
        chunk = DecodedChunk(len(lines))
        all_positions = self._select_non_blank_positions(data, lines)
        pending_positions = self._select_fast_path_positions(data, lines, all_positions)
        exact_group = RecordGroup(False, exact_records=[])
        if rounding_positions := find_rounding_candidates(data, lines):
            exact_group = self._decode_exactly(lines, sorted(rounding_positions.intersection(pending_positions)))
            pending_positions = [position for position in pending_positions if position not in rounding_positions]
        typed_group, untyped_group = self._decode_fast(lines, pending_positions)
        chunk.groups.append(typed_group)
        if self._lossy_decoder:
            structs, failed_indexes = _decode_all(self._lossy_decoder.decode_record, untyped_group.records)
            json_texts = [lines[position].strip() for position in untyped_group.positions]
            lossy_group = RecordGroup(
                True, untyped_group.positions, structs, untyped_group.digest_inputs, json_texts=json_texts
            ).exclude_records(failed_indexes)
            lossy_group = lossy_group.exclude_records(self._lossy_decoder.find_invalid_records(lossy_group.records))
            chunk.groups.append(lossy_group)
            pending_positions = _subtract_positions(untyped_group.positions, lossy_group.positions)
            untyped_group = untyped_group.select_positions(pending_positions)
        chunk.groups += [untyped_group, exact_group]
        for position in _subtract_positions(all_positions, *(group.positions for group in chunk.groups)):
            target_group = exact_group if position in rounding_positions else untyped_group
            self._parse_remaining_line(lines[position], position, chunk, target_group)
        chunk.groups = [group for group in chunk.groups if group.records]
        return chunk

    def _decode_fast(self, lines: list[bytes], positions: list[int]) -> tuple[RecordGroup, RecordGroup]:
        """Return the records that the typed decoder accepts, and the plain values of the others."""
        if not (typed_decoder := self._typed_decoder):
            return RecordGroup(True), _decode_lines(self._decode_untyped, lines, positions, is_typed=False)
        # A failure costs as much as a success, so if the first lines fail, the keys decide which lines to try.
        untyped_group, typed_positions = None, positions
        if self._lossy_decoder and _fails_on_first_lines(typed_decoder.decode_record, lines, positions):
            untyped_group = _decode_lines(self._decode_untyped, lines, positions, is_typed=False)
            lossy_positions = compress(untyped_group.positions, find_unlisted_keys(self._root, untyped_group.records))
            typed_positions = _subtract_positions(positions, list(lossy_positions))
        typed_group = _decode_lines(typed_decoder.decode_record, lines, typed_positions, is_typed=True)
        typed_group = typed_group.exclude_records(typed_decoder.find_invalid_records(typed_group.records))
        if untyped_group is None:
            remaining_positions = _subtract_positions(positions, typed_group.positions)
            untyped_group = _decode_lines(self._decode_untyped, lines, remaining_positions, is_typed=False)
        elif typed_group.positions:
            untyped_group = untyped_group.select_positions(
                sorted({*untyped_group.positions} - {*typed_group.positions})
            )
        return typed_group, untyped_group

    def _select_non_blank_positions(self, data: bytes, lines: list[bytes]) -> list[int]:
        """Omit blank lines if they may be frequent, since each would raise an exception in every decoder."""
        if len(data) >= _MIN_MEAN_LINE_BYTES * len(lines) or max(map(len, lines)) > self._limits.line_bytes:
            return list(range(len(lines)))
        return list(compress(range(len(lines)), map(bytes.strip, lines, repeat(b" \t\r\n"))))

    def _select_fast_path_positions(self, data: bytes, lines: list[bytes], positions: list[int]) -> list[int]:
        """Omit lines that may exceed a limit, and those whose escaped colons would mask a duplicate key."""
        if positions and max(map(len, lines)) > self._max_fast_line_bytes:
            positions = [position for position in positions if len(lines[position]) <= self._max_fast_line_bytes]
        if b"\\" in data and b"\\u003" in data and _ESCAPED_COLON.search(data):
            positions = [position for position in positions if not _ESCAPED_COLON.search(lines[position])]
        return positions

    def _decode_exactly(self, lines: list[bytes], positions: list[int]) -> RecordGroup:
        group = _decode_lines(self._decode_untyped, lines, positions, is_typed=False)
        group.exact_records = [decode_exact_json(lines[position]) for position in group.positions]
        return group

    def _parse_remaining_line(self, line: bytes, position: int, chunk: DecodedChunk, group: RecordGroup) -> None:
        """Add the line's record to the untyped `group`, or note in `chunk` why it has none."""
        if is_blank(line, self._limits):
            return
        try:
            parsed_line = exact_line = parse_line(line, self._limits)
            if group.exact_records is not None:
                exact_line = parse_line(line, self._limits, parse_decimal)
                group.exact_records.append(exact_line.value)
        except DamagedLineError:
            if not chunk.damaged_positions:
                chunk.damage_hint = diagnose_line(line)
            chunk.damaged_positions.append(position)
        except LimitExceededError as error:
            # The line is not decoded, so its digest covers its raw bytes, as far as they were buffered.
            digest_input = _LIMIT_DIGEST_PREFIX + get_buffered_prefix(line, self._limits)
            chunk.limit_violations[position] = LimitViolation(str(error), digest_input)
        else:
            if exact_line.defects:  # The values of a duplicate key may differ in the rounded digits alone.
                group.defects[len(group.records)] = exact_line.defects
            if parsed_line.text_with_defects:
                group.digest_inputs.append(_DEFECT_DIGEST_PREFIX + parsed_line.text_with_defects)
            else:
                group.digest_inputs.append(encode_canonical(parsed_line.value))
            group.positions.append(position)
            group.records.append(parsed_line.value)


def _subtract_positions(positions: list[int], *disjoint_subsets: list[int]) -> list[int]:
    if sum(map(len, disjoint_subsets)) >= len(positions):
        return []
    return sorted(set(positions).difference(*disjoint_subsets))


def _decode_lines(
    decode_line: Callable[[bytes], Any], all_lines: list[bytes], positions: list[int], *, is_typed: bool
) -> RecordGroup:
    """Decode the lines at `positions`, omitting those that fail to decode or have a duplicate key."""
    lines = all_lines if len(positions) == len(all_lines) else [all_lines[position] for position in positions]
    records, failed_indexes = _decode_all(decode_line, lines)
    if len(failed_indexes) == len(lines):
        return RecordGroup(is_typed)
    canonical_data = encode_canonical_lines(records)
    canonical_texts = [text[:-1] for text in io.BytesIO(canonical_data).readlines()]  # Three times as fast as `split`.
    # msgspec silently keeps the last value of a duplicate key. The canonical form then has fewer colons than the line.
    failed_line_colon_count = sum(lines[index].count(b":") for index in failed_indexes)
    if _count_colons(b"".join(lines)) != _count_colons(canonical_data) + failed_line_colon_count:
        line_pairs = enumerate(zip(lines, canonical_texts, strict=True))
        failed_indexes.update(index for index, (line, text) in line_pairs if line.count(b":") != text.count(b":"))
    return RecordGroup(is_typed, list(positions), records, canonical_texts).exclude_records(failed_indexes)


def _fails_on_first_lines(decode_line: Callable[[bytes], Any], lines: list[bytes], positions: list[int]) -> bool:
    """Return True if `decode_line` rejects most of the lines at the first `_PROBE_LINE_COUNT` of `positions`."""
    probed_lines = [lines[position] for position in positions[:_PROBE_LINE_COUNT]]
    _, failed_indexes = _decode_all(decode_line, probed_lines)
    return 2 * len(failed_indexes) > len(probed_lines)


def _decode_all(decode_record: Callable[[Any], Any], inputs: list[Any]) -> tuple[list[Any], set[int]]:
    """Return one record per input, with None for each failure, and the indexes of the failures."""
    records: list[Any] = []
    failed_indexes: set[int] = set()
    record_iterator = map(decode_record, inputs)
    while len(records) < len(inputs):
        try:
            # On an error, `extend` keeps the records so far, and the iterator resumes at the next input.
            records.extend(record_iterator)
        except msgspec.DecodeError, UnicodeDecodeError:
            failed_indexes.add(len(records))
            records.append(None)
    return records, failed_indexes


def _count_colons(data: bytes) -> int:
    """Count with Arrow, which is nearly twice as fast as `bytes.count`."""
    return int(pc.equal(pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)]), _COLON).true_count)

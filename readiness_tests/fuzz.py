"""Fuzz the parsers that readiness implements itself. Each target compares one with a simple reference.

A target takes a seeded `Random`. To run each for SECONDS under a memory limit:

    (ulimit -v 4000000; python -m readiness_tests.fuzz SECONDS [TARGET...])

A *guard* is a required first line of a file. A *read* is the result of one attempt to read a file, and a *supplied
read* is a JSON object with the records of a file that the caller read itself. A record's *digest input* is its
canonical JSON. It starts with a NUL byte if the line has *defects*, such as NaN or a duplicate key.
"""

import gzip
import io
import json
import sys
import time
from codecs import BOM_UTF8
from contextlib import suppress
from fractions import Fraction
from functools import cache
from hashlib import sha256
from random import Random

from readiness.common.errors import UsageError
from readiness.common.tuning import Tuning
from readiness.contract.paths import FieldPathError, format_path, parse_path
from readiness.contract.schema_tree import SchemaNode
from readiness.contract.spec import RecordLimits
from readiness.formats.jsonl.decoder import JsonLinesDecoder
from readiness.formats.jsonl.diagnostics import diagnose_content
from readiness.formats.jsonl.line_parser import (
    DamagedLineError,
    LimitExceededError,
    get_buffered_prefix,
    is_blank,
    is_parsable,
    parse_line,
)
from readiness.model.read import Read
from readiness.profiles.inbound.dimensions.equations import EquationError, compute_balance
from readiness.profiles.inbound.dimensions.units import Dimension
from readiness.sources.base import ReadContext
from readiness.sources.file_content import read_file_batches, resume_file
from readiness.sources.source_file import SourceFile
from readiness.sources.supplied import load_supplied_reads
from readiness_tests.support.validation import make_contract

TOKENS = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \t\r\n\n\n01-.e\0\xff;'),
    *(b'"a"', b'"a":', b'{"a":1}', b'{"a":1}\n', b"NaN", b"null", b"1e999", b"\\ud800", b"\\u003a"),
    *(BOM_UTF8, b"<?php exit"),
]
CONTRACT = make_contract({"properties": {"a": {}}}, limits={"line_bytes": 60, "depth": 3, "nodes": 8, "text": 5})
DECODER = JsonLinesDecoder(CONTRACT)
MAX_RUN_SECONDS = 1


def _generate_bytes(random, max_token_count):
    return b"".join(random.choices(TOKENS, k=random.randint(0, max_token_count)))


def _generate_value(random, depth):
    if not depth or random.random() < 0.3:
        return random.choice([1, -0.0, 2.5, 2**70, None, True, "", "a:b", ']}"\\', "é\u2028", "longer"])
    items = [_generate_value(random, depth - 1) for _ in range(random.randint(0, 3))]
    return items if random.random() < 0.4 else {random.choice(["a", "b", "records"]): item for item in items}


def _mutate_bytes(random, data):
    for _ in range(random.randint(0, 2)):
        offset = random.randint(0, len(data))
        data = data[:offset] + _generate_bytes(random, 2) + data[offset + random.randint(0, 2) :]
    return data


def _collect_lines(batch_generator):
    """Return the numbered lines of all batches, and the generator's return value."""
    numbered_lines = []
    try:
        while True:
            batch = next(batch_generator)
            numbered_lines += enumerate(batch.data.removesuffix(b"\n").split(b"\n"), batch.first_line)
    except StopIteration as stop:
        return numbered_lines, stop.value


@cache
def _make_splitting_contract(guard, max_line_bytes):
    return make_contract({}, guard=guard, limits={"line_bytes": max_line_bytes})


def fuzz_line_splitting(random):
    """A file that is read as it grows, with any read size, gives the same lines as `bytes.split`."""
    contract = _make_splitting_contract(random.choice([None, "<?php exit"]), random.choice([3, 12, 999]))
    guard, limits = contract.spec.guard, contract.spec.limits
    content = (b"<?php exit" if guard else b"") + _generate_bytes(random, 60)
    name, compress = random.choice([("a", bytes), ("a.gz", gzip.compress)])
    sizes = [*sorted(random.randint(0, len(content)) for _ in range(random.randint(0, 3))), None]
    context = ReadContext(contract, 0, tuning=Tuning(read_size_bytes=random.randint(1, 40)))

    def normalize_lines(numbered_lines):
        return [
            (number, get_buffered_prefix(line, limits)) for number, line in numbered_lines if not is_blank(line, limits)
        ]

    resumable_reads, actual_lines = [], []
    for size in sizes:
        file = SourceFile(name, lambda size=size: io.BytesIO(compress(content[:size])))
        stream, resumed_read = resume_file(file, resumable_reads, context)
        read = Read(name, resume_line=resumed_read.resume_line if resumed_read else 1)
        new_lines, read = _collect_lines(
            read_file_batches(file, stream, read, contract, may_grow=lambda _, size=size: size is not None)
        )
        actual_lines = (actual_lines if resumed_read else []) + new_lines
        resumable_reads = [read] if read.is_usable else []

    text = content.lstrip(b"\0") if content.startswith(b"\0\0") else content  # Without a leading hole.
    *complete_lines, last_line = text.split(b"\n")
    is_last_line_guard = guard and not complete_lines
    is_truncated = not (is_last_line_guard or is_blank(last_line, limits) or is_parsable(last_line, limits))
    is_truncated = is_truncated or bool(content and not text)
    expected_lines = list(enumerate(complete_lines if is_truncated else [*complete_lines, last_line], 1))
    assert normalize_lines(actual_lines) == normalize_lines(expected_lines[1:] if guard else expected_lines)
    assert (read.has_truncated_last_line, read.sha256) == (is_truncated, sha256(content).hexdigest())


def fuzz_line_parsing(random):
    """`parse_line` accepts what `json.loads` accepts, and the decoder's fast paths accept nothing else."""
    line = _mutate_bytes(random, json.dumps(_generate_value(random, 3)).encode()).replace(b"\n", b"")
    digest_inputs = [text for group in DECODER.decode_chunk(line).groups for text in group.digest_inputs]
    try:
        parsed_line = parse_line(line, CONTRACT.spec.limits)
    except LimitExceededError:
        assert not digest_inputs
        return
    except DamagedLineError:
        parsed_line = None
    try:
        expected_text = json.dumps(json.loads(line.removeprefix(BOM_UTF8).decode()), sort_keys=True)
    except ValueError:
        assert not parsed_line and not digest_inputs
        return
    if parsed_line.defects:
        assert digest_inputs[0].startswith(b"\0")
    else:
        assert json.dumps(parsed_line.value, sort_keys=True) == expected_text
        assert json.dumps(json.loads(digest_inputs[0]), sort_keys=True) == expected_text


def fuzz_field_paths(random):
    """Every path of a schema round-trips through text. Any other text is a valid path or a `FieldPathError`."""

    def generate_name():
        return "".join(random.choices(["a", "a", "b", ".", ".", "[]", "*", '"', "\\"], k=random.randint(0, 3)))

    def generate_schema(depth):
        if not depth:
            return {"type": "string"}
        keyword = random.choice(["items", "additionalProperties", "properties", "properties"])
        if keyword == "properties":
            return {"type": "object", keyword: {generate_name(): generate_schema(depth - 1) for _ in range(3)}}
        return {"type": "array" if keyword == "items" else "object", keyword: generate_schema(depth - 1)}

    root = SchemaNode({"properties": {generate_name(): generate_schema(random.randint(0, 2)) for _ in range(3)}})
    paths = [path for path, _ in root.walk() if path]
    assert [parse_path(root, format_path(root, path)) for path in paths] == paths
    try:
        assert parse_path(root, generate_name() + generate_name()) in paths
    except FieldPathError as error:
        assert "not in the schema" in str(error) or "ambiguous" in str(error)


def fuzz_supplied_reads(random):
    """A JSON document gives the same reads as its parsed list, or a `UsageError`."""

    def generate_entry():
        entry = {"store": "a", "day": "2026-09-01", "state": "ok", "ingested_at": "2026-09-02T00:05:00Z"}
        entry["records"] = [_generate_value(random, 2), {}]
        if random.random() < 0.3:
            entry[random.choice(list(entry))] = _generate_value(random, 3)
        return entry

    def load_reads(reads):
        try:
            batches = load_supplied_reads(reads, RecordLimits())
        except UsageError:
            return None
        return [_collect_lines(batch.read_content(batch.read, ReadContext(CONTRACT, 0))) for batch in batches]

    def normalize_reads(reads):
        return reads and [
            (read.state, read.day, [json.dumps(json.loads(line)) for _, line in lines]) for lines, read in reads
        ]

    entries = [generate_entry(), generate_entry()]
    document = _mutate_bytes(random, json.dumps(entries, indent=random.choice([None, 1])).encode())
    actual_reads = load_reads(document)
    try:
        parsed_document = parse_line(document, RecordLimits())
    except DamagedLineError:
        return
    if not parsed_document.defects:
        assert normalize_reads(actual_reads) == normalize_reads(load_reads(parsed_document.value))


def _generate_expression(random, depth):
    """Return a dimensionally consistent expression, and its power of the metre."""
    if not depth:
        return random.choice([("x", 1), ("a.x[]", 1), ("2.5e-3", 0), ("pi", 0)])
    (left, left_power), (right, right_power) = (_generate_expression(random, random.randrange(depth)) for _ in range(2))
    return random.choice(
        [
            (f"{left} * -{right}", left_power + right_power),
            (f"({left} / ({right}))", left_power - right_power),
            (f"({left} - {left})", left_power),
            (f"({left})^(-3/2)", left_power * Fraction(-3, 2)),
            (f"sqrt({left})**2", left_power),
            (f"integral({left},{right})", left_power + right_power),
        ]
    )


def fuzz_equations(random):
    """A generated equation has its expected dimensions. A mutated one parses or raises `EquationError`."""
    (left, left_power), (right, right_power) = _generate_expression(random, 4), _generate_expression(random, 4)
    text = f"{left} = {right}"
    balance = compute_balance(text, lambda name: Dimension.from_powers(m=1))
    assert (balance.left, balance.right) == (Dimension.from_powers(m=left_power), Dimension.from_powers(m=right_power))
    assert (balance.problem is None) == (left_power == right_power)
    tokens = [*"()=,+-*/^.0 \0²٣", "**", "e9", "x", "exp(", "integral", "^(1/0)", "^99.999", "^(1/99.991)"]
    for _ in range(random.randint(1, 3)):
        offset = random.randint(0, len(text))
        insertion = "".join(random.choices(tokens, k=random.randint(0, 3))) * random.choice([1] * 30 + [300])
        text = text[:offset] + insertion + text[offset + random.randint(0, 2) :]
    with suppress(EquationError):
        assert str(compute_balance(text, lambda name: Dimension.from_powers(m=1)).left)


def fuzz_backtracking(random):
    """Long repetitions cause no catastrophic backtracking. `run_targets` enforces the time limit."""
    data = _generate_bytes(random, 2) + (_generate_bytes(random, 3) or b",") * 30_000 + _generate_bytes(random, 2)
    assert diagnose_content(data[: 1 << 16]) != ""
    is_parsable(data, RecordLimits())
    with suppress(UsageError):
        load_supplied_reads(b'[{"records":[' + data, RecordLimits())


TARGETS = {
    "line_splitting": fuzz_line_splitting,
    "line_parsing": fuzz_line_parsing,
    "field_paths": fuzz_field_paths,
    "supplied_reads": fuzz_supplied_reads,
    "equations": fuzz_equations,
    "backtracking": fuzz_backtracking,
}


def run_targets(seconds_per_target, *target_names):
    for name in target_names or TARGETS:
        first_seed = seed = time.time_ns()
        deadline = time.monotonic() + float(seconds_per_target)
        while (start_time := time.monotonic()) < deadline:
            try:
                TARGETS[name](Random(seed := seed + 1))
                assert time.monotonic() - start_time < MAX_RUN_SECONDS, f"one run exceeded {MAX_RUN_SECONDS} s"
            except Exception as error:
                error.add_note(f"Reproduce with {TARGETS[name].__name__}(Random({seed}))")
                raise
        print(f"{name}: {seed - first_seed:,} runs, no failures")


if __name__ == "__main__":
    run_targets(*sys.argv[1:])

"""Read CSV content as an ingest does, and return its JSON values without validating them."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal

from readiness.common.tuning import Tuning
from readiness.config.format_settings import CsvSettings, FormatSettings
from readiness.contract import Contract
from readiness.contract.schemas import SchemaDocument
from readiness.contract.spec import ContractSpec, RecordLimits
from readiness.formats.decoder import get_json_line
from readiness.formats.registry import get_format
from readiness.model.read import Read
from readiness.sources.base import ReadContext
from readiness.sources.file_content import read_file_batches, resume_file, start_read
from readiness.sources.source_file import SourceFile


@dataclass
class CsvContent:
    records_by_line: dict
    over_limit_lines: list
    read: Read  # With the damaged lines of its batches.
    hint: str | None

    @property
    def records(self):
        return list(self.records_by_line.values())


def make_schema(required=None, **types):
    """Return an object schema. Each keyword is a field's type or schema. By default every field is required."""
    properties = {name: value if isinstance(value, dict) else {"type": value} for name, value in types.items()}
    return {"type": "object", "required": list(types) if required is None else required, "properties": properties}


def read_csv(content, schema, *, read_size=1 << 20, may_grow=False, after=None, limits=None, exact=False, **settings):
    """Read `content` with the `csv` settings, from the checkpoint of the result `after` if there is one."""
    contract = Contract("test", ContractSpec(limits=RecordLimits(**limits or {})), (SchemaDocument(schema, "2020-12"),))
    file = SourceFile.from_content("data.csv", content.encode() if isinstance(content, str) else content)
    context = ReadContext(contract, 0, tuning=Tuning(read_size_bytes=read_size))
    stream, resumed_read = resume_file(file, [after.read] if after else [], context)
    assert bool(resumed_read) == bool(after)
    read = start_read(file, stream, FormatSettings(csv=CsvSettings(**settings)))
    read = replace(read, resume_line=after.read.resume_line) if after else read
    batches = read_file_batches(file, stream, read, contract, may_grow=lambda _: may_grow)
    records, over_limit_lines, damaged_lines, hints = {}, [], [], []
    try:
        while batch := next(batches):
            decoder = get_format(batch.format_name).create_decoder(contract, use_typed_decoder=False)
            lines, offset = dict(enumerate(decoder.split_lines(batch.data), batch.first_line)), batch.first_line
            for chunk in decoder.decode_chunks(batch.data):
                for number in sorted(offset + position for group in chunk.groups for position in group.positions):
                    records[number] = json.loads(get_json_line(lines[number]), parse_float=Decimal if exact else float)
                over_limit_lines += [offset + position for position in chunk.limit_violations]
                damaged_lines += [offset + position for position in chunk.damaged_positions]
                hints.append(chunk.damage_hint)
                offset += chunk.line_count
    except StopIteration as stop:
        read = stop.value.add_damaged_lines(len(damaged_lines), damaged_lines)
    return CsvContent(records, over_limit_lines, read, next(filter(None, [read.hint, *hints]), None))

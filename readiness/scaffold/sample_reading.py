"""What the readers of the JSON and CSV samples of `readiness init` share. A `Read` is the outcome of reading a file."""

from collections.abc import Iterable
from typing import Any

from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.contract.schemas import SchemaDocument
from readiness.contract.spec import ContractSpec
from readiness.model.read import Read

_MAX_FILE_NOTES = 5


def make_sample_contract(spec: ContractSpec, schema: dict[str, Any] | bool = True) -> Contract:
    """Return a contract that by default accepts any record."""
    return Contract("samples", spec, (SchemaDocument(schema, "2020-12"),))


def list_file_notes(reads: Iterable[Read]) -> list[str]:
    """Return a sentence on each of the first `reads` that has damaged lines, a hint or no records."""
    notes = []
    for read in reads:
        hint = f": {read.hint}" if read.hint else ""
        if read.damaged_line_count:
            count = format_count(read.damaged_line_count, "damaged line")
            notes.append(f"{read.source_name} has {count}, from line {read.damaged_line_numbers[0]}{hint}.")
        elif read.state != "ok" or hint:
            notes.append(f"{read.source_name}{hint or f' has no records ({read.state})'}.")
    if len(notes) > _MAX_FILE_NOTES:
        notes[_MAX_FILE_NOTES:] = [f"{format_count(len(notes) - _MAX_FILE_NOTES, 'more file')} had such problems."]
    return notes

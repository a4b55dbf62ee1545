"""Helpers that read a file of any format, as `check` does, and return the JSON lines that validation receives."""

import io
import json
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.tuning import Tuning
from readiness.config.format_settings import FormatSettings
from readiness.model.read import Read
from readiness.sources.base import ReadContext
from readiness.sources.extension import ManifestOptions, get_manifest_extension
from readiness.sources.file_listing import glob_local_files
from readiness.sources.named_files import NamedFilesReader
from readiness.sources.source_file import SourceFile
from readiness_tests.support.validation import make_contract

ANY_RECORD_CONTRACT = make_contract({})


class SplitFile(NamedTuple):
    read: Read  # With the damage that splitting found. Its lines are not validated or counted.
    lines: dict[int, bytes]  # By line number.

    @property
    def records(self):
        return [json.loads(line) for line in self.lines.values()]

    @property
    def exact_records(self):
        return [json.loads(line, parse_float=Decimal) for line in self.lines.values()]


def split_file(name, content, contract=ANY_RECORD_CONTRACT, read_size_bytes=2 << 20, **format_settings):
    """Split `content`, which is bytes or a function that opens a file."""
    file = SourceFile(name, content if callable(content) else lambda: io.BytesIO(content))
    tuning, settings = Tuning(read_size_bytes=read_size_bytes), FormatSettings(**format_settings)
    manifests = get_manifest_extension().create_resolver(contract.spec, ManifestOptions(glob_local_files, None))
    batches = NamedFilesReader([file], manifests).read(
        ReadContext(contract, 0, tuning=tuning, format_settings=settings)
    )
    lines = {}
    try:
        while batch := next(batches):
            lines.update(enumerate(batch.data.removesuffix(b"\n").split(b"\n"), batch.first_line))
    except StopIteration as stop:
        return SplitFile(stop.value.reads[0], lines)


def encode_parquet(table, **options):
    """Return a Parquet file of a table, of a dict of columns or of a list of records."""
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(table) if isinstance(table, list) else pa.table(table), file, **options)
    return file.getvalue()

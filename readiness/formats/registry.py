"""The formats that readiness can read.

Register a format in `FORMATS` here, and not at run time: worker processes import this module to find its decoder.
"""

import re

from readiness.common.compression import get_compression_suffix
from readiness.config.format_settings import FormatSettings
from readiness.formats.base import Format
from readiness.formats.delimited.format import CSV_FORMAT, TSV_FORMAT
from readiness.formats.json_document.format import JsonDocumentFormat
from readiness.formats.jsonl.format import JsonLinesFormat
from readiness.formats.parquet.format import ParquetFormat
from readiness.model.batch import DEFAULT_FORMAT
from readiness.model.read import Read

FORMATS: list[Format] = [JsonLinesFormat(), JsonDocumentFormat(), CSV_FORMAT, TSV_FORMAT, ParquetFormat()]
_ROTATION_SUFFIX = re.compile(r"[._-]\d[\d._-]*$")  # As in `orders.csv.1` and `orders.csv-20260901`.


def get_format(name: str = DEFAULT_FORMAT) -> Format:
    return next(file_format for file_format in FORMATS if file_format.name == name)


def find_format_name(file_name: str) -> str | None:
    """Return the name of the format for the suffix before any rotation and compression suffix."""
    name = _ROTATION_SUFFIX.sub("", file_name.lower().removesuffix(get_compression_suffix(file_name) or ""))
    return next((file_format.name for file_format in FORMATS if name.endswith(file_format.suffixes)), None)


def resolve_format_settings(settings: FormatSettings, file_name: str, head: bytes) -> FormatSettings:
    """Return the settings of one read. `settings.format` takes precedence over the suffix of `file_name`."""
    format_name = settings.format or find_format_name(file_name) or DEFAULT_FORMAT
    return get_format(format_name).resolve_settings(settings.with_format(format_name), head)


def get_format_of_read(read: Read) -> Format:
    """Return the format in which `read`, one ingest attempt, read its source."""
    return get_format(read.format_settings["format"]) if read.format_settings else get_format()

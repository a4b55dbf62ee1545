"""The settings that say how a source's bytes become records: `format`, `csv` and `records_path`."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from readiness.common.documents import StrictModel
from readiness.common.errors import UsageError

FormatName = Literal["jsonl", "json", "csv", "tsv", "parquet"]
FORMAT_NAMES: tuple[FormatName, ...] = get_args(FormatName)
DELIMITED_FORMAT_NAMES = ("csv", "tsv")
_UNSUPPORTED_ENCODINGS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "iso2022", "hz")


def _validate_delimiter(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter.isalnum() or delimiter in '"\r\n\0':
        raise ValueError("expected `tab`, or one ASCII character other than a letter, a digit or a quote, such as `;`")
    return delimiter


def _validate_encoding(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name.removesuffix("-sig")
        is_supported = name.startswith("utf-16") or '\r\n",;'.encode(name) == b'\r\n",;'
    except LookupError, ValueError:
        is_supported = False
    if not is_supported or name.startswith(_UNSUPPORTED_ENCODINGS):
        raise ValueError("expected UTF-16 or an ASCII-compatible encoding, such as `utf-8`, `cp1252` or `shift_jis`")
    return name


def _parse_null_values(value: object) -> object:
    """Accept one text for a list, and an integer such as -999 for its text."""
    if isinstance(value, Mapping):
        return {name: _parse_null_values(values) for name, values in value.items()}
    values = [str(item) if type(item) is int else item for item in (value if isinstance(value, list) else [value])]
    if not all(isinstance(item, str) for item in values):
        raise ValueError('expected a list of texts, each in quotes, such as `["NA", "NULL"]`')
    return values


class CsvSettings(StrictModel):
    delimiter: Annotated[str, AfterValidator(_validate_delimiter)] | None = Field(
        default=None, description="The character between cells. By default the header decides: `,`, `;`, tab or `|`."
    )
    encoding: Annotated[str, AfterValidator(_validate_encoding)] = Field(
        default="utf-8", description="The encoding of files that have no byte order mark, such as `cp1252`."
    )
    skip_rows: int = Field(default=0, ge=0, description="The number of lines to skip before looking for the header.")
    skip_totals: bool = Field(default=False, description="Whether to skip rows of totals, such as `Total,,15`.")
    null_values: Annotated[list[str] | dict[str, list[str]], BeforeValidator(_parse_null_values)] = Field(
        default=[], description="Texts that are read as an empty cell: a list for all columns, or a list by column."
    )
    decimal: Literal[".", ","] = Field(default=".", description="The decimal separator of numbers.")


class FormatSettings(StrictModel):
    """The settings of a dataset or a call or, once `Format.resolve_settings` has narrowed them, of one read."""

    format: str | None = None  # A name in `formats.registry.FORMATS`. None leaves the choice to the file's suffix.
    csv: CsvSettings = Field(default_factory=CsvSettings)
    records_path: str | None = Field(default=None, min_length=1)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any] | None) -> Self:
        """Parse `Read.format_settings`."""
        return cls.model_validate(stored or {"format": "jsonl"})

    def to_stored(self) -> dict[str, Any] | None:
        """Return the value of `Read.format_settings`, which is None for JSON Lines."""
        return None if self.format == "jsonl" else self.model_dump(exclude_defaults=True)

    def with_format(self, format_name: str | None) -> Self:
        """Return a copy that has `format_name`, unless that is None."""
        return self.model_copy(update={"format": format_name or self.format})


DEFAULT_FORMAT_SETTINGS = FormatSettings.model_construct()
JSON_LINES_SETTINGS = FormatSettings.model_construct(format="jsonl")


def parse_format_settings(
    format_name: str | None, csv: Mapping[str, Any] | CsvSettings | None, records_path: str | None
) -> FormatSettings:
    """Validate the API arguments `format`, `csv` and `records_path`, or raise UsageError."""
    if format_name not in (None, *FORMAT_NAMES):
        raise UsageError(f"`format` must be one of {', '.join(FORMAT_NAMES)}", parameters=["format"])
    try:
        return FormatSettings.model_validate({"format": format_name, "csv": csv or {}, "records_path": records_path})
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        message = f"unknown key; the keys are {', '.join(CsvSettings.model_fields)}"
    raise UsageError(f"`{'.'.join(map(str, error['loc'][:2]))}`: {message}", parameters=["csv", "records_path"])

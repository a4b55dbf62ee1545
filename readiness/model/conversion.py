"""The results of `contract export` and `contract import`. The field names are the keys that `--json` prints."""

from pathlib import Path
from typing import Literal

from readiness.common.documents import FrozenModel

# `custom` is exported in a form that only `readiness` enforces.
ConversionOutcome = Literal["omitted", "changed", "custom"]


class ConversionNote(FrozenModel):
    """A part of the input that has no exact equivalent in the output."""

    outcome: ConversionOutcome
    location: str  # The name of the contract or schema object, followed by a field's path.
    message: str


class OdcsExport(FrozenModel):
    text: str  # The ODCS document, as YAML.
    notes: list[ConversionNote]


class OdcsImport(FrozenModel):
    directories: list[Path]  # One contract for each schema object.
    notes: list[ConversionNote]

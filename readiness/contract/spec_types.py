"""Constrained scalar types for the pydantic models of `contract.yaml`."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from readiness.common.timestamps import parse_duration, validate_time_zone


def coerce_to_text(value: object) -> object:
    """Convert a number or boolean to text: YAML parses the unit `1` and the expression `true` as non-strings."""
    return str(value).lower() if isinstance(value, int | float) else value


def _validate_semver(version: object) -> object:
    if not re.fullmatch(r"\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?", str(version), re.ASCII):
        raise ValueError("expected three numbers, such as 1.0.0")
    return version


def _validate_single_line(text: str) -> str:
    if not re.fullmatch(r"[^\r\n]+", text):
        raise ValueError("expected one line of text")
    return text


def _validate_duration(text: str) -> str:
    parse_duration(text)
    return text


SemVer = Annotated[str, BeforeValidator(_validate_semver)]
SingleLineText = Annotated[str, AfterValidator(_validate_single_line)]
# Backslashes become slashes, so that a contract written on Windows loads on every platform.
RelativePath = Annotated[SingleLineText, AfterValidator(lambda text: text.replace("\\", "/"))]
ScalarText = Annotated[str, BeforeValidator(coerce_to_text, json_schema_input_type=str | float | bool)]
DurationText = Annotated[ScalarText, AfterValidator(_validate_duration)]
TimeZoneName = Annotated[str, AfterValidator(validate_time_zone)]
PositiveFiniteFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]

"""JSON Schemas for `contract.yaml`, `readiness.yaml` and the report, generated from their models."""

from typing import Any

from pydantic import BaseModel

from readiness.common.errors import UsageError
from readiness.config.settings import ProjectSettings
from readiness.contract.spec import ContractSpec
from readiness.model.report import Report

_MODELS: dict[str, type[BaseModel]] = {"contract": ContractSpec, "settings": ProjectSettings, "report": Report}


def get_editor_schema(kind: str) -> dict[str, Any]:
    if kind not in _MODELS:
        raise UsageError(f"there are schemas for {', '.join(_MODELS)}")
    schema = _MODELS[kind].model_json_schema(mode="serialization" if kind == "report" else "validation")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

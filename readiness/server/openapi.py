"""The parts of the OpenAPI document that FastAPI cannot derive from the signatures of the routes.

*Supplied reads* are batches of records that the caller read itself, and passes with their state and ingestion time. The
*ledger* is the project's store: a SQL catalog and Parquet files.
"""

from typing import Any

from fastapi import FastAPI

from readiness.model.read_state import SUPPLIED_STATES
from readiness.server.errors import ErrorBody
from readiness.server.request_body import FORMATS_BY_MEDIA_TYPE

_SUPPLIED_READ_SCHEMA = {
    "title": "SuppliedRead",
    "type": "object",
    "description": "A read that does not match this schema is not an error: the report counts it as `malformed`.",
    "required": ["state"],
    "properties": {
        "store": {"type": "string"},
        "day": {"type": "string", "format": "date"},
        "state": {"enum": list(SUPPLIED_STATES)},
        "ingested_at": {"type": ["string", "null"], "format": "date-time"},
        "damaged_lines": {"type": "integer", "minimum": 0},
        "records": {"type": "array"},
    },
    "additionalProperties": False,
}
# The routes stream their bodies. FastAPI would buffer a declared body parameter before the access check.
REQUEST_BODY = {
    "description": "Records, or supplied reads as `application/json`. Content-Encoding may be gzip or zstd.",
    "content": {
        **{media_type: {"schema": {"type": "string"}} for media_type in FORMATS_BY_MEDIA_TYPE},
        "text/plain": {"schema": {"type": "string"}},
        "application/json": {"schema": {"type": "array", "items": _SUPPLIED_READ_SCHEMA}},
    },
}


def describe_error_responses(max_body_bytes: int) -> dict[int | str, dict[str, Any]]:
    descriptions = {
        400: "The request is invalid. Nothing was stored.",
        401: "The bearer token is missing or incorrect.",
        404: "The contract or dataset does not exist.",
        413: f"The body exceeds {max_body_bytes:,} bytes, before or after decompression.",
        503: "The ledger is unavailable, or the dataset's contract cannot be used. Retry the same request.",
    }
    return {status: {"model": ErrorBody, "description": text} for status, text in descriptions.items()}


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's document without its 422 responses, because an invalid parameter gets status 400."""
    document = app.openapi()
    for path_item in document["paths"].values():
        for operation in path_item.values():
            operation["responses"].pop("422", None)
    for schema_name in ("HTTPValidationError", "ValidationError"):
        document["components"]["schemas"].pop(schema_name, None)
    return document

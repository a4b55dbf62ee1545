"""The routes that accept records. Each validates its parameters, then reads the body, then queues a handler."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response

from readiness.api.dataset import Dataset
from readiness.config.format_settings import FormatName
from readiness.model.read_state import Provenance
from readiness.model.report import Report
from readiness.server import handlers, openapi
from readiness.server.work_queue import WorkQueue

REPLAYED_HEADER = "Idempotent-Replayed"

ProvenanceParameter = Annotated[Provenance | None, Query(description="The supplier's label; by default the dataset's.")]
# Declared to validate and document it. `read_body` combines it with the Content-Type.
FormatParameter = Annotated[
    FormatName | None,
    Query(alias="format", description="The body's format; by default that of its Content-Type, or else the dataset's."),
]
IdempotencyKeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern="^[!-~]{1,255}$",
        description="Identifies a batch of records. Without it, an identical body counts as a retry.",
    ),
]


def add_validate_route(router: APIRouter, handler: handlers.ValidationHandler, queue: WorkQueue) -> None:
    parse_contract_name = _make_name_parser("contract", handler.contract_names, "A dataset, or a bundled contract.")

    @router.post(
        "/validate",
        operation_id="validate",
        dependencies=[Depends(_make_parameter_check("contract", "format", "provenance"))],
        summary="Validate records against a contract, and store nothing",
        response_model=Report,
        response_description="The report, whatever its verdict.",
        openapi_extra={"requestBody": openapi.REQUEST_BODY},
    )
    async def validate_records(
        request: Request,
        contract_name: Annotated[str, Depends(parse_contract_name)],
        provenance: ProvenanceParameter = None,
        _format_name: FormatParameter = None,
    ) -> Response:
        async with queue.buffer_body(request) as body:
            report = await queue.run_job(handler.validate_body, contract_name, body, provenance)
        return _make_report_response(report)


def add_ingest_route(router: APIRouter, datasets: Mapping[str, Dataset], queues: Mapping[str, WorkQueue]) -> None:
    parse_dataset_name = _make_name_parser("dataset", list(datasets), "One of the project's datasets.")
    replayed_header = {"description": "These records were already committed.", "schema": {"enum": ["true"]}}

    @router.post(
        "/ingest",
        operation_id="ingest",
        dependencies=[Depends(_make_parameter_check("dataset", "format"))],
        summary="Commit records, then return the report of their days",
        response_model=Report,
        response_description="The report, whatever its verdict.",
        responses={200: {"headers": {REPLAYED_HEADER: replayed_header}}},
        openapi_extra={"requestBody": openapi.REQUEST_BODY},
    )
    async def ingest_records(
        request: Request,
        dataset_name: Annotated[str, Depends(parse_dataset_name)],
        idempotency_key: IdempotencyKeyHeader = None,
        _format_name: FormatParameter = None,
    ) -> Response:
        queue = queues[dataset_name]
        async with queue.buffer_body(request) as body:
            result = await queue.run_job(handlers.ingest_body, datasets[dataset_name], body, idempotency_key)
        return _make_report_response(result.report, {REPLAYED_HEADER: "true"} if result.is_replay else None)


def _make_parameter_check(*parameter_names: str) -> Callable[[Request], Awaitable[None]]:
    """Return a dependency that responds with 400 to any other query parameter, which FastAPI would ignore."""

    async def refuse_unknown_parameters(request: Request) -> None:
        if request.query_params.keys() - set(parameter_names):
            raise HTTPException(400, f"unknown query parameter; this route takes {', '.join(parameter_names)}")

    return refuse_unknown_parameters


def _make_name_parser(parameter_name: str, valid_names: list[str], description: str) -> Callable[..., Awaitable[str]]:
    """Return a dependency for a required query parameter. It responds with 404 to a value not in `valid_names`."""
    hint = f"choose from {', '.join(valid_names)}" if valid_names else "the server was started without a project"
    query = Query(
        alias=parameter_name, description=description, json_schema_extra={"enum": valid_names} if valid_names else None
    )

    # FastAPI alone would use the last value of a repeated parameter, and give no hint for a missing one.
    async def require_one_value(request: Request) -> None:
        if len(request.query_params.getlist(parameter_name)) != 1:
            raise HTTPException(400, f"give ?{parameter_name}=NAME once; {hint}")

    async def parse_name(name: Annotated[str, query], _: Annotated[None, Depends(require_one_value)]) -> str:
        if name not in valid_names:
            raise HTTPException(404, f"there is no such {parameter_name}; {hint}")
        return name

    return parse_name


def _make_report_response(report: Report, headers: dict[str, str] | None = None) -> Response:
    return Response(report.model_dump_json(by_alias=True), headers=headers, media_type="application/json")

"""Assembles the FastAPI application: access control, routes, error responses and background tasks."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import anyio
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from readiness.api.dataset import Dataset
from readiness.api.project import Project
from readiness.common.errors import ReadinessError
from readiness.model.report import VALIDATOR_VERSION
from readiness.server import handlers, openapi, routes
from readiness.server.access import make_access_check
from readiness.server.errors import render_http_exception, translate_exceptions
from readiness.server.work_queue import WorkQueue

DEFAULT_MAX_BODY_BYTES = 32 << 20


@dataclass(frozen=True)
class ServerTuning:
    """The server's intervals, which tests shorten."""

    sink_interval_seconds: float = 15.0  # For publishing postponed days, and retrying alerts.
    # How long `/validate` caches a dataset's contract. Loading one takes longer than validating a small batch.
    contract_ttl_seconds: float = 2.0


DEFAULT_TUNING = ServerTuning()


class HealthBody(BaseModel):
    status: Literal["ok"]


def create_app(
    project: Project | None,
    token: str | None = None,
    max_body_bytes: int = DEFAULT_MAX_BODY_BYTES,
    tuning: ServerTuning = DEFAULT_TUNING,
) -> FastAPI:
    """Create the ASGI application.

    Args:
        project: The datasets to serve. With None, the server only validates, against the bundled contracts.
        token: The bearer token that every route but `/health` requires. With None, only local clients are accepted.
        max_body_bytes: The size limit of a request body, before and after decompression.
        tuning: The retry and cache intervals.
    """
    datasets = dict(project or {})
    # Validation and each dataset have separate queues, so that a slow or locked ledger blocks no validation.
    validation_queue = WorkQueue(max_body_bytes)
    ingest_queues = {name: WorkQueue(max_body_bytes) for name in datasets}

    @asynccontextmanager
    async def run_background_tasks(app: FastAPI) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            for name, dataset in datasets.items():
                tasks.start_soon(_run_periodic_tasks, dataset, ingest_queues[name], tuning.sink_interval_seconds)
            yield
            tasks.cancel_scope.cancel()

    # FastAPI runs a router's dependencies in order, before it validates the parameters of a route.
    protected_router = APIRouter(
        dependencies=[Depends(make_access_check(token)), Depends(translate_exceptions, scope="function")],
        responses=openapi.describe_error_responses(max_body_bytes),
    )
    validation_handler = handlers.ValidationHandler(project, tuning.contract_ttl_seconds)
    routes.add_validate_route(protected_router, validation_handler, validation_queue)
    routes.add_ingest_route(protected_router, datasets, ingest_queues)
    protected_router.add_api_route("/openapi.json", _get_openapi_document, include_in_schema=False)

    app = FastAPI(
        title="readiness",
        version=VALIDATOR_VERSION,
        description="A data gate for JSON, CSV and Parquet feeds.",
        openapi_url=None,  # Disables /docs, /redoc and the built-in /openapi.json, which has no access check.
        redirect_slashes=False,
        exception_handlers={HTTPException: render_http_exception},
        lifespan=run_background_tasks,
        # Telemetry would export query strings and exception messages, which may quote a record.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.include_router(protected_router)
    app.add_api_route("/health", _get_health, operation_id="health", summary="Check that the server responds")
    return app


async def _get_health() -> HealthBody:
    """Requires no token, and does not query the ledger."""
    return HealthBody(status="ok")


async def _get_openapi_document(request: Request) -> JSONResponse:
    return JSONResponse(openapi.build_openapi_document(request.app))


async def _run_periodic_tasks(dataset: Dataset, queue: WorkQueue, interval_seconds: float) -> None:
    """Run the tasks periodically and sync the sinks at shutdown, so that they do not wait for the next request."""
    finish_sinks: Callable[[], None] | None = None
    if not handlers.has_sinks(dataset):  # A server that only validates must not create a ledger.
        await queue.first_request.wait()
    try:
        while True:
            with suppress(ReadinessError):  # It opens the ledger, which may be down when the server starts.
                finish_sinks = finish_sinks or await queue.run_job(handlers.throttle_sinks, dataset)
            await anyio.sleep(interval_seconds)
            await queue.run_job(handlers.run_periodic_tasks, dataset)
    finally:
        if finish_sinks:
            with anyio.CancelScope(shield=True):
                await queue.run_job(finish_sinks)

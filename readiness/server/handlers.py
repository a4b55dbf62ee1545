"""Every call from the server into the Python API. The calls block, so the routes run them in worker threads.

A body is either records in some format or *supplied reads*: batches of records that the client read itself, each with
its state, ingestion time and day (partition). A contract is a JSON Schema with rules; a *bundled* one is built in.
"""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from readiness.api.check import check
from readiness.api.dataset import Dataset
from readiness.api.project import Project
from readiness.common.errors import ReadinessError, UsageError
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS
from readiness.contract import Contract, load_contract
from readiness.contract.loading import list_bundled_contracts
from readiness.export.registry import SINK_TYPES
from readiness.model.read_state import Provenance
from readiness.model.report import Report
from readiness.server.request_body import RequestBody
from readiness.sources.source_file import SourceFile

MAX_DAYS_PER_REQUEST = 366  # The response reports every day from the earliest read to the latest.
logger = logging.getLogger(__name__)


class IngestResult(NamedTuple):
    report: Report
    is_replay: bool  # An earlier request had already committed these records.


class _CachedContract(NamedTuple):
    contract: Contract
    loaded_at: float


class ValidationHandler:
    """Validates request bodies, and caches the contracts. It is not thread-safe."""

    def __init__(self, project: Project | None, contract_ttl_seconds: float) -> None:
        self._datasets = dict(project or {})
        self._contract_ttl_seconds = contract_ttl_seconds
        self._cache: dict[str, _CachedContract] = {}
        self.contract_names = sorted({*self._datasets, *list_bundled_contracts()})

    def validate_body(self, contract_name: str, body: RequestBody, provenance: Provenance | None) -> Report:
        """Validate `body` against the contract of the dataset `contract_name`, or else the bundled contract."""
        dataset = self._datasets.get(contract_name)
        contract = self._get_contract(contract_name, dataset)
        if dataset and provenance is None:
            provenance = dataset.settings.provenance
        timezone = dataset.settings.timezone if dataset else "UTC"
        if body.has_supplied_reads:
            return check(reads=body.content, contract=contract, provenance=provenance, timezone=timezone, workers=1)
        source_file = SourceFile.from_content("request", body.content)
        settings = body.get_format_settings(dataset.settings.format_settings if dataset else DEFAULT_FORMAT_SETTINGS)
        return check(
            [source_file],
            contract=contract,
            format=settings.format,
            csv=settings.csv,
            records_path=settings.records_path,
            provenance=provenance,
            timezone=timezone,
            workers=1,
        )

    def _get_contract(self, contract_name: str, dataset: Dataset | None) -> Contract:
        cached = self._cache.get(contract_name)
        # A bundled contract cannot change, so it never expires.
        if cached and (not dataset or time.monotonic() - cached.loaded_at <= self._contract_ttl_seconds):
            return cached.contract
        contract = (
            load_contract(dataset.settings.contract, dataset.directory) if dataset else load_contract(contract_name)
        )
        if cached and cached.contract.sha256 == contract.sha256:
            contract = cached.contract  # The cached object is already compiled.
        self._cache[contract_name] = _CachedContract(contract, time.monotonic())
        return contract


def ingest_body(dataset: Dataset, body: RequestBody, idempotency_key: str | None) -> IngestResult:
    """Commit `body`, and return the report of the days that it belongs to."""
    dataset.writer.reload_contract()
    if body.has_supplied_reads:
        _validate_day_span(dataset, body.content)
        return IngestResult(dataset.ingest(reads=body.content, workers=1), is_replay=False)
    source_name = f"request {hashlib.sha256(body.content).hexdigest()[:12]}"
    key = f"request {idempotency_key}" if idempotency_key else None
    day, committed_reads = dataset.writer.ingest_content(
        body.content,
        source_name=source_name,
        idempotency_key=key,
        format_settings=body.get_format_settings(dataset.settings.format_settings),
    )
    return IngestResult(dataset.report(day=day), is_replay=not committed_reads)


def _validate_day_span(dataset: Dataset, reads_json: bytes) -> None:
    reads_by_day = dataset.writer.group_supplied_reads(reads_json)
    if (max(reads_by_day) - min(reads_by_day)).days >= MAX_DAYS_PER_REQUEST:
        raise UsageError(f"the supplied reads span more than {MAX_DAYS_PER_REQUEST} days; split the request")


def load_contracts(project: Project) -> list[Contract]:
    """Load the contract of every dataset. Raises `ContractError` for an invalid one."""
    return [dataset.contract for dataset in project.values()]


def has_sinks(dataset: Dataset) -> bool:
    return any(sink_type.is_configured(dataset.settings) for sink_type in SINK_TYPES)


def run_periodic_tasks(dataset: Dataset) -> None:
    """Commit due availability, publish due days and send undelivered alerts. After a failure they stay pending."""
    with _log_errors():
        dataset.writer.run_periodic_tasks()


def throttle_sinks(dataset: Dataset) -> Callable[[], None]:
    """Let the sinks of `dataset` postpone costly work. Return the function that ends this, and finishes the work."""
    stack = ExitStack()
    stack.enter_context(dataset.writer.post_commit_runner.throttle_sinks())

    def finish_sinks() -> None:
        with _log_errors():
            stack.close()

    return finish_sinks


@contextmanager
def _log_errors() -> Iterator[None]:
    try:
        yield
    except ReadinessError as error:
        logger.warning("%s", error)
    except Exception as error:  # Its message may quote a record.
        logger.error("a bug in readiness (%s)", type(error).__name__)

"""Write the demo project, ingest its synthetic files day by day on a simulated clock, and write its HTML reports."""

from datetime import date, datetime
from pathlib import Path

import readiness
from readiness.api.dataset import Dataset
from readiness.common.errors import UsageError
from readiness.common.output_files import write_text
from readiness.common.timestamps import to_micros
from readiness.export.guard import require_safe_outputs
from readiness.model.ledger_rows import CommitMetadata
from readiness.model.report import Report
from readiness.profiles.inbound.generator import write_contract
from readiness.reporting.html import render_html
from readiness.scaffold import DAGSTER_FILES
from readiness.scaffold.demo import arrivals, slow_requests
from readiness.scaffold.demo.cases import run_cases
from readiness.sources.base import ProgressCallback

_DEMO_MARKER = "# The readiness demo."  # A `readiness.yaml` that starts with this belongs to an earlier demo run.
_SETTINGS_YAML = f"""{_DEMO_MARKER} Every record is synthetic, and the days were ingested on a simulated clock.
datasets:
  timing:
    contract: timing
    files: logs/timing/{{day}}/*.php
    start: {arrivals.START_DAY}
    end: {arrivals.TIMING_DAYS[-1]}
    provenance: synthetic
    expect: {{files: {arrivals.TIMING_FILES_PER_DAY}}}
  timing-rough:
    contract: timing
    files: logs/timing-rough/{{day}}.php
    start: {arrivals.START_DAY}
    end: {arrivals.ROUGH_DAYS[-1]}
    provenance: synthetic
    totals: totals.csv
  inbound:
    contract: contracts/bench-7
    files: deliveries/{{day}}/*.jsonl
    start: {arrivals.START_DAY}
    end: {arrivals.INBOUND_DAYS[-1]}
    provenance: synthetic
{slow_requests.SETTINGS_YAML}"""


def get_report_path(directory: Path, dataset_name: str) -> Path:
    """Return the path of a demo dataset's HTML report."""
    return directory / ("report.html" if dataset_name == "timing" else f"report-{dataset_name}.html")


def build_demo(directory: Path, progress: ProgressCallback | None = None) -> dict[str, Report]:
    """Create the demo project, ingest it and write its reports. A second run ingests only the missing days.

    Args:
        directory: The project directory.
        progress: A callback for ingest progress.

    Returns:
        The report of each dataset, by name.

    Raises:
        UsageError: If the demo would overwrite a file that it did not create.
    """
    write_project(directory)
    _ingest_pending_arrivals(directory, progress)
    return _write_reports(directory)


def write_project(directory: Path) -> None:
    """Write the demo's settings and contracts, unless `directory` already has them."""
    settings_path = directory / "readiness.yaml"
    if settings_path.exists() and settings_path.read_bytes().startswith(_DEMO_MARKER.encode()):
        return
    file_contents = {**DAGSTER_FILES, "totals.csv": arrivals.render_totals_csv(), "readiness.yaml": _SETTINGS_YAML}
    output_paths = [directory / name for name in (*file_contents, "logs", "deliveries", "contracts", ".readiness")]
    dataset_names = ("timing", "timing-rough", "inbound", *slow_requests.DATASET_NAMES)
    output_paths += [get_report_path(directory, name) for name in dataset_names]
    for path in output_paths:
        if path.exists():
            raise UsageError(f"{path} exists and is not part of the demo; run `readiness demo NEW_DIRECTORY`")
    require_safe_outputs(output_paths)
    write_contract(directory / "contracts/bench-7")
    slow_requests.write_contracts(directory / "contracts")
    for name, text in file_contents.items():
        write_text(directory / name, text)


def _ingest_pending_arrivals(directory: Path, progress: ProgressCallback | None) -> None:
    simulated_time = 0
    project = readiness.open(directory, clock=lambda: simulated_time)
    last_commit_time = max((datetime.fromisoformat(entry["time"]) for entry in project.audit()), default=None)
    all_arrivals = [*arrivals.generate_arrivals(), *slow_requests.generate_arrivals()]
    for arrival in sorted(all_arrivals, key=lambda arrival: arrival.ingested_at):
        if last_commit_time and arrival.ingested_at <= last_commit_time:
            continue
        simulated_time = to_micros(arrival.ingested_at)
        for name, content in arrival.file_contents.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
        _ingest_day(project[arrival.dataset_name], arrival.day, progress)


def _ingest_day(dataset: Dataset, day: date, progress: ProgressCallback | None) -> None:
    """Commit the files of `day` with the generator's seed. `Dataset.ingest` would also build a report each time."""
    with dataset.writer.open_ingester(CommitMetadata(generator_seed=arrivals.SEED), on_progress=progress) as ingester:
        dataset.writer.ingest_sources(ingester, day, day)


def _write_reports(directory: Path) -> dict[str, Report]:
    timing_case_results = run_cases()
    reports = {}
    for name, dataset in readiness.open(directory).items():
        reports[name] = dataset.report()
        case_results = timing_case_results if dataset.contract.name == "timing" else []
        html = render_html(
            reports[name],
            dataset.contract,
            settings=dataset.settings.check_settings,
            timeline=dataset.timeline(),
            is_demo=True,
            cases=case_results,
        )
        write_text(get_report_path(directory, name), html)
    return reports

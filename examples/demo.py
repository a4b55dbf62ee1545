"""The demo project as a Dagster code location. The checkout's `workspace.yaml` names this file."""

from pathlib import Path

from filelock import FileLock

from readiness.dagster.code_location import build_code_location
from readiness.scaffold.demo.project import build_demo, get_report_path

DEMO_DIRECTORY = Path(__file__).absolute().parents[1] / "readiness-demo"

DEMO_DIRECTORY.mkdir(exist_ok=True)
with FileLock(DEMO_DIRECTORY / ".building"):  # Several of Dagster's processes load this file.
    if not get_report_path(DEMO_DIRECTORY, "timing-rough").exists():
        build_demo(DEMO_DIRECTORY)

defs = build_code_location(DEMO_DIRECTORY)

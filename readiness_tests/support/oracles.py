"""Reference implementations that are installed outside `site-packages`.

lifelines needs pandas, which pyarrow would import in every process. datacontract-cli needs an older typer than ours.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest import mock

from readiness_tests.support.requirements import skip_or_fail

SURVIVAL_DIRECTORY = Path(sys.prefix, "survival")
DATACONTRACT_DIRECTORY = Path(sys.prefix, "datacontract")
# datacontract-cli has no telemetry setting. The audit hook makes any use of the network an error.
_LINT_SCRIPT = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"the linter used the network: {event}")

sys.addaudithook(refuse_network)
from datacontract.cli import main
main()
"""


@contextmanager
def open_lifelines() -> Iterator[ModuleType]:
    """Yield the module, whose dependencies can be imported until the block ends."""
    if not SURVIVAL_DIRECTORY.is_dir():
        skip_or_fail(f"lifelines is not installed in {SURVIVAL_DIRECTORY}")
    with mock.patch.object(sys, "path", [*sys.path, str(SURVIVAL_DIRECTORY)]):
        yield import_module("lifelines")


def run_datacontract_lint(path: Path) -> subprocess.CompletedProcess[str]:
    if not DATACONTRACT_DIRECTORY.is_dir():
        skip_or_fail(f"datacontract-cli is not installed in {DATACONTRACT_DIRECTORY}")
    environment = os.environ | {"PYTHONPATH": str(DATACONTRACT_DIRECTORY), "DO_NOT_TRACK": "1", "COLUMNS": "200"}
    command = [sys.executable, "-c", _LINT_SCRIPT, "lint", path.name]
    return subprocess.run(command, cwd=path.parent, env=environment, capture_output=True, text=True, timeout=300)

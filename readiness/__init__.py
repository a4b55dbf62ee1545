"""A data gate for event feeds that can say what was known when, and from which read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from readiness.common.errors import ContractError, ReadinessError, Refused, SettingsError, StorageError, UsageError

if TYPE_CHECKING:
    from readiness.api.check import check
    from readiness.api.dataset import Dataset
    from readiness.api.odcs import export_odcs, import_odcs
    from readiness.api.project import Project, open
    from readiness.api.task import Task
    from readiness.contract import Contract, load_contract
    from readiness.export.release_verification import verify_release
    from readiness.model.assessment import Assessment
    from readiness.model.report import Report, Timeline
    from readiness.model.scores import ScoreResult

__all__ = [
    "Assessment",
    "Contract",
    "ContractError",
    "Dataset",
    "Project",
    "ReadinessError",
    "Refused",
    "Report",
    "ScoreResult",
    "SettingsError",
    "StorageError",
    "Task",
    "Timeline",
    "UsageError",
    "check",
    "export_odcs",
    "import_odcs",
    "load_contract",
    "open",
    "verify_release",
]

# Imported on first use, so that `readiness --help` loads no library and `check` no database driver.
_MODULES_BY_NAME = {
    "Assessment": "model.assessment",
    "Contract": "contract",
    "Dataset": "api.dataset",
    "Project": "api.project",
    "Report": "model.report",
    "ScoreResult": "model.scores",
    "Task": "api.task",
    "Timeline": "model.report",
    "check": "api.check",
    "export_odcs": "api.odcs",
    "import_odcs": "api.odcs",
    "load_contract": "contract",
    "open": "api.project",
    "verify_release": "export.release_verification",
}


def __getattr__(name: str) -> Any:
    if name in ("dagster", "testing"):
        return import_module(f"readiness.{name}")
    if name in _MODULES_BY_NAME:
        return getattr(import_module(f"readiness.{_MODULES_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'readiness' has no attribute {name!r}")

"""Project scaffolding: `readiness init`, which creates a project from sample files, and `readiness demo`."""

from readiness.scaffold.initialize import initialize_project
from readiness.scaffold.templates import DAGSTER_FILES

__all__ = ["DAGSTER_FILES", "initialize_project"]

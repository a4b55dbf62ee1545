"""The code location that a project's `workspace.yaml` names. Users' files depend on this module's name."""

import sys
from pathlib import Path

from readiness.config.loading import SETTINGS_FILE_NAME
from readiness.dagster.code_location import build_code_location

# Dagster does not change to a location's `working_directory`: it puts it first in `sys.path`.
_working_directory = Path(sys.path[0])
defs = build_code_location(_working_directory if (_working_directory / SETTINGS_FILE_NAME).exists() else None)

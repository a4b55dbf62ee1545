"""What the fork server of `command_line` imports, in the environment that the command sets up for itself."""

import gc
import importlib
import os

from readiness.common import process_environment

os.environ.update(process_environment.LIBRARY_ENVIRONMENT)
process_environment.hide_unused_libraries()
for module_name in (
    "pyarrow.dataset",
    "sqlalchemy.dialects.sqlite",
    "readiness.cli",
    "readiness.api.check",
    "readiness.api.dataset",
    "readiness.api.project",
    "readiness.reporting.text",
    "readiness.scaffold.initialize",
):
    importlib.import_module(module_name)
gc.freeze()

"""Turns an exception into a message on standard error and an exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from readiness.cli.output import print_to_stderr
from readiness.common.errors import ReadinessError

_RENAMED_OPTIONS = {"start": "--from", "end": "--to"}


def format_option(parameter_name: str) -> str:
    """Return the command-line option for a parameter of the Python API, such as `--new-form` for `new_form`."""
    return _RENAMED_OPTIONS.get(parameter_name, "--" + parameter_name.replace("_", "-"))


def format_error(error: ReadinessError) -> str:
    return f"{'refused' if error.exit_status == 1 else 'error'}: {error.render(format_option)}"


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print an exception without its traceback, and exit with status 1 for a refused operation or else 2."""
    try:
        yield
    except ReadinessError as error:
        print_to_stderr(format_error(error))
        sys.exit(error.exit_status)
    except OSError as error:
        filename_suffix = f": {error.filename}" if error.filename else ""
        print_to_stderr(f"error: {error.strerror or error}{filename_suffix}")
        sys.exit(2)
    except Exception as error:
        # A library's message may quote a record, so it is shown only on request.
        if os.environ.get("READINESS_DEBUG"):
            raise
        print_to_stderr(f"error: a bug in readiness ({type(error).__name__}). READINESS_DEBUG=1 shows the traceback.")
        sys.exit(2)

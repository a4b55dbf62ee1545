"""Keeps the content of records out of the exceptions that Dagster stores."""

import os
from collections.abc import Callable
from functools import wraps

from readiness.common.errors import ReadinessError


def redact_exceptions[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Wrap `function` so that it raises only a ReadinessError with no chained exception.

    Dagster stores an exception with all its causes, and a library's message may quote a rejected record.
    """

    @wraps(function)
    def call_with_redaction(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except ReadinessError as error:
            redacted_error = type(error)(*error.args, parameters=error.parameters)
        except Exception as error:
            if os.environ.get("READINESS_DEBUG"):
                raise
            redacted_error = ReadinessError(
                f"a bug in readiness ({type(error).__name__}). Set READINESS_DEBUG=1 to see the traceback."
            ).with_traceback(error.__traceback__)
        raise redacted_error  # Outside the `except` blocks, so that it has no `__context__`.

    return call_with_redaction

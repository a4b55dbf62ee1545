"""Maps exceptions to HTTP statuses and `{"error": ...}` bodies. No message quotes a record or a parameter's value."""

import logging
import os
from collections.abc import AsyncIterator

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from readiness.common.errors import ReadinessError, UsageError

logger = logging.getLogger("readiness")


class ErrorBody(BaseModel):
    """The body of every response whose status is not 200."""

    error: str


async def translate_exceptions() -> AsyncIterator[None]:
    """Re-raise a route's exception as an `HTTPException`.

    This is a FastAPI dependency and not an exception handler, because Starlette re-raises an unexpected exception after
    its handler has run, and uvicorn then logs the traceback.
    """
    try:
        yield
    except HTTPException:
        raise
    except RequestValidationError as error:
        # FastAPI's default response has status 422 and echoes the value.
        first_error = error.errors()[0]
        location, parameter_name = first_error["loc"][:2]
        raise HTTPException(400, f"invalid {location} parameter `{parameter_name}`: {first_error['msg']}") from None
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    except ReadinessError as error:  # The ledger or a project file failed, which is not a client error.
        logger.error("error: %s", error)
        raise HTTPException(503, str(error), {"Retry-After": "5"}) from None
    except Exception as error:
        # A library's message may quote a record, so it is logged only on request.
        message = f"a bug in readiness ({type(error).__name__}). READINESS_DEBUG=1 logs the traceback."
        logger.error("error: %s", message, exc_info=bool(os.environ.get("READINESS_DEBUG")))
        raise HTTPException(500, message) from None


async def render_http_exception(request: Request, error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)

"""Every error leaves in OpenAI's shape."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from engines.errors import EngineLost, InvalidInput
from engines.validation import explain
from storage.faults import SUSPECTS, outage_of

logger = logging.getLogger(__name__)

# The OpenAI SDKs repeat a request after a 409 or a 5xx unless told not to.
DO_NOT_RETRY = {"x-should-retry": "false"}
OUTAGES = {
    "disk_full": (507, "The server's disk is full."),
    "database_unavailable": (503, "The database does not answer."),
    "storage_unavailable": (503, "The blob store does not answer."),
}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class ErrorBody(BaseModel):
    error: ErrorDetail


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.status = status
        self.headers = headers
        self.body = ErrorBody(error=ErrorDetail(message=message, type=kind, param=param, code=code))

    def response(self) -> JSONResponse:
        return JSONResponse(self.body.model_dump(), self.status, self.headers)


def too_many(code: str, cause: str, retry_seconds: int) -> ApiError:
    return ApiError(429, code, f"{cause} Try again shortly.", headers={"Retry-After": str(retry_seconds)})


def not_ready(message: str) -> ApiError:
    return ApiError(503, "model_not_ready", message, "model", {"Retry-After": "5"})


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case InvalidInput():
            return ApiError(400, error.code, str(error), error.param)
        case EngineLost():
            return not_ready("The engine is being restarted, or did not answer. Try again shortly.")
        case ClientDisconnect():
            return ApiError(499, "client_disconnected", "The client closed the connection.")
    if outage := outage_of(error):
        logger.warning("%s: %s", outage, str(error).partition("\n")[0])
        status, cause = OUTAGES[outage]
        return ApiError(
            status, outage, f"{cause} Accepted jobs are safe. Try again later.", headers={"Retry-After": "5"}
        )
    message = "The server failed to handle this request. Its log has the cause."
    # uvicorn drops the connection after an unhandled exception, so the client must not reuse it.
    return ApiError(500, "internal_error", message, headers={"Connection": "close"})


def install_error_handlers(app: FastAPI) -> None:
    for kind in (ApiError, InvalidInput, EngineLost, ClientDisconnect, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _respond)
    for suspect in SUSPECTS:
        app.add_exception_handler(suspect, _respond_to_an_outage)
    app.add_exception_handler(Exception, _respond)


async def _respond(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        finding = error.errors()[0]
        error = explain(finding | {"loc": finding["loc"][1:]}, {})
    elif isinstance(error, HTTPException):
        error = _routing_error(request, error)
    return as_api_error(error).response()


async def _respond_to_an_outage(request: Request, error: Exception) -> JSONResponse:
    if outage_of(error) is None:
        raise error
    return await _respond(request, error)


def _routing_error(request: Request, error: HTTPException) -> ApiError:
    if error.status_code not in (404, 405):
        return ApiError(error.status_code, "invalid_request", f"The request cannot be read: {error.detail}")
    message = f"There is no route {request.method} {request.scope['path']}. /docs lists the routes."
    code = "route_not_found" if error.status_code == 404 else "method_not_allowed"
    return ApiError(error.status_code, code, message, headers=error.headers)

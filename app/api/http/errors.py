"""Answers every exception, the framework's too, with an error in OpenAI's shape."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.core.errors import ApiError, as_api_error
from engines.base.errors import EngineLost, InvalidInput
from engines.base.validation import explain
from storage.faults import SUSPECTS, outage_of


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

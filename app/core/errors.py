"""Every error leaves in OpenAI's shape."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from engines.base.errors import EngineLost, InvalidInput
from storage.faults import Damaged, outage_of

logger = logging.getLogger(__name__)

# The OpenAI SDKs repeat a request after a 409 or a 5xx unless told not to.
DO_NOT_RETRY = {"x-should-retry": "false"}
INTERNAL_FAILURE = {
    "error_code": "internal_error",
    "error_message": "The job failed on the server. Its log has the cause.",
}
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


def as_api_error(error: BaseException) -> ApiError:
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


@contextmanager
def naming_losses() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise content_missing() from error
    except Damaged as error:
        message = f"The stored file is damaged: {error}. Restore it from a backup, or else upload or render it again."
        raise ApiError(500, "content_damaged", message, headers=DO_NOT_RETRY) from error


def content_missing() -> ApiError:
    message = "This file is no longer in the blob store. Upload it again, or submit its job again with its seed."
    return ApiError(404, "content_missing", message, headers=DO_NOT_RETRY)

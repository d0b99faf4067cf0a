"""Puts the routes together, and answers every exception, the framework's too, with an error in OpenAI's shape."""

from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from app.access.gate import Gate
from app.api.http.middleware import traced, with_final_slash
from app.api.reference.schema import described
from app.api.routes import (
    actions,
    analyses,
    chat,
    files,
    health,
    images,
    models,
    openpi,
    playground,
    responses,
    scores,
    videos,
)
from app.api.routes.absent import instead_of
from app.api.services import Services
from app.core.errors import ApiError, ErrorBody, as_api_error
from engines.base.errors import EngineLost, InvalidInput
from engines.base.validation import explain
from storage.faults import SUSPECTS, outage_of

EXPECTED = (ApiError, InvalidInput, EngineLost, ClientDisconnect, HTTPException, RequestValidationError)
RENDER_HEADERS = ("X-Video-Id", "X-Seed", "X-Warnings", "X-Approximations")
SHOWN_HEADERS = (*RENDER_HEADERS, "X-Request-Id", "Retry-After", "Content-Range", "X-Should-Retry")


def create_app(services: Services) -> ASGIApp:
    """The layers wrap FastAPI whole, so that its own error replies pass through them too."""
    settings = services.settings
    handlers: dict[Any, Any] = dict.fromkeys((*EXPECTED, Exception), _respond)
    handlers |= dict.fromkeys(SUSPECTS, _respond_to_an_outage)
    api = FastAPI(
        title="cosmos-gateway",
        version=version("cosmos-gateway"),
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
        docs_url=None,
        redoc_url=None,
        redirect_slashes=not settings.prefix,
        root_path=settings.prefix,
        exception_handlers=handlers,
    )
    api.state.services = services
    of_reasoners, of_generators = (chat, responses, analyses, scores), (videos, images, actions, openpi)
    for routes in (*of_reasoners, *of_generators, files, models, health, playground):
        api.include_router(routes.router)
    api.openapi = cache(partial(described, api.openapi))  # type: ignore[method-assign]
    app: ASGIApp = Gate(api, settings, services.keyring, services.links, playground.ASSETS.keys())
    app = with_final_slash(app, settings.prefix)
    if origins := settings.allowed_origins:
        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=SHOWN_HEADERS)
    return traced(app, services.metrics.registry, settings.prefix)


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
    path = request.scope["path"]
    message = f"There is no route {request.method} {path}. {instead_of(path)}"
    code = "route_not_found" if error.status_code == 404 else "method_not_allowed"
    return ApiError(error.status_code, code, message, headers=error.headers)

from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from app.access.gate import Gate
from app.api.http.errors import install_error_handlers
from app.api.http.middleware import traced, with_final_slash
from app.api.routes import chat, files, health, images, models, playground, videos
from app.api.services import Services
from app.core.errors import ErrorBody

SHOWN_HEADERS = [
    "X-Video-Id",
    "X-Seed",
    "X-Warnings",
    "X-Approximations",
    "X-Request-Id",
    "Retry-After",
    "Content-Range",
    "X-Should-Retry",
]


def create_app(services: Services) -> ASGIApp:
    """The layers wrap FastAPI whole, so that its own error replies pass through them too."""
    settings = services.settings
    api = FastAPI(
        title="cosmos-gateway",
        version=version("cosmos-gateway"),
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
        redoc_url=None,
        redirect_slashes=not settings.prefix,
        root_path=settings.prefix,
    )
    api.state.services = services
    install_error_handlers(api)
    for routes in (chat, videos, images, files, models, health, playground):
        api.include_router(routes.router)
    app: ASGIApp = Gate(api, settings, services.keyring, services.links, playground.ASSETS.keys())
    app = with_final_slash(app, settings.prefix)
    if origins := settings.allowed_origins:
        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=SHOWN_HEADERS)
    return traced(app, services.metrics.registry, settings.prefix)

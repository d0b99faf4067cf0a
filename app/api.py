from importlib.metadata import version

from fastapi import FastAPI

from app.errors import ErrorBody, install_error_handlers
from app.routes import chat, files, health, images, models, videos
from app.services import Services


def create_app(services: Services) -> FastAPI:
    app = FastAPI(
        title="cosmos-gateway",
        version=version("cosmos-gateway"),
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
        redoc_url=None,
    )
    app.state.services = services
    install_error_handlers(app)
    for routes in (chat, videos, images, files, models, health):
        app.include_router(routes.router)
    return app

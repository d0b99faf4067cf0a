from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from app.catalog import Role
from app.errors import not_ready
from app.services import ServicesDep

router = APIRouter(tags=["health"])


class Alive(BaseModel):
    status: Literal["alive"] = "alive"


class ReadyEngine(BaseModel):
    model: str
    role: Role
    running_requests: int | None = None


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    engines: list[ReadyEngine]


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def alive() -> Alive:
    """Answers as soon as the server listens, also while engines load."""
    return Alive()


@router.head("/v1/health/ready", include_in_schema=False)
@router.get("/v1/health/ready", response_model_exclude_none=True)
async def ready(services: ServicesDep, model: str | None = None) -> Ready:
    """200 once every engine is loaded, or the one named. 503 until then."""
    models = services.catalog.find(model) if model else services.catalog.models
    supervisors = [supervisor for supervisor in services.supervisors if supervisor.model in models]
    if waiting := [supervisor for supervisor in supervisors if supervisor.state != "ready"]:
        states = "; ".join(f"{supervisor.model.name} is {supervisor.state}" for supervisor in waiting)
        raise not_ready(f"{states}. Try again shortly.")
    return Ready(
        engines=[
            ReadyEngine(
                model=supervisor.model.name,
                role=supervisor.model.role,
                running_requests=supervisor.require().running_requests if supervisor is services.reasoner else None,
            )
            for supervisor in supervisors
        ]
    )

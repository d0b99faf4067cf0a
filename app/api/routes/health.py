import asyncio
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from pydantic import BaseModel

from app.api.services import Services, ServicesDep
from app.core.errors import not_ready
from app.fleet.worker_process import WorkerProcess
from app.planning.catalog import Role, ServedModel

router = APIRouter(tags=["health"])

EngineState = Literal["loading", "ready", "restarting", "no_worker", "unknown"]


class Alive(BaseModel):
    status: Literal["alive"] = "alive"


class ReadyEngine(BaseModel):
    model: str
    role: Role
    running_requests: int | None = None
    workers: int | None = None


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    engines: list[ReadyEngine]


@router.api_route("/v1/health/live", methods=["GET", "HEAD"], include_in_schema=False)  # NIM's name for it.
@router.head("/health", include_in_schema=False)
@router.get("/health")
async def alive() -> Alive:
    """Answers as soon as the server listens, also while engines load."""
    return Alive()


@router.head("/v1/health/ready", include_in_schema=False)
@router.get("/v1/health/ready", response_model_exclude_none=True)
async def ready(services: ServicesDep, model: str | None = None) -> Ready:
    """200 once every model is loaded, or the one named. 503 until then. One ready worker is enough for a generator."""
    if services.fleet.draining.is_set():
        raise not_ready("The server is stopping.")
    engines, waiting = [], []
    for served in services.catalog.find(model) if model else services.catalog.models:
        found = await look_at(services, served)
        if isinstance(found, ReadyEngine):
            engines.append(found)
        else:
            waiting.append(f"{served.name} {'has no worker' if found == 'no_worker' else f'is {found}'}")
    if waiting:
        raise not_ready(f"{'; '.join(waiting)}. Try again shortly.")
    return Ready(engines=engines)


@router.get("/metrics", responses={200: {"content": {"text/plain": {}}}})
async def metrics(services: ServicesDep) -> Response:
    """In Prometheus's text format."""
    text = await asyncio.to_thread(generate_latest, services.metrics.registry)
    return Response(text, media_type="text/plain; version=0.0.4")


async def look_at(services: Services, served: ServedModel) -> ReadyEngine | EngineState:
    """The engine if it is ready, or else why it is not."""
    supervisors = [supervisor for supervisor in services.fleet.supervisors if supervisor.model == served]
    loaded = [engine for supervisor in supervisors if (engine := supervisor.engine)]
    loaded = [engine for engine in loaded if not isinstance(engine, WorkerProcess) or engine.is_responsive]
    if not supervisors:
        alive = await asyncio.to_thread(services.queues.workers, services.settings.worker_timeout_seconds)
        count = alive[served.name]
        return ReadyEngine(model=served.name, role=served.role, workers=count) if count else "no_worker"
    if not loaded:
        # A worker that is frozen has not died.
        return "no_worker" if supervisors[0].state == "ready" else supervisors[0].state
    if served.role == "reasoner":
        return ReadyEngine(model=served.name, role=served.role, running_requests=loaded[0].running_requests)
    return ReadyEngine(model=served.name, role=served.role, workers=len(loaded))

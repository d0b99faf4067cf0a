"""Runs the gateway: checks, storage, the listening socket, the engines, and an orderly end."""

import asyncio
import logging
import signal
import socket
from collections import Counter
from types import FrameType

import uvicorn

from app.api import create_app
from app.deployment import Deployment
from app.services import Services
from app.settings import DEMO_GENERATOR, Settings
from app.startup import prepare
from app.supervision.fleet import Adapters
from engines.errors import StartFailed
from storage import database
from storage.data_dir import DataDir
from storage.jobs import JobStore
from storage.stores import Stores

logger = logging.getLogger(__name__)

GRACE_SECONDS = 10


def serve(settings: Settings, adapters: Adapters) -> None:
    data_dir = DataDir(settings.data_dir)
    deployment = prepare(settings, adapters, data_dir.scratch)
    with data_dir.claimed(), _listen(settings.host, settings.port) as listener:
        stores = Stores(data_dir)
        database.migrate(stores.engine)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        services = Services(deployment, adapters, stores)
        _announce(deployment, url, stores.jobs)
        asyncio.run(_run(services, listener, url, deployment))


def _listen(host: str, port: int) -> socket.socket:
    """Bound before the engines load, so that a taken port costs no minutes."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        message = f"Cannot listen on {host} port {port}: {error.strerror}. Pass another --host or --port."
        raise StartFailed(message) from error
    # Connections inherit this. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(deployment: Deployment, url: str, jobs: JobStore) -> None:
    settings = deployment.settings
    logger.info("Listening on %s, with data in %s", url, settings.data_dir)
    if settings.host not in ("127.0.0.1", "::1", "localhost"):
        logger.warning("There is no authentication: whoever can reach %s can use this server.", url)
    if _renders_noise(deployment):
        logger.warning("%s has random weights: its clips and pictures are noise.", DEMO_GENERATOR)
    for model, count in Counter(job.model for job in jobs.unfinished("video")).items():
        if any(plan.name == model for plan in deployment.generators):
            logger.info("Unfinished jobs that resume once the generator is ready: %d", count)
        else:
            logger.warning("Unfinished jobs that wait for --generator %s: %d", model, count)


def _renders_noise(deployment: Deployment) -> bool:
    return any(plan.model.is_demo for plan in deployment.generators)


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        app = create_app(services)
        super().__init__(uvicorn.Config(app, lifespan="off", timeout_graceful_shutdown=GRACE_SECONDS))
        self._stopping = services.stopping
        self._loop = asyncio.get_running_loop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn waits for open requests before anything else hears of it, and those may wait on a render.
        self._loop.call_soon_threadsafe(self._stopping.set)
        super().handle_exit(sig, frame)


async def _run(services: Services, listener: socket.socket, url: str, deployment: Deployment) -> None:
    await services.jobs.drop_abandoned()
    # uvicorn raises its signal again once it is done, which would end us before the engines are shut down.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    server = _Server(services)
    engines = [asyncio.create_task(supervisor.run(services.stopping)) for supervisor in services.fleet.supervisors]
    chores = (_say_when_ready(services, url, deployment), services.webhooks.run(), services.jobs.sweep_expired())
    background = [asyncio.create_task(chore) for chore in chores]
    http = asyncio.create_task(server.serve([listener]))
    await asyncio.wait([http, *engines], return_when=asyncio.FIRST_COMPLETED)
    asked_to_stop = services.stopping.is_set()
    services.stopping.set()
    server.should_exit = True
    try:
        await http
    finally:
        for task in (*background, *engines):
            task.cancel()
        outcomes = await asyncio.gather(*engines, return_exceptions=True)
        services.media.close()
    for outcome in outcomes:
        if isinstance(outcome, Exception) and not asked_to_stop:
            raise outcome


async def _say_when_ready(services: Services, url: str, deployment: Deployment) -> None:
    for supervisor in services.fleet.supervisors:
        await supervisor.loaded_once.wait()
    noise = f" {DEMO_GENERATOR} renders noise." if _renders_noise(deployment) else ""
    logger.info("Ready on %s/v1, serving %s.%s", url, ", ".join(services.catalog.names) or "stored files", noise)

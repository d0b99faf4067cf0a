"""Runs the gateway: checks, storage, the listening socket, the engines, and an orderly end."""

import asyncio
import logging
import os
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import uvicorn
import uvloop

from app.access.gate import Keyring
from app.api.application import create_app
from app.api.services import Services
from app.config.settings import DEMO_GENERATOR, Settings
from app.core.logs import engine_output
from app.core.tasks import in_background
from app.fleet.startup import open_stores, prepare
from app.planning.doctor.checks import check_services, listen
from storage.data_dir import DataDir
from storage.jobs import JobStore

logger = logging.getLogger(__name__)

GRACE_SECONDS = 10
EXIT_SECONDS = 10
# Longer than clients and proxies keep an idle connection, or else a request could cross its closing.
KEEP_ALIVE_SECONDS = 75


def serve(settings: Settings) -> None:
    data_dir = DataDir(settings.data_dir)
    deployment = prepare(settings, data_dir.scratch, check_services(settings, listens=True))
    keyring, is_alone = Keyring(settings), settings.database_url is None
    with data_dir.claimed(alone=is_alone) as scratch, listen(settings.host, settings.port) as listener:
        # Connections inherit this. asyncio sets it only on sockets that it made itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stores = open_stores(settings, scratch)
        stores.rename_owners(keyring.renamed)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        with engine_output(data_dir.logs, verbose=settings.verbose):
            services = Services(deployment, stores, keyring)
            _announce(services, url, stores.jobs)
            uvloop.run(_run(services, listener, url))


def _announce(services: Services, url: str, jobs: JobStore) -> None:
    settings = services.settings
    logger.info("Listening on %s, with data in %s", url, settings.data_dir)
    if settings.retention:
        logger.warning("New videos are deleted %s after they end.", timedelta(seconds=settings.retention))
    if services.renders_noise:
        logger.warning("%s has random weights: its videos and images are noise.", DEMO_GENERATOR)
    for model, count in Counter(job.model for job in jobs.unfinished("video")).items():
        if model in services.generators:
            logger.info("Unfinished jobs that resume once the generator is ready: %d", count)
        else:
            logger.warning("Unfinished jobs that wait for --generator %s: %d", model, count)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the fleet's to handle."""
        yield


async def _run(services: Services, listener: socket.socket, url: str) -> None:
    options: dict[str, Any] = {"lifespan": "off", "access_log": False, "log_config": None}
    # Compressing a camera's frames would take longer than sending them.
    options |= {"ws": "websockets-sansio", "ws_per_message_deflate": False}
    options |= {"ws_max_size": services.settings.max_request_bytes, "timeout_keep_alive": KEEP_ALIVE_SECONDS}
    server = _Server(uvicorn.Config(create_app(services), timeout_graceful_shutdown=GRACE_SECONDS, **options))
    async with services.running(), in_background(_say_when_ready(services, url)):
        http = asyncio.create_task(server.serve([listener]))
        http.add_done_callback(lambda _: services.fleet.draining.set())
        async with services.fleet.until_stopped():
            server.should_exit = True
            await http
    deadline = threading.Timer(EXIT_SECONDS, _exit_at_once)
    deadline.daemon = True
    deadline.start()


def _exit_at_once() -> None:
    """Python waits for every pool's threads as it ends, and a query can hold one for as long as the database likes."""
    logger.error("Ending, though a thread is still waiting for the database or the blob store.")
    os._exit(1)


async def _say_when_ready(services: Services, url: str) -> None:
    await services.fleet.loaded()
    noise = f" {DEMO_GENERATOR} renders noise." if services.renders_noise else ""
    logger.info("Ready on %s/v1, serving %s.%s", url, ", ".join(services.catalog.names) or "stored files", noise)

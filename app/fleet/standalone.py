"""Runs a host's workers with no gateway."""

import asyncio
import logging

from app.config.settings import Settings, SettingsError
from app.core.logs import engine_output
from app.core.tasks import in_background
from app.fleet.fleet import Adapters, Fleet
from app.fleet.lifetime import Lifetime
from app.fleet.startup import open_stores, prepare
from app.planning.doctor.services import check_services
from storage.data_dir import DataDir
from storage.stores import Stores

logger = logging.getLogger(__name__)

TIDY_SECONDS = 600


def work(settings: Settings, adapters: Adapters) -> None:
    data_dir = DataDir(settings.data_dir)
    deployment = prepare(settings, adapters, data_dir.scratch, check_services(settings, listens=False))
    if not any(plan.fit.workers for plan in deployment.generators):
        raise SettingsError("There is nothing to render with. Name a model with --generator.")
    with data_dir.claimed(alone=False) as scratch:
        stores = open_stores(settings, scratch)
        if settings.database_url is None:
            logger.warning("With no --database-url, only a gateway on %s can give this worker jobs.", data_dir.root)
        with engine_output(data_dir.logs, verbose=settings.verbose):
            asyncio.run(_run(Fleet(deployment, adapters, stores.locations, scratch.name), stores, settings))


async def _run(fleet: Fleet, stores: Stores, settings: Settings) -> None:
    async def announce_and_tidy() -> None:
        await fleet.loaded()
        logger.info("Ready, with %d workers.", len(fleet.supervisors))
        while True:
            await asyncio.sleep(TIDY_SECONDS)
            await asyncio.to_thread(stores.blobs.tidy)

    async with in_background(announce_and_tidy()), Lifetime().of(fleet, settings.drain_seconds):
        pass

"""Removes what has expired, and what a crash has left behind."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from app.core.outages import logging_errors
from storage.records import age_of
from storage.stores import Stores

logger = logging.getLogger(__name__)

EXPIRY_SECONDS = 5
LEFTOVER_SECONDS = 600
# Files are stored before their record, so young ones may be about to get one.
GRACE_SECONDS = 6 * 3600


class Sweeper:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    async def run(self) -> None:
        await asyncio.gather(_every(EXPIRY_SECONDS, self._expired), _every(LEFTOVER_SECONDS, self._leftovers))

    async def _expired(self) -> None:
        for job in await asyncio.to_thread(self._stores.jobs.expired):
            await self._stores.delete_files(await asyncio.to_thread(self._stores.jobs.delete, job.id))

    async def _leftovers(self) -> None:
        blobs = self._stores.blobs
        old = [found for found in await blobs.ids() if (age_of(found) or 0) > GRACE_SECONDS]
        for orphan in set(old) - await asyncio.to_thread(self._stores.known, old):
            logger.info("Removing the files of %s, which has no record", orphan)
            await blobs.delete_all(orphan)
        await asyncio.to_thread(blobs.tidy)
        await asyncio.to_thread(self._stores.queues.forget_done, GRACE_SECONDS)


async def _every(seconds: float, sweep: Callable[[], Awaitable[None]]) -> NoReturn:
    while True:
        with logging_errors("A sweep failed"):
            await sweep()
        await asyncio.sleep(seconds)

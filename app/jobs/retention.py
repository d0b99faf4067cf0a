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
UPLOAD_EXPIRY_SECONDS = 60
LEFTOVER_SECONDS = 600
# Files are stored before their record, so young ones may be about to get one.
GRACE_SECONDS = 6 * 3600


async def keep_sweeping(stores: Stores) -> None:
    async def expired() -> None:
        for job in await asyncio.to_thread(stores.jobs.expired):
            await stores.blobs.discard(*await asyncio.to_thread(stores.jobs.delete, job.id))

    async def expired_uploads() -> None:
        await stores.blobs.discard(*await asyncio.to_thread(stores.delete_expired_uploads))

    async def leftovers() -> None:
        old = [found for found in await stores.blobs.ids() if (age_of(found) or 0) > GRACE_SECONDS]
        for orphan in set(old) - await asyncio.to_thread(stores.known, old):
            logger.info("Removing the files of %s, which has no record", orphan)
            await stores.blobs.delete_all(orphan)
        for job in await asyncio.to_thread(stores.jobs.ended_with_working_files):
            await stores.drop_working_files(job)
        await asyncio.to_thread(stores.blobs.tidy)
        await asyncio.to_thread(stores.queues.forget_done, GRACE_SECONDS)

    sweeps = (EXPIRY_SECONDS, expired), (UPLOAD_EXPIRY_SECONDS, expired_uploads), (LEFTOVER_SECONDS, leftovers)
    await asyncio.gather(*(_every(*sweep) for sweep in sweeps))


async def _every(seconds: float, sweep: Callable[[], Awaitable[None]]) -> NoReturn:
    while True:
        with logging_errors("A sweep failed"):
            await sweep()
        await asyncio.sleep(seconds)

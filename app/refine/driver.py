"""Takes turns at the loops that are awake, for as long as the gateway runs."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NoReturn

from app.config.settings import Settings
from app.core.logs import context_id
from app.core.outages import suppress_outages
from app.core.tasks import run_guarded
from app.jobs.chores import keep_claiming
from app.refine.asking import Asker
from app.refine.turn import Turn
from storage.loops import LoopGone
from storage.records import Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
# The reasoner batches them, and keeps room for chat.
AT_ONCE = 8
RENEWALS_IN_A_LEASE = 5


class LoopDriver:
    def __init__(
        self, stores: Stores, asker_for: Callable[[Job], Asker], reasoners: Collection[str], settings: Settings
    ) -> None:
        self._stores = stores
        self._loops = stores.loops
        self._asker_for = asker_for
        self._reasoners = reasoners
        self._settings = settings
        self._began, self._announced_at = time.monotonic(), -math.inf
        self._timeout = settings.worker_timeout_seconds

    async def run(self) -> NoReturn:
        await keep_claiming("loops", self._claim, self._take_turn, at_once=AT_ONCE, pause=POLL_SECONDS)

    async def _claim(self, room: int) -> list[Job]:
        """In a cluster, a loop is left to the gateways with its reasoner, until there has been none for long."""
        has_work = room > 0 and await self._stores.recall.of(self._loops.any_awake)
        claim = partial(self._loops.claim, room, self._timeout)
        if self._settings.database_url is None:
            return await asyncio.to_thread(claim, (), all_but=True) if has_work else []
        now, patience, workers = time.monotonic(), self._settings.render_timeout_seconds, self._stores.workers
        if now - self._announced_at > min(self._timeout, patience) / RENEWALS_IN_A_LEASE:
            self._announced_at = now
            for name in self._reasoners:
                await asyncio.to_thread(workers.serve_reasoner, name)
            if has_work and now - self._began > patience:
                served = await asyncio.to_thread(workers.reasoners, patience)
                if orphans := await asyncio.to_thread(claim, served, all_but=True):
                    return orphans
        return await asyncio.to_thread(claim, self._reasoners, all_but=False) if has_work and self._reasoners else []

    async def _take_turn(self, job: Job) -> None:
        context_id.set(job.id)
        try:
            await run_guarded(self._hold(job), self._patiently(job))
        except LoopGone:
            logger.debug("%s has ended, was deleted or has moved to another gateway", job.id)
        except asyncio.CancelledError:
            with suppress_outages(), suppress(LoopGone):
                await asyncio.to_thread(self._loops.release, job)
            raise
        except Exception:
            logger.exception("%s failed", job.id)
            error = {
                "error_code": "internal_error",
                "error_message": "The job failed on the server. Its log has the cause.",
            }
            with suppress_outages(), suppress(LoopGone):
                await asyncio.to_thread(self._loops.finish, job, [], [], job.timings, **error)

    async def _patiently(self, job: Job) -> None:
        """After an outage, it goes on from what was recorded."""
        while True:
            with suppress_outages(quietly=False):
                now = await asyncio.to_thread(self._loops.require, job)
                return await Turn(now, self._asker_for(job), self._stores, self._settings).take()
            await asyncio.sleep(1)

    async def _hold(self, job: Job) -> NoReturn:
        """Renews the lease, and raises as soon as the loop is no longer ours."""
        renewed_at = time.monotonic()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress_outages():
                await asyncio.to_thread(self._loops.require, job)
                if time.monotonic() - renewed_at > self._timeout / RENEWALS_IN_A_LEASE:
                    await asyncio.to_thread(self._loops.renew, job, self._timeout)
                    renewed_at = time.monotonic()

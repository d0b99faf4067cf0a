"""Runs a fleet until a signal: SIGTERM lets running renders finish first, and Ctrl-C or a second signal does not."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.fleet.fleet import Fleet

logger = logging.getLogger(__name__)


class Lifetime:
    def __init__(self) -> None:
        self.draining = asyncio.Event()
        self.stopping = asyncio.Event()

    @asynccontextmanager
    async def of(self, fleet: Fleet, drain_seconds: float) -> AsyncIterator[None]:
        """Enters its block when it is time to stop, and shuts the engines down after it.

        Raises StartFailed if an engine could not start.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        engines = [asyncio.create_task(fleet.run(supervisor, self.draining)) for supervisor in fleet.supervisors]
        waits: list[asyncio.Task[object]] = [
            asyncio.create_task(event.wait()) for event in (self.draining, self.stopping)
        ]
        try:
            await asyncio.wait([waits[0], *engines], return_when=asyncio.FIRST_COMPLETED)
            was_asked = self.draining.is_set()
            if was_asked and not self.stopping.is_set():
                logger.info("Stopping. Running renders have %g s to finish", drain_seconds)
                waits.append(asyncio.create_task(fleet.drain()))
                await asyncio.wait(waits[1:], timeout=drain_seconds, return_when=asyncio.FIRST_COMPLETED)
            self.draining.set()
            self.stopping.set()
            yield
        finally:
            for task in (*waits, *engines):
                task.cancel()
            outcomes = await asyncio.gather(*engines, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, Exception) and not was_asked:
                raise outcome

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGINT or self.draining.is_set():
            self.stopping.set()
        self.draining.set()

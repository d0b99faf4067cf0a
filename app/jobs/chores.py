"""Work that the gateway finds in the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

from app.core.outages import suppress_outages
from storage.records import Job

logger = logging.getLogger(__name__)


async def keep_claiming(
    what: str,
    claim: Callable[[int], Awaitable[list[Job]]],
    handle: Callable[[Job], Coroutine[Any, Any, None]],
    *,
    at_once: int,
    pause: float,
) -> NoReturn:
    """`claim` is told how many more there is room for."""
    running: set[asyncio.Task[None]] = set()
    try:
        while True:
            running = {task for task in running if not task.done()}
            try:
                with suppress_outages():
                    running |= {asyncio.create_task(handle(job)) for job in await claim(at_once - len(running))}
            except Exception:
                logger.exception("The %s that are due could not be read", what)
            await asyncio.sleep(pause)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

"""Waiting for a disk, a database or a bucket to come back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from storage.faults import outage_of

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 5


async def retry_outages(work: Callable[[], Awaitable[Result]]) -> Result:
    pause = FIRST_PAUSE_SECONDS
    while True:
        with suppress_outages(quietly=pause > FIRST_PAUSE_SECONDS):
            return await work()
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


@contextmanager
def suppress_outages(*, quietly: bool = True) -> Iterator[None]:
    """For work that can be skipped, or done again."""
    try:
        yield
    except Exception as error:
        if (outage := outage_of(error)) is None:
            raise
        if not quietly:
            logger.warning("Waiting for storage (%s): %s", outage, str(error).partition("\n")[0])

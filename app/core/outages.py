"""Waiting for a disk, a database or a bucket to come back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from storage.faults import outage_of

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 5


async def retry_outages(work: Callable[[], Awaitable[Result]]) -> Result:
    pause = FIRST_PAUSE_SECONDS
    while True:
        with suppress_outages(quietly=pause > FIRST_PAUSE_SECONDS):
            return await work()
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


async def retry_in_thread(
    call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Makes a blocking call to storage, again and again while there is an outage."""
    return await retry_outages(lambda: asyncio.to_thread(call, *args, **kwargs))


@contextmanager
def logging_errors(message: str) -> Iterator[None]:
    """For one round of background work, which the next round makes up for. An outage is not logged."""
    try:
        with suppress_outages():
            yield
    except Exception:
        logger.exception(message)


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

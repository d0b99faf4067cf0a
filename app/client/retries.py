"""Repeats a request while the gateway is busy or away."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from app.client.gateway import RequestFailed, Unreachable

Result = TypeVar("Result")

AWAY_SECONDS = 300
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 15
NOTICE_SECONDS = 60
# By code, since an error inside a stream has no status.
PASSING = ("shutting_down", "database_unavailable", "storage_unavailable")


class Patience:
    """Waits for a busy gateway without limit, and for one that does not answer for AWAY_SECONDS."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._noticed: dict[str, float] = {}

    async def __call__(self, request: Callable[[], Awaitable[Result]]) -> Result:
        pause, away_since = FIRST_PAUSE_SECONDS, None
        while True:
            try:
                return await request()
            except RequestFailed as error:
                if isinstance(error, Unreachable):
                    away_since = away_since or time.monotonic()
                    if time.monotonic() - away_since >= AWAY_SECONDS:
                        raise
                    self.notice("away", f"{str(error).rstrip('.')}. Trying again for {AWAY_SECONDS} s.")
                elif error.status == 429 or error.code in PASSING:
                    away_since = None
                    self.notice(error.code, f"Waiting for the gateway: {error}")
                else:
                    raise
                # The jitter keeps rows that were refused together from coming back together.
                await asyncio.sleep(max(pause, error.retry_after) * random.uniform(1, 1.25))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def notice(self, cause: str, message: str) -> None:
        """Many requests meet the same cause, and one line is enough."""
        now = time.monotonic()
        if cause not in self._noticed or now - self._noticed[cause] > NOTICE_SECONDS:
            self._noticed[cause] = now
            self._say(message)

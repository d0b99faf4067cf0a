"""The frames of a stream that wait to be written."""

import asyncio
from contextlib import suppress

# The source waits once a slow client is this many frames behind.
MOST_WAITING = 64


class Backlog:
    """Between one task that adds and one that takes."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self._is_closed = False
        self._has_news, self._is_urgent, self._has_room = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self._is_closed and not self._frames

    async def add(self, frame: bytes) -> None:
        self._frames.append(frame)
        self._has_news.set()
        if len(self._frames) >= MOST_WAITING:
            self._is_urgent.set()
            self._has_room.clear()
            await self._has_room.wait()

    def close(self) -> None:
        self._is_closed = True
        self._has_news.set()
        self._is_urgent.set()

    async def let_fill(self, seconds: float) -> None:
        """Returns early once it is full or closed."""
        await _wait(self._is_urgent, seconds)

    async def take(self, patience: float | None) -> list[bytes]:
        """All that there is, as soon as there is any."""
        await _wait(self._has_news, patience)
        frames, self._frames = self._frames, []
        if not self._is_closed:
            self._has_news.clear()
            self._is_urgent.clear()
        self._has_room.set()
        return frames


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()

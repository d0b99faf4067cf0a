"""Responses and waits that end when the client leaves."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress
from typing import Any, NoReturn

from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from app.core.errors import ApiError, as_api_error
from app.core.tasks import run_guarded

logger = logging.getLogger(__name__)

Event = dict[str, Any]
HEARTBEAT: Event = {}
# A stream's first events go out singly, so that the time to the first token is not touched.
NEVER_HELD = 8
# The source waits once a slow client is this many frames behind.
MOST_WAITING = 64


async def disconnected(receive: Receive) -> NoReturn:
    """Call only once the request's body has been read."""
    while True:
        if (await receive())["type"] == "http.disconnect":
            raise ClientDisconnect


class EventStream(StreamingResponse):
    """Server-sent events, as OpenAI frames them. The source is closed however the response ends."""

    def __init__(
        self,
        first: Event,
        rest: AsyncGenerator[Event],
        heartbeat_seconds: float | None = None,
        flush_seconds: float = 0,
    ) -> None:
        self._rest = rest
        self._frames = _writes(first, rest, heartbeat_seconds, flush_seconds)
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(self._frames, media_type="text/event-stream", headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's own cancellation would also cancel the engine's clean-up.
        async with aclosing(self._rest), aclosing(self._frames):
            with suppress(ClientDisconnect):
                await run_guarded(disconnected(receive), self.stream_response(send))


class Backlog:
    """The frames that wait to be written, between one task that adds and one that takes."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self._is_closed = False
        self._has_news, self._is_urgent, self._has_space = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self._is_closed and not self._frames

    async def add(self, frame: bytes) -> None:
        self._frames.append(frame)
        self._has_news.set()
        if len(self._frames) >= MOST_WAITING:
            self._is_urgent.set()
            self._has_space.clear()
            await self._has_space.wait()

    def close(self) -> None:
        self._is_closed = True
        self._has_news.set()
        self._is_urgent.set()

    async def let_fill(self, seconds: float) -> None:
        """Returns early once it is full or closed."""
        await _wait(self._is_urgent, seconds)

    async def take(self, timeout_seconds: float | None) -> list[bytes]:
        """All that there is, as soon as there is any."""
        await _wait(self._has_news, timeout_seconds)
        frames, self._frames = self._frames, []
        if not self._is_closed:
            self._has_news.clear()
            self._is_urgent.clear()
        self._has_space.set()
        return frames


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def _writes(
    first: Event, rest: AsyncGenerator[Event], heartbeat_seconds: float | None, flush_seconds: float
) -> AsyncGenerator[bytes]:
    """A write costs more than making a token's event, so events that follow each other closely share one."""
    yield _frame(first)
    backlog, written = Backlog(), 1
    reading = asyncio.create_task(_read(rest, backlog))
    try:
        while not backlog.is_over:
            if frames := await backlog.take(heartbeat_seconds):
                yield b"".join(frames)
            elif not backlog.is_over:
                # A proxy would take a long silence for a dead connection.
                yield _frame(HEARTBEAT)
            written += len(frames)
            if flush_seconds and written >= NEVER_HELD:
                await backlog.let_fill(flush_seconds)
        await reading
    finally:
        reading.cancel()
        await asyncio.wait([reading])


async def _read(events: AsyncGenerator[Event], backlog: Backlog) -> None:
    with closing(backlog):
        try:
            async for event in events:
                await backlog.add(_frame(event))
        except Exception as error:
            if not isinstance(error, ApiError):
                logger.exception("A stream ended on an error")
            await backlog.add(_frame(as_api_error(error).body.model_dump()))
        await backlog.add(b"data: [DONE]\n\n")


def _frame(event: Event) -> bytes:
    if event is HEARTBEAT:
        return b": heartbeat\n\n"
    # In ASCII, since some clients take U+2028 and its like for the end of a line.
    return b"data: %b\n\n" % to_json(event, ensure_ascii=True)

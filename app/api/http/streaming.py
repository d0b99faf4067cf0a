"""Responses and waits that end when the client leaves."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Any, NoReturn

from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from app.core.errors import ApiError, as_api_error
from app.core.tasks import run_guarded

logger = logging.getLogger(__name__)

Event = dict[str, Any]
Framing = Callable[[Event], bytes]
HEARTBEAT: Event = {}
LAST_FRAME = b"data: [DONE]\n\n"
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
        *,
        named: bool = False,
    ) -> None:
        """A `named` event has its type on an `event:` line too."""
        self._rest = rest
        self._frames = _writes(first, rest, heartbeat_seconds, flush_seconds, _named_frame if named else _frame)
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(self._frames, media_type="text/event-stream", headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's own cancellation would also cancel the engine's clean-up.
        async with aclosing(self._rest), aclosing(self._frames):
            with suppress(ClientDisconnect):
                await run_guarded(disconnected(receive), self.stream_response(send))


async def _writes(
    first: Event, rest: AsyncGenerator[Event], heartbeat_seconds: float | None, flush_seconds: float, frame: Framing
) -> AsyncGenerator[bytes]:
    """A write costs more than making a token's event, so the events of `flush_seconds` share one."""
    yield frame(first)
    backlog: asyncio.Queue[bytes] = asyncio.Queue(MOST_WAITING)
    reading = asyncio.create_task(_read(rest, backlog, frame))
    frames, written = list[bytes](), 1
    try:
        while LAST_FRAME not in frames:
            frames = []
            if flush_seconds and written >= NEVER_HELD:
                with suppress(TimeoutError):
                    async with asyncio.timeout(flush_seconds):
                        while len(frames) < MOST_WAITING and LAST_FRAME not in frames:
                            frames.append(await backlog.get())
            if not frames:
                with suppress(TimeoutError):
                    async with asyncio.timeout(heartbeat_seconds):
                        frames.append(await backlog.get())
            frames += [backlog.get_nowait() for _ in range(backlog.qsize())]
            written += len(frames)
            # A proxy would take a long silence for a dead connection.
            yield b"".join(frames) or _frame(HEARTBEAT)
    finally:
        reading.cancel()
        await asyncio.wait([reading])


async def _read(events: AsyncGenerator[Event], backlog: asyncio.Queue[bytes], frame: Framing) -> None:
    try:
        async for event in events:
            await backlog.put(frame(event))
    except (Exception, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():  # The client has left.
            raise
        if not isinstance(error, ApiError):
            logger.exception("A stream ended on an error")
        await backlog.put(frame(as_api_error(error).body.model_dump()))
    await backlog.put(LAST_FRAME)


def _named_frame(event: Event) -> bytes:
    return b"event: %b\n%b" % (event.get("type", "error").encode(), _frame(event))


def _frame(event: Event) -> bytes:
    if event is HEARTBEAT:
        return b": heartbeat\n\n"
    # In ASCII, since some clients take U+2028 and its like for the end of a line.
    return b"data: %b\n\n" % to_json(event, ensure_ascii=True)

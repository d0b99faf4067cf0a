"""Responses and waits that end when the client leaves."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from app.errors import ApiError, as_api_error
from app.racing import unless

logger = logging.getLogger(__name__)

Event = dict[str, Any]
HEARTBEAT: Event = {}


async def disconnected(receive: Receive) -> NoReturn:
    """Call only once the request's body has been read."""
    while True:
        if (await receive())["type"] == "http.disconnect":
            raise ClientDisconnect


class EventStream(StreamingResponse):
    """Server-sent events, as OpenAI frames them. The source is closed however the response ends."""

    def __init__(self, first: Event, rest: AsyncGenerator[Event], heartbeat_seconds: float | None = None) -> None:
        self._rest = rest
        self._frames = _framed(first, rest, heartbeat_seconds)
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(self._frames, media_type="text/event-stream", headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's own cancellation would also cancel the engine's clean-up.
        async with aclosing(self._rest), aclosing(self._frames):
            with suppress(ClientDisconnect):
                await unless(disconnected(receive), self.stream_response(send))


async def _framed(first: Event, rest: AsyncGenerator[Event], heartbeat_seconds: float | None) -> AsyncGenerator[str]:
    yield _frame(first)
    try:
        async with aclosing(_beating(rest, heartbeat_seconds) if heartbeat_seconds else rest) as events:
            async for event in events:
                yield _frame(event)
    except Exception as error:
        if not isinstance(error, ApiError):
            logger.exception("A stream ended on an error")
        yield _frame(as_api_error(error).body.model_dump())
    yield "data: [DONE]\n\n"


async def _beating(events: AsyncGenerator[Event], seconds: float) -> AsyncGenerator[Event]:
    """A heartbeat stands for each stretch of silence, which a proxy would take for a dead connection."""
    while True:
        coming = asyncio.ensure_future(anext(events, None))
        try:
            while not (await asyncio.wait([coming], timeout=seconds))[0]:
                yield HEARTBEAT
        finally:
            coming.cancel()
            await asyncio.wait([coming])
        if (event := coming.result()) is None:
            return
        yield event


def _frame(event: Event) -> str:
    if event is HEARTBEAT:
        return ": heartbeat\n\n"
    return f"data: {json.dumps(event, separators=(',', ':'))}\n\n"

"""Responses and waits that end when the client leaves."""

import json
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from app.errors import as_api_error
from app.racing import unless

logger = logging.getLogger(__name__)

Event = dict[str, Any]


async def disconnected(receive: Receive) -> NoReturn:
    """Call only once the request's body has been read."""
    while True:
        if (await receive())["type"] == "http.disconnect":
            raise ClientDisconnect


class EventStream(StreamingResponse):
    """Server-sent events, as OpenAI frames them. The source is closed however the response ends."""

    def __init__(self, first: Event, rest: AsyncGenerator[Event]) -> None:
        self._rest = rest
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(_framed(first, rest), media_type="text/event-stream", headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's own cancellation would also cancel the engine's clean-up.
        async with aclosing(self._rest):
            with suppress(ClientDisconnect):
                await unless(disconnected(receive), self.stream_response(send))


async def _framed(first: Event, rest: AsyncGenerator[Event]) -> AsyncGenerator[str]:
    yield _frame(first)
    try:
        async for event in rest:
            yield _frame(event)
    except Exception as error:
        logger.exception("A stream ended on an error")
        yield _frame(as_api_error(error).body.model_dump())
    yield "data: [DONE]\n\n"


def _frame(event: Event) -> str:
    return f"data: {json.dumps(event, separators=(',', ':'))}\n\n"

"""Reads a chat request, and leaves the large videos of its messages on disk."""

import asyncio

from fastapi import Request

from app.api.http.body import Fields, LimitedBody, Limits, parse_json
from app.api.http.spooling import Spool
from app.generation.from_chat import asks_for_a_render, flattened

MEDIA_FIELDS = ("video_url", "video", "image_url", "image")
# Parsing less than this takes no longer than handing it to a thread.
SMALL_BYTES = 2**16


async def read_chat(request: Request, limits: Limits, spool: Spool) -> Fields:
    body = await spool.read(LimitedBody(request, limits).request.stream())
    fields = parse_json(body, limits) if len(body) < SMALL_BYTES else await asyncio.to_thread(parse_json, body, limits)
    return await asyncio.to_thread(_restored_elsewhere, flattened(fields), spool) if spool else flattened(fields)


def _restored_elsewhere(fields: Fields, spool: Spool) -> Fields:
    """A render keeps its request, and compares it with those of its idempotency key."""
    messages = fields.get("messages")
    if asks_for_a_render(fields) or not isinstance(messages, list):
        return dict(spool.restored(fields))

    def sparing(value: object, names: tuple[str, ...]) -> object:
        if not isinstance(value, dict):
            return spool.restored(value)
        return {name: item if name in names else spool.restored(item) for name, item in value.items()}

    def of_message(message: object) -> object:
        if not isinstance(message, dict) or not isinstance(parts := message.get("content"), list):
            return spool.restored(message)
        return sparing(message | {"content": [sparing(part, MEDIA_FIELDS) for part in parts]}, ("content",))

    return dict(spool.restored(fields | {"messages": None}), messages=list(map(of_message, messages)))

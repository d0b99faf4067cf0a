"""Takes large base64 videos out of a chat request while it arrives, so that memory does not grow with them.

Each goes to a file, and a token stands in its place. Whatever is not plain base64 stays in the body as it came.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pybase64
from fastapi import Request

from app.api.http.body import Fields, LimitedBody, Limits, parse_json
from app.generation.from_chat import asks_for_a_render, flattened

STEP_BYTES = 2**20
OPENING = re.compile(
    rb'(?<!\\)"(?:url|video_url|video|file_data|file_url)"\s{0,8}:\s{0,8}'
    rb'"(data:(?!video/jpeg)[\w/.+;=, -]{0,96}?;base64,)',
    re.I,
)
# More than an opening can have on either side of its last quote.
REACH = 128
MEDIA_FIELDS = ("video_url", "video", "image_url", "image", "file", "file_data", "file_url")
# Parsing less than this takes no longer than handing it to a thread.
SMALL_BYTES = 2**16


@dataclass
class _Video:
    header: bytes
    path: Path
    size: int = 0
    is_padded: bool = False

    def add(self, encoded: bytes) -> bool:
        """False unless `text` could give it back exactly."""
        try:
            content = pybase64.b64decode(encoded, validate=True)
            if encoded and (self.is_padded or pybase64.b64encode(content[-(len(content) % 3 or 3) :]) != encoded[-4:]):
                return False
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                file.write(content)
        except (ValueError, OSError):  # With a full disk, memory will do.
            return False
        self.size += len(content)
        self.is_padded |= encoded.endswith(b"=")
        return True

    def text(self) -> bytes:
        return self.header + pybase64.b64encode(self.path.read_bytes()[: self.size] if self.size else b"")


class Spool:
    """For one request, whose caller removes the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._body = bytearray()
        self._videos: dict[str, _Video] = {}
        self._open: _Video | None = None
        self._seen = 0
        """Everything before this place is settled. While a video is open, its next characters begin here."""

    def __bool__(self) -> bool:
        return bool(self._videos)

    async def read(self, chunks: AsyncIterator[bytes]) -> bytearray:
        unseen = 0
        async for chunk in chunks:
            self._body += chunk
            if (unseen := unseen + len(chunk)) >= STEP_BYTES:
                unseen = 0
                await asyncio.to_thread(self._advance)
        if self._open:
            await asyncio.to_thread(self._continue, self._open)
        body, self._body = self._body, bytearray()
        return body

    async def find(self, location: str) -> Path | None:
        video = self._videos.get(location) if len(location) < REACH else None
        return video.path if video else None

    def restored(self, value: Any) -> Any:
        """With each token's text back in its place. Blocks."""
        if isinstance(value, dict):
            return {name: self.restored(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restored, value))
        return self._videos[value].text().decode() if isinstance(value, str) and value in self._videos else value

    def _advance(self) -> None:
        if self._open:
            self._continue(self._open)
        if self._open is None and (quote := self._body.rfind(b'"', self._seen)) >= 0:
            nearby = OPENING.finditer(self._body, max(self._seen, quote - REACH), quote + REACH)
            start, end = next((found.span(1) for found in nearby if found.start(1) == quote + 1), (0, 0))
            del nearby  # It holds the buffer, which cannot be resized meanwhile.
            if end and len(self._body) - end >= STEP_BYTES // 2:
                self._open = _Video(bytes(self._body[start:end]), self._folder / secrets.token_hex(8))
                del self._body[start:end]
                self._seen = start
                self._continue(self._open)

    def _continue(self, video: _Video) -> None:
        body, start = self._body, self._seen
        quote = body.find(b'"', start)
        end = quote if quote >= 0 else len(body) - (len(body) - start) % 4
        if not video.add(bytes(body[start:end])):
            body[start:start] = video.text()
            self._open, self._seen = None, start + 1
        elif quote < 0:
            del body[start:end]
        else:
            token = f"inline:{secrets.token_hex(16)}"
            body[start:end] = token.encode()
            self._videos[token], self._open, self._seen = video, None, start + len(token)


async def read_chat(request: Request, limits: Limits, spool: Spool, conversation: str = "messages") -> Fields:
    """`conversation` names the field that has the messages."""
    body = await spool.read(LimitedBody(request, limits).stream())
    fields = parse_json(body, limits) if len(body) < SMALL_BYTES else await asyncio.to_thread(parse_json, body, limits)
    fields = flattened(fields)
    return await asyncio.to_thread(_restored_elsewhere, fields, spool, conversation) if spool else fields


def _restored_elsewhere(fields: Fields, spool: Spool, conversation: str) -> Fields:
    """A render keeps its request, and compares it with those of its idempotency key."""
    messages = fields.get(conversation)
    if asks_for_a_render(fields) or not isinstance(messages, list):
        return dict(spool.restored(fields))

    def restored_but(value: object, names: tuple[str, ...]) -> object:
        if not isinstance(value, dict):
            return spool.restored(value)
        return {name: item if name in names else spool.restored(item) for name, item in value.items()}

    def of_message(message: object) -> object:
        field = "output" if isinstance(message, dict) and "output" in message else "content"  # A function's result.
        if not isinstance(message, dict) or not isinstance(parts := message.get(field), list):
            return spool.restored(message)
        return restored_but(message | {field: [restored_but(part, MEDIA_FIELDS) for part in parts]}, (field,))

    return dict(spool.restored(fields | {conversation: None})) | {conversation: list(map(of_message, messages))}

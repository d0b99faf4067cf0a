"""Puts a window's questions to the reasoner, behind interactive chat."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from app.chat.asking import Asker, Result
from app.chat.attachments import Attachment
from app.chat.frame_cache import FrameCache
from app.chat.replies import Transcript
from app.chat.service import ChatService
from app.media.reader import MediaReader
from app.schemas.chat import ChatBody
from storage.records import PRIORITIES

# Holds one window's frames from its first question to its last.
CACHE_BYTES = 2**28


class Prefills:
    """Lets one window at a time into each engine until its first token, so that a chat waits behind no more."""

    def __init__(self, engines: int) -> None:
        self._free, self._tickets = engines, count()
        self._waiting: set[tuple[int, int]] = set()
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def turn(self, urgency: int) -> AsyncIterator[None]:
        self._waiting.add(place := (-urgency, next(self._tickets)))
        try:
            while not self._free or place != min(self._waiting):
                await self._changed.wait()
            self._free -= 1
        finally:
            self._waiting.remove(place)
            self._wake()
        try:
            yield
        finally:
            self._free += 1
            self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()


@dataclass(frozen=True)
class WindowAsker:
    """For one window. It has a cache of its own, so that hours of footage push no chat's frames out."""

    asker: Asker
    reader: MediaReader
    prefills: Prefills
    urgency: int
    cache: FrameCache = field(default_factory=lambda: FrameCache(CACHE_BYTES))

    async def run(self, work: Callable[[ChatService], Awaitable[Result]]) -> Result:
        return await self.asker.run(lambda chat: work(replace(chat, reader=self.reader, cache=self.cache)))

    async def open(self, body: ChatBody) -> Attachment:
        (video,) = await self.run(lambda chat: chat.open(body))
        return replace(video, param="video", identity=video.identity or "frames")

    async def ask(self, body: ChatBody, media: Attachment) -> Transcript:
        async def answer(chat: ChatService) -> Transcript:
            reply, transcript = await chat.chat(body, [media]), Transcript()
            if chat.reasoner.abilities.takes_priority:
                reply.request["priority"] = len(PRIORITIES) - self.urgency
            async with self.prefills.turn(self.urgency):
                first, rest = await reply.stream()
            async with aclosing(rest):
                transcript.add(first)
                async for chunk in rest:
                    transcript.add(chunk)
            return transcript

        return await self.run(answer)

"""The two things that `ask` can ask: a running gateway, or a reasoner of its own."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

from app.chat.frame_cache import FrameCache
from app.chat.service import ChatService
from app.client.ask.question import Question
from app.client.gateway import Json, connect
from app.config.settings import Settings
from app.fleet.fleet import Adapters, Fleet
from app.fleet.startup import prepare
from app.media.reader import MediaReader
from app.schemas.chat import ChatBody
from engines.base.errors import StartFailed
from engines.base.validation import validate
from storage.stores import Locations

Backend = Callable[[Question], AsyncGenerator[Json]]
"""Streams the answer to a question about the files that it was opened with."""


@asynccontextmanager
async def running_gateway(url: str, key: str | None, question: Question) -> AsyncIterator[Backend]:
    """Removes its uploads at the end."""
    async with connect(url, key) as gateway, AsyncExitStack() as uploads:
        await gateway.wait_until_ready(question.model)
        ids = {}
        for name, path in question.files.items():
            ids[name] = await gateway.upload(path)
            uploads.push_async_callback(gateway.discard_upload, ids[name])
        yield lambda asked: gateway.events("/v1/chat/completions", asked.request(ids) | {"model": question.model})


@asynccontextmanager
async def own_engine(settings: Settings, adapters: Adapters, question: Question) -> AsyncIterator[Backend]:
    """Opens no port and leaves the data folder alone, so it can run beside a server."""
    only_the_first = settings.model_copy(update={"reasoners": settings.reasoners and settings.reasoners[:1]})
    with tempfile.TemporaryDirectory() as scratch:
        deployment = prepare(only_the_first, adapters, Path(scratch))
        if not deployment.reasoners:
            raise StartFailed("There is no reasoner to ask. Name one with --reasoner, or pass --url.")
        (plan,) = deployment.reasoners
        fleet = Fleet(deployment, adapters, Locations(Path(scratch), Path(scratch)), "ask")
        reasoner = await fleet.reasoners[plan.name].start_once()
        reader, cache = MediaReader(settings, Path(scratch)), FrameCache(settings.frame_cache_bytes)
        chat = ChatService(reasoner, plan.model.family, plan.model.sampling, reader, cache)
        urls = {name: path.as_uri() for name, path in question.files.items()}

        async def stream(asked: Question) -> AsyncGenerator[Json]:
            first, rest = await (await chat.chat(validate(ChatBody, asked.request(urls) | {"stream": True}))).stream()
            async with aclosing(rest):
                yield first
                async for chunk in rest:
                    yield chunk

        try:
            yield stream
        finally:
            reader.close()
            await asyncio.to_thread(reasoner.shutdown)

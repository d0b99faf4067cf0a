"""The two things that `ask` can ask: a running gateway, or a reasoner of its own."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from app.chat.frame_cache import FrameCache
from app.chat.service import ChatService
from app.client.gateway import Gateway, RequestFailed, connect
from app.config.settings import Settings
from app.fleet.fleet import Adapters, Fleet
from app.fleet.startup import prepare
from app.media.reader import MediaReader
from app.schemas.chat import ChatBody
from engines.base.errors import EngineLost, InvalidInput, StartFailed
from engines.base.validation import validate
from engines.reasoner.interface import Json
from storage.stores import Locations


class AskFailed(Exception):
    pass


class Backend(Protocol):
    """A failure leaves the block that opened it as AskFailed."""

    async def locate(self, file: Path) -> str:
        """What a request calls the file at this absolute path."""

    def stream(self, request: Json) -> AsyncGenerator[Json]: ...


class _Remote:
    def __init__(self, gateway: Gateway, model: str | None) -> None:
        self._gateway = gateway
        self._model = model
        self.uploads: list[str] = []

    async def locate(self, file: Path) -> str:
        self.uploads.append(await self._gateway.upload(file))
        return self.uploads[-1]

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        return self._gateway.events("/v1/chat/completions", request | {"model": self._model})


@asynccontextmanager
async def running_gateway(url: str, key: str | None, model: str | None) -> AsyncIterator[Backend]:
    """Removes its uploads at the end."""
    try:
        async with connect(url, key) as gateway:
            await gateway.wait_until_ready(model)
            remote = _Remote(gateway, model)
            try:
                yield remote
            finally:
                for file_id in remote.uploads:
                    with suppress(RequestFailed):
                        await gateway.delete(f"/v1/files/{file_id}")
    except RequestFailed as error:
        raise AskFailed(str(error)) from error


class _Local:
    def __init__(self, chat: ChatService) -> None:
        self._chat = chat

    async def locate(self, file: Path) -> str:
        return file.as_uri()

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        try:
            first, rest = await (await self._chat.chat(validate(ChatBody, request))).stream()
            async with aclosing(rest):
                yield first
                async for chunk in rest:
                    yield chunk
        except (InvalidInput, EngineLost) as error:
            raise AskFailed(str(error)) from error


@asynccontextmanager
async def own_engine(settings: Settings, adapters: Adapters) -> AsyncIterator[Backend]:
    """Opens no port and leaves the data folder alone, so it can run beside a server."""
    only_the_first = settings.model_copy(update={"reasoners": settings.reasoners and settings.reasoners[:1]})
    with tempfile.TemporaryDirectory() as scratch:
        deployment = prepare(only_the_first, adapters, Path(scratch))
        if not deployment.reasoners:
            raise StartFailed("There is no reasoner to ask. Name one with --reasoner, or pass --url.")
        (plan,) = deployment.reasoners
        reasoner = (
            await Fleet(deployment, adapters, Locations(Path(scratch), Path(scratch)), "ask")
            .reasoners[plan.name]
            .start_once()
        )
        reader = MediaReader(settings, Path(scratch))
        try:
            yield _Local(
                ChatService(
                    reasoner, plan.model.family, plan.model.sampling, reader, FrameCache(settings.frame_cache_bytes)
                )
            )
        finally:
            reader.close()
            await asyncio.to_thread(reasoner.shutdown)

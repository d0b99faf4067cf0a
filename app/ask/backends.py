"""The two things that `ask` can ask: a running gateway, or a reasoner of its own."""

import asyncio
import json
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import httpx

from app.chat.frame_cache import FrameCache
from app.chat.service import ChatService
from app.media import MediaReader
from app.schemas.chat import ChatBody
from app.settings import Settings
from app.startup import prepare
from app.supervision.fleet import Adapters, Fleet
from engines.errors import EngineLost, InvalidInput, StartFailed
from engines.reasoner.interface import Json
from engines.validation import validate
from storage.stores import Locations

READY_POLL_SECONDS = 1
CONNECT_SECONDS = 10


class AskFailed(Exception):
    pass


class Backend(Protocol):
    """Both calls raise AskFailed."""

    async def locate(self, file: Path) -> str:
        """What a request calls the file at this absolute path."""

    def stream(self, request: Json) -> AsyncGenerator[Json]: ...


class _Remote:
    def __init__(self, client: httpx.AsyncClient, model: str | None) -> None:
        self._client = client
        self._model = model
        self.uploads: list[str] = []

    async def wait_until_ready(self) -> None:
        with self._reaching():
            models = (await _checked(await self._client.get("/v1/models"))).json()["data"]
            query = {"model": self._model or next((model["id"] for model in models), "")}
            while (ready := await self._client.get("/v1/health/ready", params=query)).status_code == 503:  # noqa: ASYNC110
                await asyncio.sleep(READY_POLL_SECONDS)
            await _checked(ready)

    async def locate(self, file: Path) -> str:
        with self._reaching(), file.open("rb") as content:
            # The name is only a label, and a path need not be valid Unicode.
            name = file.name.encode(errors="replace").decode()
            response = await _checked(await self._client.post("/v1/files", files={"file": (name, content)}), file)
        self.uploads.append(response.json()["id"])
        return self.uploads[-1]

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        with self._reaching():
            async with self._client.stream(
                "POST", "/v1/chat/completions", json=request | {"model": self._model}
            ) as reply:
                await _checked(reply)
                async for line in reply.aiter_lines():
                    if line == "data: [DONE]":
                        return
                    if line.startswith("data: "):
                        chunk = json.loads(line.removeprefix("data: "))
                        if "error" in chunk:
                            raise AskFailed(chunk["error"]["message"])
                        yield chunk
        raise AskFailed("The gateway stopped in the middle of its answer.")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise AskFailed(f"Cannot reach {self._client.base_url}: {str(error) or type(error).__name__}") from error
        except (ValueError, KeyError) as error:
            raise AskFailed(f"{self._client.base_url} does not answer as a cosmos-gateway does.") from error


async def _checked(response: httpx.Response, file: Path | None = None) -> httpx.Response:
    if response.is_success:
        return response
    await response.aread()
    message = f"{response.url} answered HTTP {response.status_code}."
    with suppress(ValueError, KeyError, TypeError):
        message = response.json()["error"]["message"]
    raise AskFailed(f"{file}: {message.removeprefix('file: ')}" if file else message)


@asynccontextmanager
async def running_gateway(url: str, key: str | None, model: str | None) -> AsyncIterator[Backend]:
    """Removes its uploads at the end."""
    base_url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
    try:
        client = httpx.AsyncClient(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
        )
    except httpx.InvalidURL as error:
        raise AskFailed(f"--url {url} is not a URL: {error}") from error
    async with client:
        remote = _Remote(client, model)
        await remote.wait_until_ready()
        try:
            yield remote
        finally:
            for file_id in remote.uploads:
                with suppress(httpx.HTTPError):
                    await client.delete(f"/v1/files/{file_id}", timeout=CONNECT_SECONDS)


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

"""The commands' connection to a running gateway."""

import asyncio
import errno
import json
import random
import signal
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import httpx

from app.client.output import as_text, explain, say
from engines.base.errors import StartFailed

Json = dict[str, Any]
Result = TypeVar("Result")

READY_POLL_SECONDS = 1
CONNECT_SECONDS = 10
# Only a POST waits in silence, for a model. Any other request that is silent for this long has lost its server.
SILENCE_SECONDS = 60
AWAY_SECONDS = 300
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 15
NOTICE_SECONDS = 60
# By code, since an error inside a stream has no status.
TRANSIENT = ("shutting_down", "database_unavailable", "storage_unavailable")
PAGE = 100
# A question that kills the engine must not do so for ever.
ENGINE_WAITS = 3


class RequestFailed(Exception):
    def __init__(self, message: str, code: str = "", status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after = retry_after


class Unreachable(RequestFailed):
    """Nothing came from the gateway itself, so the request may or may not have had its effect."""


class Gateway:
    """Every call raises RequestFailed."""

    def __init__(self, client: httpx.AsyncClient) -> None:
        self._client = client
        self.url = str(client.base_url).rstrip("/")
        self._noticed: dict[str, float] = {}

    async def retrying(self, request: Callable[..., Awaitable[Result]], *arguments: Any, **options: Any) -> Result:
        """Waits for a busy gateway without limit, and for one that does not answer for AWAY_SECONDS."""
        pause, away_since = FIRST_PAUSE_SECONDS, None
        while True:
            try:
                return await request(*arguments, **options)
            except RequestFailed as error:
                if isinstance(error, Unreachable):
                    away_since = away_since or time.monotonic()
                    if time.monotonic() - away_since >= AWAY_SECONDS:
                        raise
                    self.notice("away", f"{str(error).rstrip('.')}. Trying again for {AWAY_SECONDS} s.")
                elif error.status == 429 or error.code in TRANSIENT:
                    away_since = None
                    self.notice(error.code, f"Waiting for the gateway: {error}")
                else:
                    raise
                # The jitter keeps rows that were refused together from coming back together.
                await asyncio.sleep(max(pause, error.retry_after) * random.uniform(1, 1.25))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def notice(self, cause: str, message: str) -> None:
        """Many requests meet the same cause, and one line is enough."""
        if cause not in self._noticed or time.monotonic() - self._noticed[cause] > NOTICE_SECONDS:
            self._noticed[cause] = time.monotonic()
            say(message)

    @asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        timeout = httpx.Timeout(None if method == "POST" else SILENCE_SECONDS, connect=CONNECT_SECONDS)
        options.setdefault("timeout", timeout)
        with self._reaching():
            async with self._client.stream(method, path, **options) as response:
                if not response.is_success:
                    await response.aread()
                    raise _error_of(response)
                yield response

    async def call(self, method: str, path: str, **options: Any) -> Json:
        async with self.open(method, path, **options) as response:
            return dict(json.loads(await response.aread()))

    async def events(self, path: str, body: Json | None = None) -> AsyncGenerator[Json]:
        async with self.open("POST" if body else "GET", path, json=body and body | {"stream": True}) as response:
            async for event in events_in(response):
                yield event

    async def answering(self, model: str | None, request: Callable[[], Awaitable[Result]]) -> Result:
        """As `retrying`, and also waits for a reasoner that is loading."""
        for _ in range(ENGINE_WAITS):
            try:
                return await self.retrying(request)
            except RequestFailed as error:
                if error.code != "model_not_ready":
                    raise
                self.notice(error.code, f"Waiting for the gateway: {error}")
                await asyncio.sleep(error.retry_after)
                await self.retrying(self.wait_until_ready, model)
        return await self.retrying(request)

    async def chat(self, request: Json) -> Json:
        send = partial(self.call, "POST", "/v1/chat/completions", json=request)
        return await self.answering(request.get("model"), send)

    async def delete_all(self, path: str, query: Json) -> list[str]:
        """Gives the ids of what was listed."""
        deleted: list[str] = []
        while listed := (await self.call("GET", path, params=query | {"limit": PAGE}))["data"]:
            for item in listed:
                await self.delete(f"{path}/{item['id']}")
                deleted.append(item["id"])
        return deleted

    async def delete(self, path: str) -> None:
        """What is gone already counts as deleted."""
        try:
            await self.call("DELETE", path, timeout=CONNECT_SECONDS)
        except RequestFailed as error:
            if error.status != 404:
                raise

    async def discard_upload(self, file_id: str) -> None:
        with suppress(RequestFailed):
            await self.delete(f"/v1/files/{file_id}")

    async def models(self) -> list[str]:
        """Also shows that the URL and the key are right."""
        with self._reaching():
            return [model["id"] for model in (await self.call("GET", "/v1/models"))["data"]]

    async def wait_until_ready(self, model: str | None) -> None:
        served = await self.models()
        while True:
            try:
                await self.call("GET", "/v1/health/ready", params={"model": model or next(iter(served), "")})
                return
            except RequestFailed as error:
                if error.status != 503:
                    raise
            await asyncio.sleep(READY_POLL_SECONDS)

    async def upload(self, file: Path, label: str | None = None, **fields: str) -> str:
        try:
            with self._reaching(), file.open("rb") as content:
                form = {"file": (label or label_of(file), content)}
                return str((await self.call("POST", "/v1/files", data=fields, files=form))["id"])
        except RequestFailed as error:
            if not isinstance(error, Unreachable):
                error.args = (f"{file}: {str(error).removeprefix('file: ')}",)
            raise

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise Unreachable(f"Cannot reach {self.url}: {str(error) or type(error).__name__}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise RequestFailed(f"{self.url} does not answer as a cosmos-gateway does.") from error


async def events_in(response: httpx.Response) -> AsyncGenerator[Json]:
    async for line in response.aiter_lines():
        if line == "data: [DONE]":
            return
        if line.startswith("data: "):
            event = json.loads(line.removeprefix("data: "))
            if event.keys() == {"error"}:  # A job has that field too.
                raise RequestFailed(event["error"]["message"], event["error"]["code"])
            yield event
    raise Unreachable("The gateway stopped in the middle of its answer.")


def stops_all_work(error: RequestFailed | OSError) -> bool:
    """Whether the next row or file would fail in the same way."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
    return isinstance(error, Unreachable) or error.status in (401, 507)


def failure_of(error: RequestFailed | OSError) -> Json:
    """As a line of results has it."""
    code, message = ("file_error", explain(error)) if isinstance(error, OSError) else (error.code, str(error))
    return {"code": code, "message": message}


def label_of(file: Path) -> str:
    """An upload's name is only a label."""
    return as_text(file.name)


def _error_of(response: httpx.Response) -> RequestFailed:
    status, wait = response.status_code, response.headers.get("retry-after", "")
    retry_after = int(wait) if wait.isdecimal() else 0
    with suppress(ValueError, KeyError, TypeError):
        error = response.json()["error"]
        return RequestFailed(error["message"], error["code"], status, retry_after)
    kind = Unreachable if status in (502, 503, 504) else RequestFailed  # A proxy's words for the same.
    return kind(f"{response.url} answered HTTP {status}.", "", status, retry_after)


@asynccontextmanager
async def connect(url: str, key: str | None) -> AsyncIterator[Gateway]:
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RequestFailed("--api-key holds a character that no key can have. Copy it again.")
    try:
        client = httpx.AsyncClient(
            base_url=(url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1"),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            limits=httpx.Limits(max_connections=None),  # Each row that is under way holds one.
        )
    except httpx.InvalidURL as error:
        raise RequestFailed(f"--url {url} is not a URL: {error}") from error
    async with client:
        yield Gateway(client)


def run_command(url: str, key: str | None, work: Callable[[Gateway], Coroutine[Any, Any, Result]]) -> Result:
    """Ctrl-C or SIGTERM cancels `work`, and a second one cancels its clean-up."""
    received: list[int] = []

    def interrupt(number: int, task: asyncio.Task[Result]) -> None:
        received.append(number)
        task.cancel()

    async def watched() -> Result:
        async with connect(url, key) as gateway:
            task = asyncio.create_task(work(gateway))
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, interrupt, number, task)
            return await task

    try:
        return asyncio.run(watched())
    except asyncio.CancelledError:
        sys.exit(128 + received[0])
    except RequestFailed as error:
        hint = " Set --api-key or COSMOS_GATEWAY_API_KEY." * (error.status == 401)
        raise StartFailed(f"{error}{hint}") from error
    except OSError as error:
        raise StartFailed(explain(error)) from error

"""The reasoner on stock vLLM servers, over HTTP."""

import asyncio
import base64
import hashlib
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache, partial

import httpx
from cachetools import LRUCache
from PIL import Image
from prometheus_client import Metric

from engines.base.errors import EngineLost, StartFailed
from engines.media.encode import encode_image
from engines.reasoner.family import Family
from engines.reasoner.interface import (
    Abilities,
    Json,
    Media,
    Prompt,
    ReasonerSpec,
    TimedFrames,
    image_tokens_by_trial,
    text_part,
)
from engines.reasoner.plain_text import PlainText, count_invisible, tags_in, with_invisible_marks
from engines.reasoner.replies import chunks_of, translated
from engines.reasoner.thinking import THINK

# A server does not tell the size of its encoder cache. With vLLM's defaults, it holds this much for every Cosmos model.
ENCODER_TOKENS = 8192
MAX_ITEMS = 999
PLACEHOLDER_TOKENS = 3
STAMP_CHARACTERS = 80
TOKENIZED_FIELDS = ("messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template_kwargs")
JPEG_QUALITY = 95
CHECK_SECONDS = 2
PROBE_SECONDS = 10
# A busy server may miss one check. After this many in a row it is down, and its open requests are given up.
LOST_AFTER_CHECKS = 2
# vLLM closes an idle connection after 5 s, and would break a request that is sent just then.
KEEP_ALIVE_SECONDS = 2
REMEMBERED_VIDEOS = 10_000
# How many more open requests than the idlest a server may have, and still get a video that it has not seen, or has.
LEAD_FOR_NEW, LEAD_FOR_SEEN = 1, 16
MARKED = "The text has control tokens. Each got an invisible U+2060 inside it, so that the model reads it as text."


class Declined(Exception):
    """A server that is up did not take a request which another might."""


class Server:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = url.removesuffix("/v1")
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.model: Json | None = None
        """What it serves, while it is up. Only the checks decide that: a connection can break for many reasons."""
        self.is_suspect = False
        """A request or a check has failed since it last passed one."""
        self.missed_checks = 0
        self.broken_requests = 0
        self.running = 0
        self.requests = self._new_client()
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=PROBE_SECONDS)

    @asynccontextmanager
    async def post(self, route: str, request: Json) -> AsyncIterator[httpx.Response]:
        body = request | {"model": (self.model or {}).get("id")}
        async with self.requests.stream("POST", route, json=body) as response:
            if not response.is_success:
                await response.aread()
                with suppress(ValueError, LookupError, TypeError):
                    if response.status_code in (400, 422):
                        raise translated(response.json()["error"] | {"code": 400}, request)
                raise Declined
            yield response

    def _new_client(self) -> httpx.AsyncClient:
        timeout, limits = httpx.Timeout(None, connect=PROBE_SECONDS), httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
        return httpx.AsyncClient(base_url=self.url, headers=self.headers, timeout=timeout, limits=limits)

    async def drop_connections(self) -> None:
        """Open requests end with a transport error."""
        old, self.requests = self.requests, self._new_client()
        await old.aclose()

    def served(self) -> Json:
        """Blocks."""
        try:
            listing = self.http.get("/v1/models")
            if listing.status_code == 401:
                raise StartFailed("A --reasoner-url refuses our key. Pass its own as --reasoner-api-key.")
            self.http.get("/health").raise_for_status()
            model = listing.raise_for_status().json()["data"][0]
            return {"id": model["id"], "root": model.get("root"), "max_model_len": int(model["max_model_len"])}
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise EngineLost("A remote reasoner does not answer.") from error

    def check(self) -> None:
        try:
            self.model, self.is_suspect, self.missed_checks = self.served(), False, 0
        except (EngineLost, StartFailed) as error:
            self.is_suspect, self.missed_checks = True, self.missed_checks + 1
            if self.missed_checks >= LOST_AFTER_CHECKS:
                self.model = None
            if isinstance(error, StartFailed):
                raise

    def keep_checking(self, closed: threading.Event, loop: asyncio.AbstractEventLoop) -> None:
        """Blocks until `closed` is set."""
        while not closed.wait(CHECK_SECONDS):
            with suppress(StartFailed):
                self.check()
            if self.missed_checks == LOST_AFTER_CHECKS:
                asyncio.run_coroutine_threadsafe(self.drop_connections(), loop)
        self.http.close()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: loop.create_task(self.requests.aclose()))


class Pool:
    """Which server takes the next request."""

    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self._turn = 0
        self._server_of_video: LRUCache[str, Server] = LRUCache(REMEMBERED_VIDEOS)

    @property
    def up(self) -> list[Server]:
        return [server for server in self.servers if server.model]

    def candidates(self, *, advance: bool = True, video: str | None = None) -> Iterator[Server]:
        """Each that is up, and then once more those whose connection broke. Raises EngineLost after the last."""
        again = []
        for server in self._by_preference(advance, video):
            if video:
                self._server_of_video[video] = server
            broken = server.broken_requests
            yield server
            if server.broken_requests > broken:
                again.append(server)
        yield from (server for server in again if server.model)
        raise EngineLost("No remote reasoner answers.")

    def _by_preference(self, advance: bool, video: str | None) -> list[Server]:
        """The one whose caches hold the video first, then the least busy, and last the suspect."""
        self._turn, up = self._turn + advance, self.up
        first = self._turn % max(1, len(up))
        order = sorted(up[first:] + up[:first], key=lambda server: server.running)
        if video and order:
            seen = [server for server in order if server is self._server_of_video.get(video)]
            # By a hash, so that other gateways choose the same one.
            home = max(seen or order, key=lambda server: hashlib.sha256(f"{video} {server.url}".encode()).digest())
            if home.running <= order[0].running + (LEAD_FOR_SEEN if seen else LEAD_FOR_NEW):
                order.sort(key=lambda server: server is not home)
        return sorted(order, key=lambda server: server.is_suspect)


@contextmanager
def using(server: Server) -> Iterator[None]:
    """Ends the block without an error if the next server should be tried."""
    server.running += 1
    try:
        yield
    except httpx.TransportError:
        server.is_suspect, server.broken_requests = True, server.broken_requests + 1
    except Declined:
        pass
    finally:
        server.running -= 1


class RemoteReasoner:
    def __init__(self, spec: ReasonerSpec, pool: Pool) -> None:
        self._spec = spec
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._stamp_tokens = lru_cache(256)(self._count)
        self._image_tokens: dict[tuple[int, int], int] = {}
        self._closed = threading.Event()
        for server in pool.servers:
            watch = partial(server.keep_checking, self._closed, self._loop)
            threading.Thread(target=watch, name="remote-health", daemon=True).start()

    @classmethod
    async def connect(cls, spec: ReasonerSpec) -> "RemoteReasoner":
        """Waits until one of the servers is up."""
        pool = Pool([Server(url, spec.api_key) for url in spec.urls])
        while True:
            await asyncio.gather(*(asyncio.to_thread(server.check) for server in pool.servers))
            if len({model["id"] for server in pool.servers if (model := server.model)}) > 1:
                raise StartFailed("its servers have different models. List each under its own [[reasoners]].")
            if pool.up:
                return cls(spec, pool)
            await asyncio.sleep(CHECK_SECONDS)

    @property
    def abilities(self) -> Abilities:
        limits = [model["max_model_len"] for server in self._pool.servers if (model := server.model)]
        limits += [given] if isinstance(given := self._spec.arguments.get("max_model_len"), int) else []
        items = dict.fromkeys(("image", "video"), MAX_ITEMS)
        return Abilities(min(limits, default=ENCODER_TOKENS), ENCODER_TOKENS, items, timed_videos=1, takes_lark=False)

    @property
    def running_requests(self) -> int:
        return sum(server.running for server in self._pool.servers)

    def text_tokens(self, text: str, *, as_prompt: bool = False) -> int:
        if as_prompt or len(text) > STAMP_CHARACTERS:
            return self._count(text, as_prompt)
        # A video has hundreds of time stamps, which differ only in their digits.
        return self._stamp_tokens(re.sub(r"\d", "0", text), False)

    async def image_tokens(self, size: tuple[int, int]) -> int:
        family = self._spec.family
        if family.takes_video:
            return size[0] * size[1] // family.token_side**2 + PLACEHOLDER_TOKENS
        if size not in self._image_tokens:
            self._image_tokens[size] = await image_tokens_by_trial(size, self._prompt_tokens)
        return self._image_tokens[size]

    async def measure(self, request: Json) -> Prompt:
        typed, request = request, await self._as_plain_text(request)
        messages, placeholders = [], 0
        for message in request["messages"]:
            if isinstance(parts := message["content"], list):
                placeholders += sum("uuid" in part for part in parts)
                message = message | {"content": [text_part("") if "uuid" in part else part for part in parts]}
            messages.append(message)
        asked = {name: request[name] for name in TOKENIZED_FIELDS if name in request}
        counted = await self._post("/tokenize", asked | {"messages": messages, "return_token_strs": True})
        # A byte-level tokenizer spells a line break as a letter.
        ending = "".join((counted.get("token_strs") or [])[-12:]).rstrip("\n \u010a")
        warnings = (MARKED,) if count_invisible(request) > count_invisible(typed) else ()
        return Prompt(counted["count"] + PLACEHOLDER_TOKENS * placeholders, ending.endswith(THINK), warnings)

    async def complete(self, request: Json, media: Media) -> Json:
        request = await self._for_the_wire(request, media)
        return await self._post(_route(request), request, next(iter(media), None)) | {"model": self._spec.name}

    async def stream(self, request: Json, media: Media) -> AsyncGenerator[Json]:
        request, has_begun = await self._for_the_wire(request, media), False
        for server in self._pool.candidates(video=next(iter(media), None)):
            with using(server):
                async with server.post(_route(request), request) as response:
                    async for chunk in chunks_of(response.aiter_lines(), request, translated):
                        has_begun = True
                        yield chunk | {"model": self._spec.name}
                return
            if has_begun:
                raise EngineLost("A remote reasoner was lost in the middle of its answer.")

    def metrics(self) -> list[Metric]:
        """Each server has its own /metrics."""
        return []

    def is_alive(self) -> bool:
        return bool(self._pool.up)

    def shutdown(self) -> None:
        self._closed.set()

    async def _for_the_wire(self, request: Json, media: Media) -> Json:
        return await asyncio.to_thread(_with_media_inline, await self._as_plain_text(request), media, self._spec.family)

    async def _as_plain_text(self, request: Json) -> Json:
        """A server does not list its control tokens. They are the tags that it takes as one token."""
        if tags := tags_in(request):
            asked = {"prompt": "\n".join(tags), "add_special_tokens": False, "return_token_strs": True}
            whole = (await self._post("/tokenize", asked)).get("token_strs") or tags
            request = PlainText(tags.intersection(whole)).request(request)
        return with_invisible_marks(request)

    async def _prompt_tokens(self, request: Json, media: Media) -> int:
        return int((await self._post("/tokenize", await self._for_the_wire(request, media)))["count"])

    def _count(self, text: str, as_prompt: bool) -> int:
        counting = self._post("/tokenize", {"prompt": text, "add_special_tokens": as_prompt})
        return int(asyncio.run_coroutine_threadsafe(counting, self._loop).result(6 * PROBE_SECONDS)["count"])

    async def _post(self, route: str, request: Json, video: str | None = None) -> Json:
        for server in self._pool.candidates(advance=route != "/tokenize", video=video):
            with using(server):
                async with server.post(route, request) as response:
                    await response.aread()
                    return dict(response.json())
        raise AssertionError


def _route(request: Json) -> str:
    return "/v1/chat/completions" if "messages" in request else "/v1/completions"


def _with_media_inline(request: Json, media: Media, family: Family) -> Json:
    """Blocks. For at most one video, since vLLM takes one set of times for a request."""
    if not media:
        return request
    options: Json = {"mm_processor_kwargs": {"do_resize": False}} if family.takes_video else {}
    urls = {}
    for key, item in media.items():
        if isinstance(item, TimedFrames):
            video = item.padded(family)
            urls[key] = "data:video/jpeg;base64," + ",".join(_jpeg(Image.fromarray(frame)) for frame in video.frames)
            timing, count = video.metadata(), len(video.frames)
            if family.tells_time_by == "positions":
                timing = {"fps": 1 / video.interval, "frames_indices": list(range(count)), "total_num_frames": count}
                options["mm_processor_kwargs"]["video_metadata"] = [timing]
            options["media_io_kwargs"] = {"video": timing | {"num_frames": -1}}
        else:
            urls[key] = f"data:image/jpeg;base64,{_jpeg(item)}"

    def inline(part: Json) -> Json:
        return part | {part["type"]: {"url": urls[part[part["type"]]["url"]]}} if "uuid" in part else part

    messages = [
        message | {"content": list(map(inline, message["content"]))}
        if isinstance(message["content"], list)
        else message
        for message in request["messages"]
    ]
    return request | options | {"messages": messages}


def _jpeg(image: Image.Image) -> str:
    return base64.b64encode(encode_image(image, "jpeg", JPEG_QUALITY)).decode()

"""The reasoner on stock vLLM servers, over HTTP."""

import asyncio
import base64
import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import lru_cache

import httpx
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
from engines.reasoner.remote.servers import CHECK_SECONDS, PROBE_SECONDS, Declined, Pool, Server, using
from engines.reasoner.replies import chunks_of, translated
from engines.reasoner.thinking import THINK

# A server does not tell the size of its encoder cache. With vLLM's defaults, it holds this much for every Cosmos model.
ENCODER_TOKENS = 8192
MAX_ITEMS = 999
PLACEHOLDER_TOKENS = 3
STAMP_CHARACTERS = 80
TOKENIZED_FIELDS = ("messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template_kwargs")
JPEG_QUALITY = 95


class RemoteReasoner:
    def __init__(self, spec: ReasonerSpec, pool: Pool) -> None:
        self._spec = spec
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._stamp_tokens = lru_cache(256)(self._count)
        self._image_tokens: dict[tuple[int, int], int] = {}
        pool.watch()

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
        return Prompt(counted["count"] + PLACEHOLDER_TOKENS * placeholders, ending.endswith(THINK))

    async def complete(self, request: Json, media: Media) -> Json:
        request = await asyncio.to_thread(_with_media_inline, request, media, self._spec.family)
        return await self._post(_route(request), request, next(iter(media), None)) | {"model": self._spec.name}

    async def stream(self, request: Json, media: Media) -> AsyncGenerator[Json]:
        request, has_begun = await asyncio.to_thread(_with_media_inline, request, media, self._spec.family), False
        for server in self._pool.candidates(video=next(iter(media), None)):
            with using(server):
                async with server.requests.stream(
                    "POST", _route(request), json=_with_model(server, request)
                ) as response:
                    await _raise_for_status(response, request)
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
        self._pool.close()

    async def _prompt_tokens(self, request: Json, media: Media) -> int:
        request = await asyncio.to_thread(_with_media_inline, request, media, self._spec.family)
        return int((await self._post("/tokenize", request))["count"])

    def _count(self, text: str, as_prompt: bool) -> int:
        counting = self._post("/tokenize", {"prompt": text, "add_special_tokens": as_prompt})
        return int(asyncio.run_coroutine_threadsafe(counting, self._loop).result(6 * PROBE_SECONDS)["count"])

    async def _post(self, route: str, request: Json, video: str | None = None) -> Json:
        for server in self._pool.candidates(advance=route != "/tokenize", video=video):
            with using(server):
                response = await server.requests.post(route, json=_with_model(server, request))
                await _raise_for_status(response, request)
                return dict(response.json())
        raise AssertionError


def _route(request: Json) -> str:
    return "/v1/chat/completions" if "messages" in request else "/v1/completions"


def _with_model(server: Server, request: Json) -> Json:
    return request | {"model": (server.model or {}).get("id")}


async def _raise_for_status(response: httpx.Response, request: Json) -> None:
    if response.is_success:
        return
    await response.aread()
    with suppress(ValueError, LookupError, TypeError):
        if response.status_code in (400, 422):
            raise translated(response.json()["error"] | {"code": 400}, request)
    raise Declined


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

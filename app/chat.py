"""Turns a client's chat request into one for the engine, with its media decoded and fitted."""

from dataclasses import replace
from functools import partial
from typing import Any

from app.media import MediaReader
from app.schemas.chat import ChatBody, Decoding, FrameOptions, Part
from app.settings import Settings
from engines.errors import InvalidInput
from engines.reasoner.family import Family
from engines.reasoner.fitting import Sampling, tokens_per_item
from engines.reasoner.interface import Json, Media
from engines.reasoner.parts import Fitted, fit_clip, fit_picture
from engines.validation import agreed

LOW_DETAIL_PIXELS = 512 * 512


class ChatPreparer:
    def __init__(self, settings: Settings, family: Family, reader: MediaReader) -> None:
        self._defaults = Sampling(settings.fps, max_frames=settings.max_frames, max_pixels=settings.max_pixels)
        self._family = family
        self._reader = reader

    async def prepare(self, body: ChatBody, max_model_len: int) -> tuple[Json, Media]:
        request = _decoding(body)
        sampling = self._sampling(body)
        parts = [part for message in body.messages if isinstance(message.content, list) for part in message.content]
        tokens = tokens_per_item(max_model_len, max(1, sum(part.media is not None for part in parts)))
        messages = []
        media: Media = {}
        for position, message in enumerate(body.messages):
            prepared = message.model_dump(exclude_none=True)
            if isinstance(message.content, list):
                prepared["content"] = []
                for index, part in enumerate(message.content):
                    fitted = await self._fit(f"messages[{position}].content[{index}]", part, tokens, sampling)
                    prepared["content"] += fitted.parts
                    media |= fitted.media
            messages.append(prepared)
        return request | {"messages": messages}, media

    async def _fit(self, param: str, part: Part, tokens: int, sampling: Sampling) -> Fitted:
        if part.media is None:
            return Fitted([{"type": "text", "text": part.text}], {})
        if part.media.detail == "low":
            sampling = replace(sampling, max_pixels=_lowest(sampling.max_pixels, LOW_DETAIL_PIXELS))
        fit = fit_clip if part.type == "video_url" else fit_picture
        decode = partial(fit, tokens=tokens, family=self._family, sampling=sampling)
        return await self._reader.read(f"{param}.{part.type}", part.media.url, decode)

    def _sampling(self, body: ChatBody) -> Sampling:
        asked: dict[str, Any] = {}
        io_options = body.media_io_kwargs.video if body.media_io_kwargs else None
        for source in filter(None, (body, body.mm_processor_kwargs, io_options)):
            for name, value in source.model_dump(include=set(FrameOptions.model_fields), exclude_none=True).items():
                asked[name] = agreed(name, asked.get(name), value)
        if "fps" in asked and "num_frames" in asked:
            raise InvalidInput("num_frames", "it takes the place of fps. Send only one, or use max_frames.")
        # The operator's limits are ceilings.
        for name in ("max_frames", "max_pixels"):
            asked[name] = _lowest(asked.get(name), getattr(self._defaults, name))
        return replace(self._defaults, **asked)


def _decoding(body: ChatBody) -> Json:
    if body.temperature == 0 and (body.n or 1) > 1:
        raise InvalidInput("n", "at temperature 0 every choice is the same. Raise temperature, or leave n out.")
    if body.structured_outputs and body.response_format and body.response_format.type != "text":
        raise InvalidInput("structured_outputs", "it takes the place of response_format. Send only one.")
    return body.model_dump(include=set(Decoding.model_fields), exclude_none=True, by_alias=True)


def _lowest(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)

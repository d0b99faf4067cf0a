"""The media of a conversation: fetched and measured first, and decoded once it has its share of the context."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from app.chat.frame_cache import FrameCache
from app.media.reader import Fetch, MediaReader, media_errors_for
from app.schemas.chat import ChatBody
from app.schemas.messages import MAX_LISTED_FRAMES, MediaUrl, Part, frame_urls
from app.schemas.vision import VideoIoOptions, selection_of
from engines.base.errors import BadMedia, InvalidInput
from engines.media.items import MediaItem, open_frames, open_media, open_video
from engines.media.source import Source, identity_of
from engines.media.urls import decode_data_url
from engines.reasoner.family import Family
from engines.reasoner.fitting.fitter import Answer, EngineLimits, Fitter, Plan, require_fit, share_context
from engines.reasoner.fitting.parts import Fitted, decode
from engines.reasoner.fitting.selection import DEFAULT_FPS, FrameSelection
from engines.reasoner.interface import Reasoner

LOW_DETAIL = FrameSelection(max_pixels=512 * 512)
JPEG_FRAMES = "data:video/jpeg"
FOR_VIDEOS_ONLY = ("fps", "num_frames", "min_frames", "max_frames", "start", "end", "source_fps")
# So that a decoding thread cannot outlast an event loop that has stopped.
METER_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Attachment:
    param: str
    media: MediaItem
    selection: FrameSelection
    identity: str | None
    """Of its content. A list of frames has none."""


@dataclass(frozen=True)
class _BlockingMeter:
    reasoner: Reasoner
    loop: asyncio.AbstractEventLoop

    def text_tokens(self, text: str) -> int:
        return self.reasoner.text_tokens(text)

    def image_tokens(self, size: tuple[int, int]) -> int:
        trial = asyncio.run_coroutine_threadsafe(self.reasoner.image_tokens(size), self.loop)
        return trial.result(METER_TIMEOUT_SECONDS)


class Attachments:
    """Of one request."""

    def __init__(self, body: ChatBody, operators: FrameSelection, reader: MediaReader, cache: FrameCache) -> None:
        self._body, self._operator_selection, self._reader, self._cache = body, operators, reader, cache
        self._io = (body.media_io_kwargs and body.media_io_kwargs.video) or VideoIoOptions()
        self._asked = selection_of([body, body.mm_processor_kwargs, self._io])

    async def open(self, fetch: Fetch) -> list[Attachment]:
        parts = {
            f"messages[{position}].content[{index}]": part
            for position, message in enumerate(self._body.messages)
            if isinstance(message.content, list)
            for index, part in enumerate(message.content)
            if part.media is not None
        }
        if (count := sum(map(_media_count, parts.values()))) > (most := self._reader.settings.max_media_parts):
            reason = f"it names {count:,} images, videos and frames, over max_media_parts ({most:,})."
            raise InvalidInput("messages", reason)
        attachments = [await self._open(place, part, fetch) for place, part in parts.items()]
        given = self._io.model_fields_set & {"frames_indices", "total_num_frames", "duration"}
        if given and not any(attachment.media.is_sampled for attachment in attachments):
            param = f"media_io_kwargs.video.{min(given)}"
            raise InvalidInput(param, "it describes a list of frames, and there is none. Remove it.")
        return attachments

    async def fit(
        self, attachments: list[Attachment], reasoner: Reasoner, family: Family, text_tokens: int, answer: Answer
    ) -> list[Fitted]:
        planned = await self.plan(attachments, reasoner, family, text_tokens, answer)
        return [await self._decoded(item, *choice) for item, choice in zip(attachments, planned, strict=True)]

    async def plan(
        self, attachments: list[Attachment], reasoner: Reasoner, family: Family, text_tokens: int, answer: Answer
    ) -> list[tuple[Fitter, Plan]]:
        """Together, and off the event loop."""
        abilities, videos = reasoner.abilities, sum(item.media.kind == "video" for item in attachments)
        if not attachments:
            require_fit(abilities.max_model_len, text_tokens, 0, answer.min_tokens)
            return []
        if videos > abilities.timed_videos:
            family = replace(family, tells_time_by="labels", group_frames=1, longest_seconds=None)
        frames = max(1, (abilities.max_items["image"] - len(attachments) + videos) // max(1, videos))
        limits = EngineLimits(abilities.encoder_tokens) if family.takes_video else EngineLimits(frames=frames)
        meter, fitters = _BlockingMeter(reasoner, asyncio.get_running_loop()), []
        for item in attachments:
            with media_errors_for(item.param):
                fitter = partial(Fitter, item.media, item.selection, family, meter, limits, self._body.timestamps)
                fitters.append(await self._reader.run(fitter))
        seconds = sum(fitter.timeline.end - fitter.timeline.start for fitter in fitters)
        if family.longest_seconds and seconds > family.longest_seconds:
            cause = f"its videos last {seconds:,.0f} s, and this model can tell {family.longest_seconds:,.0f} s apart."
            raise InvalidInput("messages", f"{cause} Ask about windows with start and end.")
        plans = await self._reader.run(partial(share_context, abilities.max_model_len, text_tokens, fitters, answer))
        return list(zip(fitters, plans, strict=True))

    async def _decoded(self, item: Attachment, fitter: Fitter, plan: Plan) -> Fitted:
        decoding = partial(self._reader.run, partial(decode, fitter, plan))
        choices = item.media.kind, fitter.family, fitter.selection, fitter.strip, plan.size, plan.reduced
        recipe = item.identity, repr(choices), tuple(item.media.warnings), plan.pick.positions.tobytes()
        with media_errors_for(item.param):
            return await (self._cache.fitted(recipe, decoding) if item.identity else decoding())

    async def _open(self, place: str, part: Part, fetch: Fetch) -> Attachment:
        given, param = part.media, f"{place}.{part.type}"
        assert given is not None
        own = selection_of([part, given if isinstance(given, MediaUrl) else None], f"{place}.")
        asked = self._asked.overridden_by(own)
        is_list = isinstance(given, list) or _is_jpeg_frames(part.type, given.location)
        # Beside frames_indices, fps is the rate of the list's source, and no wish for other videos.
        wanted = asked if is_list or own.fps or not self._io.frames_indices else replace(asked, fps=None)
        selection = self._operator_selection.overridden_by(wanted).within(self._operator_selection)
        if not isinstance(given, list) and given.detail == "low":
            selection = selection.within(LOW_DETAIL)
        identity = None
        with media_errors_for(param):
            if isinstance(given, list):
                frames = [await fetch(location) for location in given]
                media = await self._reader.open(partial(self._open_frames, frames, asked))
            elif is_list:
                media = await self._reader.open(lambda: self._open_frames(_jpeg_frames(given.location), asked))
            else:
                source = await fetch(given.location)
                # Outside the decoders' pool, so that a video that is known waits for no other.
                identity = await asyncio.to_thread(identity_of, source)
                media = await self._open_file(part.type, source, identity, selection.source_fps)
        if media.kind == "image" and (misplaced := [name for name in own.given() if name in FOR_VIDEOS_ONLY]):
            raise InvalidInput(f"{place}.{misplaced[0]}", "it has no effect on an image. Remove it.")
        if asked.source_fps and media.kind == "video" and not media.is_raw:
            cause = "a list of frames takes fps" if is_list else "this video records its own times"
            media = replace(media, warnings=[*media.warnings, f"source_fps has no effect: {cause}."])
        return Attachment(param, media, selection, identity)

    async def _open_file(self, part_type: str, source: Source, identity: str, source_fps: float | None) -> MediaItem:
        if not part_type.startswith("video"):
            opener = partial(open_media, source, prefer_image=part_type != "file", source_fps=source_fps)
        elif known := self._cache.video_info(identity):
            return self._reader.within_limits(open_video(source, known, source_fps))
        else:
            opener = partial(open_video, source, source_fps=source_fps)
        self._cache.note(identity, media := await self._reader.open(opener))
        return media

    def _open_frames(self, frames: list[Source], asked: FrameSelection) -> MediaItem:
        """For frames that the client took itself, fps says how far apart they are."""
        io = self._io
        # With no indices, the frames are taken to span a source whose length is given.
        source_frames = io.total_num_frames or (round(io.duration * asked.fps) if io.duration and asked.fps else 0)
        spread = np.linspace(0, max(source_frames, len(frames)) - 1, len(frames)).round().astype(int).tolist()
        numbers = io.frames_indices or spread
        if len(numbers) != len(frames) or any(later <= earlier for earlier, later in pairwise(numbers)):
            raise BadMedia(f"frames_indices should give {len(frames)} rising numbers, one for each frame.")
        source_frames = max(numbers[-1] + 1, source_frames)
        known_fps = asked.fps or (io.duration and source_frames / io.duration)
        fps = known_fps or self._operator_selection.fps or DEFAULT_FPS
        media = open_frames(frames, [number / fps for number in numbers], source_frames / fps)
        if known_fps or len(frames) == 1:
            return media
        guess = f"its frames were taken to be {1 / fps:g} s apart. Send fps if they are not."
        return replace(media, warnings=[*media.warnings, guess])


def _media_count(part: Part) -> int:
    """Each frame of a list counts, however the list is written."""
    if part.media is None or isinstance(part.media, list):
        return len(part.media or ())
    url = part.media.location
    return max(1, url.rstrip(",").count(",")) if _is_jpeg_frames(part.type, url) else 1


def _is_jpeg_frames(part_type: str, url: str) -> bool:
    return url[: len(JPEG_FRAMES)].lower() == JPEG_FRAMES and (part_type.startswith("video") or url.count(",") > 1)


def _jpeg_frames(url: str) -> list[Source]:
    if not 0 < len(frames := frame_urls(url)) <= MAX_LISTED_FRAMES:
        raise BadMedia(f"send 1 to {MAX_LISTED_FRAMES} frames, as data:video/jpeg;base64,<frame>,<frame>.")
    return list(map(decode_data_url, frames))

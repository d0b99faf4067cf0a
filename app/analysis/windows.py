"""How footage is cut into windows, for analyses and for `ask --window`."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.chat.attachments import Attachment
from app.chat.service import ChatService
from app.schemas.chat import ChatBody
from engines.base.errors import BadMedia
from engines.reasoner.fitting.selection import DEFAULT_FPS, FrameSelection

SHORTEST_STEP = 0.1


def is_too_short(window: float, overlap: float) -> bool:
    return round(window - overlap, 6) < SHORTEST_STEP


def span_of(seconds: float, selection: FrameSelection) -> tuple[float, float]:
    """The part of a video that is asked about."""
    first, last = selection.start or 0, min(selection.end or seconds, seconds)
    if first >= round(last, 3):
        raise BadMedia(f"it ends at {seconds:g} s, before the start that was set.")
    return first, last


def cut(first: float, last: float, window: float, overlap: float) -> Iterator[tuple[float, float]]:
    """Each window's start and end. A sliver at the end joins the last one."""
    number, end = 0, first
    while end < round(last, 3):
        start = round(first + number * (window - overlap), 3)
        number, end = number + 1, round(min(start + window, last), 3)
        end = round(last, 3) if last - end < SHORTEST_STEP else end
        yield start, end


def narrowed(video: Attachment, start: float | None, end: float | None) -> Attachment:
    return replace(video, selection=replace(video.selection, start=start, end=end))


async def longest_window(chat: ChatService, body: ChatBody, video: Attachment) -> float:
    """The longest in which the model sees every frame that is sampled."""
    first, last = span_of(video.media.seconds, video.selection)
    # Planned at the end, where the frames' times take the most tokens.
    first = max(first, last - math.floor(chat.family.longest_seconds or last + 1))
    plan = await chat.plan(body, narrowed(video, first, last))
    if "frames" not in plan.reduced or video.selection.num_frames:
        return max(SHORTEST_STEP, last - first)
    own_rate = 1 / float(np.median(np.diff(video.media.times))) if len(video.media.times) > 1 else math.inf
    rate = own_rate if video.media.is_sampled else min(own_rate, video.selection.fps or DEFAULT_FPS)
    return max(SHORTEST_STEP, round(len(plan.pick.positions) / rate, 3))

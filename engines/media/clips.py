"""Reads chosen moments of a clip as a player would show them."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from engines.media.errors import BadMedia
from engines.media.pictures import MAX_PIXELS

# Real containers only: playlists and concat scripts would make FFmpeg open other files.
CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,gif,flv,ogg,asf"
NOT_A_CLIP = "this is not a readable video. Send MP4, MOV, MKV, WebM, AVI, TS or GIF."
ASSUMED_RATE = 25


@dataclass(frozen=True)
class ClipInfo:
    width: int
    height: int
    seconds: float
    frame_count: int


@dataclass(frozen=True)
class Clip:
    frames: NDArray[np.uint8]
    """Shaped (time, height, width, RGB)."""
    timestamps: list[float]


def probe(content: bytes) -> ClipInfo:
    """Measured from the packets, since headers often lack a duration or a frame count."""
    with _opened(content) as (container, stream):
        _, first = next(_timed_frames(container, stream))
        width, height = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
        if _quarter_turns(first) % 2:
            width, height = height, width
    with _opened(content) as (container, stream):
        times = [
            packet.pts if packet.pts is not None else packet.dts
            for packet in container.demux(stream)
            if packet.size and not packet.is_discard
        ]
        known = [time for time in times if time is not None]
        interval = _frame_interval(stream)
        if len(known) == len(times) and known and stream.time_base:
            seconds = float((max(known) - min(known)) * stream.time_base) + interval
        else:
            seconds = len(times) * interval
    return ClipInfo(max(width, 1), height, seconds, max(len(times), 1))


def sample(content: bytes, moments: Sequence[float], size: tuple[int, int]) -> Clip:
    """The frames on screen at these rising moments, each once. Only they are scaled and kept."""
    frames, timestamps = [], []
    with _opened(content) as (container, stream):
        for time, frame in _on_screen_at(moments, _timed_frames(container, stream)):
            turns = _quarter_turns(frame)
            width, height = size[::-1] if turns % 2 else size
            pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
            frames.append(np.rot90(pixels, turns))
            timestamps.append(time)
    return Clip(np.stack(frames).astype(np.uint8, copy=False), timestamps)


TimedFrame = tuple[float, av.VideoFrame]


def _on_screen_at(moments: Sequence[float], frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    pending = deque(moments)
    shown = next(frames)
    for following in frames:
        if pending[0] < following[0]:
            yield shown
            while pending and pending[0] < following[0]:
                pending.popleft()
            if not pending:
                return
        shown = following
    yield shown


def _timed_frames(container: InputContainer, stream: av.VideoStream) -> Iterator[TimedFrame]:
    """At least one frame, with seconds from the first."""
    start = None
    time = -_frame_interval(stream)
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue  # A player skips a damaged packet too.
        for frame in frames:
            if start is None:
                start = frame.time or 0.0
            stamped = None if frame.pts is None else frame.time - start
            time = stamped if stamped is not None and stamped > time else time + _frame_interval(stream)
            yield time, frame
    if start is None:
        raise BadMedia("no frame of this video can be decoded. Encode it again and resend it.")


@contextmanager
def _opened(content: bytes) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        with av.open(
            io.BytesIO(content),
            "r",
            container_options={"format_whitelist": CONTAINERS},
            metadata_errors="ignore",
        ) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise BadMedia(NOT_A_CLIP)
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            stream.thread_type = "AUTO"
            yield container, stream
    except (av.FFmpegError, ValueError, OSError) as error:
        raise BadMedia(NOT_A_CLIP) from error


def _frame_interval(stream: av.VideoStream) -> float:
    return 1 / float(stream.guessed_rate or ASSUMED_RATE)


def _quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90) % 4

"""Reads chosen moments of a clip as a player would show them."""

import io
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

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
CLOCK_JUMP_SECONDS = 10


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
        if _Orientation.of(first).transposed:
            width, height = height, width
    with _opened(content) as (container, stream):
        times = [
            packet.pts if packet.pts is not None else packet.dts
            for packet in _packets(container, stream)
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
            orientation = _Orientation.of(frame)
            width, height = size[::-1] if orientation.transposed else size
            pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
            frames.append(orientation.apply(pixels))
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
    for packet in _packets(container, stream):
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


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator["av.Packet[av.VideoStream]"]:
    """With the jumps taken out of a transport stream's clock, which restarts wherever recordings were joined."""
    if container.format.name not in ("mpegts", "mpeg") or not stream.time_base:
        yield from container.demux(stream)
        return
    step = round(_frame_interval(stream) / stream.time_base)
    offset, previous = 0, None
    for packet in container.demux(stream):
        if packet.dts is not None and packet.pts is not None:
            if (
                previous is not None
                and not 0 <= (packet.dts + offset - previous) * stream.time_base <= CLOCK_JUMP_SECONDS
            ):
                offset = previous + step - packet.dts
            packet.pts += offset
            packet.dts = previous = packet.dts + offset
        yield packet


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


@dataclass(frozen=True)
class _Orientation:
    """A display matrix, to the nearest quarter turn. It can mirror as well as rotate."""

    transposed: bool = False
    flips_columns: bool = False
    flips_rows: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "_Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # A stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def apply(self, pixels: NDArray[Any]) -> NDArray[Any]:
        turned = pixels.swapaxes(0, 1) if self.transposed else pixels
        return turned[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]

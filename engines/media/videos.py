"""Reads chosen moments of a video as a player would show them."""

import struct
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.colour import RgbScaler
from engines.media.containers import IS_AN_IMAGE, open_track
from engines.media.decoding import FrameReader
from engines.media.index import ASSUMED_RATE, Index
from engines.media.source import Source, is_photo, version_of

CACHED_FILES = 8
RAW_JPEG = ("mjpeg", "jpeg_pipe")
# Containers round times to milliseconds, so a frame can be stamped this much after it is due.
ROUNDING_SECONDS = 0.001


@dataclass(frozen=True)
class Orientation:
    """A display matrix, to the nearest quarter turn. It can mirror as well as rotate."""

    transposed: bool = False
    flips_columns: bool = False
    flips_rows: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # A stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def turn_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.transposed else size

    def apply(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        turned = pixels.swapaxes(0, 1) if self.transposed else pixels
        return turned[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]


@dataclass(frozen=True, eq=False)
class VideoInfo:
    width: int
    height: int
    times: NDArray[np.float64]
    """When each frame comes on screen, strictly rising from 0."""
    seconds: float
    index: Index
    orientation: Orientation
    first_frame: int
    """Those before it in the index depend on packets that are not in the file."""
    is_interlaced: bool
    assumed_rate: float | None
    """For a raw stream that records none."""


@dataclass(frozen=True)
class Video:
    frames: NDArray[np.uint8]
    """Shaped (time, height, width, RGB)."""
    timestamps: list[float]


def probe(source: Source) -> VideoInfo:
    """Measured from the packets, since headers often lack a duration or a frame count."""
    return _measure(source) if isinstance(source, bytes) else _measure_once(source, version_of(source))


def sample(source: Source, moments: Sequence[float], size: tuple[int, int], info: VideoInfo | None = None) -> Video:
    """The frame on screen at each moment, scaled to (width, height). Moments must not fall."""
    if (np.diff(moments) < 0).any():
        raise ValueError("Moments must not fall.")
    info = info or probe(source)
    times = info.times
    frames = np.empty((len(moments), size[1], size[0], 3), np.uint8)
    numbers: list[int] = []
    scaler = RgbScaler(info.orientation.turn_size(size))
    wanted = [info.first_frame + number for number in _on_screen_at(moments, times)]
    # An interlaced frame may come in two packets.
    with closing(FrameReader(source, info.index, only=() if info.is_interlaced else wanted)) as reader:
        for slot, number in enumerate(wanted):
            frame = reader.read(number)
            numbers.append(max(0, frame.number - info.first_frame))
            is_repeat = slot > 0 and numbers[slot] == numbers[slot - 1]
            frames[slot] = frames[slot - 1] if is_repeat else info.orientation.apply(scaler.scale(frame.image))
    return Video(frames, [float(times[number]) for number in numbers])


def _on_screen_at(moments: Sequence[float], times: NDArray[np.float64]) -> list[int]:
    asked = np.asarray(moments, np.float64)
    before = np.maximum(np.searchsorted(times, asked, "right") - 1, 0)
    after = np.minimum(before + 1, len(times) - 1)
    is_due = times[after] - asked < np.minimum(ROUNDING_SECONDS, asked - times[before])
    return [int(number) for number in np.where(is_due, after, before)]


@lru_cache(maxsize=CACHED_FILES)
def _measure_once(path: Path, version: tuple[int, ...]) -> VideoInfo:
    return _measure(path)


def _measure(source: Source) -> VideoInfo:
    with open_track(source) as track:
        index = Index(track)
        tick, pixel_shape = track.stream.time_base or 1, track.stream.sample_aspect_ratio or 1
        if track.format in RAW_JPEG and (len(index.sizes) == 1 or is_photo(source)):
            raise BadMedia(IS_AN_IMAGE)
        assumed_rate = float(track.stream.guessed_rate or ASSUMED_RATE) if track.format in RAW_JPEG else None
    with closing(FrameReader(source, index, threaded=False)) as reader:
        first = reader.read(0)
    orientation = Orientation.of(first.image)
    width, height = orientation.turn_size((max(1, round(first.image.width * pixel_shape)), first.image.height))
    # A damaged start keeps its place, or every later time would be off.
    start = min(first.number, index.first_key_frame)
    ticks = index.ticks[start:]
    times = (ticks - ticks[0]).astype(np.float64) * tick.numerator / tick.denominator
    times.flags.writeable = False  # The cache hands the same array to every caller.
    seconds = float((index.end_tick - int(ticks[0])) * tick)
    return VideoInfo(
        width, height, times, seconds, index, orientation, start, first.image.interlaced_frame, assumed_rate
    )

"""Reads chosen moments of a video as a player would show them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engines.media.colour import RgbScaler
from engines.media.containers import A_IMAGE, open_track
from engines.media.decoding import FrameReader
from engines.media.errors import BadMedia
from engines.media.index import Index, build_index
from engines.media.orientation import Orientation
from engines.media.signatures import is_photo
from engines.media.source import Source, version_of
from engines.media.timeline import ASSUMED_RATE

CACHED_FILES = 8
RAW_JPEG = ("mjpeg", "jpeg_pipe")
# Containers round times to milliseconds, so a frame can be stamped this much after it is due.
ROUNDING_SECONDS = 0.001


@dataclass(frozen=True, eq=False)
class VideoInfo:
    width: int
    height: int
    times: NDArray[np.float64]
    """When each frame comes on screen, strictly rising from 0."""
    seconds: float


@dataclass(frozen=True)
class Video:
    frames: NDArray[np.uint8]
    """Shaped (time, height, width, RGB)."""
    timestamps: list[float]


@dataclass(frozen=True)
class Survey:
    info: VideoInfo
    index: Index
    orientation: Orientation
    first_frame: int
    """Those before it in the index depend on packets that are not in the file."""
    is_interlaced: bool
    assumed_rate: float | None
    """For a raw stream that records none."""


def probe(source: Source) -> VideoInfo:
    """Measured from the packets, since headers often lack a duration or a frame count."""
    return survey_of(source).info


def sample(source: Source, moments: Sequence[float], size: tuple[int, int], survey: Survey | None = None) -> Video:
    """The frame on screen at each moment, scaled to (width, height). Moments must not fall."""
    if (np.diff(moments) < 0).any():
        raise ValueError("Moments must not fall.")
    survey = survey or survey_of(source)
    times = survey.info.times
    frames = np.empty((len(moments), size[1], size[0], 3), np.uint8)
    numbers: list[int] = []
    scaler = RgbScaler(survey.orientation.turn_size(size))
    wanted = [survey.first_frame + number for number in _on_screen_at(moments, times)]
    # An interlaced frame may come in two packets.
    with closing(FrameReader(source, survey.index, only=() if survey.is_interlaced else wanted)) as reader:
        for slot, number in enumerate(wanted):
            frame = reader.read(number)
            numbers.append(max(0, frame.number - survey.first_frame))
            is_repeat = slot > 0 and numbers[slot] == numbers[slot - 1]
            frames[slot] = frames[slot - 1] if is_repeat else survey.orientation.apply(scaler.scale(frame.image))
    return Video(frames, [float(times[number]) for number in numbers])


def _on_screen_at(moments: Sequence[float], times: NDArray[np.float64]) -> list[int]:
    asked = np.asarray(moments, np.float64)
    before = np.maximum(np.searchsorted(times, asked, "right") - 1, 0)
    after = np.minimum(before + 1, len(times) - 1)
    is_due = times[after] - asked < np.minimum(ROUNDING_SECONDS, asked - times[before])
    return [int(number) for number in np.where(is_due, after, before)]


def survey_of(source: Source) -> Survey:
    return _measure(source) if isinstance(source, bytes) else _measure_once(source, version_of(source))


@lru_cache(maxsize=CACHED_FILES)
def _measure_once(path: Path, version: tuple[int, ...]) -> Survey:
    return _measure(path)


def _measure(source: Source) -> Survey:
    with open_track(source) as track:
        index = build_index(track)
        tick, pixel_shape = track.stream.time_base or 1, track.stream.sample_aspect_ratio or 1
        if track.format in RAW_JPEG and (len(index.sizes) == 1 or is_photo(source)):
            raise BadMedia(A_IMAGE)
        assumed_rate = float(track.stream.guessed_rate or ASSUMED_RATE) if track.format in RAW_JPEG else None
    with closing(FrameReader(source, index, threaded=False)) as reader:
        first = reader.read(0)
    orientation = Orientation.of(first.image)
    width, height = orientation.turn_size((max(1, round(first.image.width * pixel_shape)), first.image.height))
    # A damaged start keeps its place, or every later time would be off.
    start = min(first.number, index.first_key_frame)
    ticks = index.timeline.ticks[start:]
    times = (ticks - ticks[0]).astype(np.float64) * tick.numerator / tick.denominator
    times.flags.writeable = False  # The cache hands the same array to every caller.
    seconds = float((index.timeline.end - int(ticks[0])) * tick)
    info = VideoInfo(width, height, times, seconds)
    return Survey(info, index, orientation, start, first.image.interlaced_frame, assumed_rate)

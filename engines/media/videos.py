"""Measures a video, and reads chosen frames of it as a player would show them."""

import struct
from collections.abc import Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from engines.base.errors import BadMedia
from engines.media.colour import to_rgb
from engines.media.containers import IS_AN_IMAGE, RAW_FORMATS, RAW_JPEG, Index, open_track
from engines.media.decoding import Frame, FrameReader
from engines.media.framing import Size, deinterlaced, letterboxed
from engines.media.levels import Levels, levels_of
from engines.media.source import Source, is_photo, version_of

CACHED_FILES = 8
# A photo may hold this many images, with its depth and gain maps.
PHOTO_IMAGES = 3
DEEP_GREY = ("gray16le", "gray16be")
LEVEL_SAMPLES = 8
# Containers round times to milliseconds, so a frame can be stamped this much after it is due.
ROUNDING_SECONDS = 0.001


@dataclass(frozen=True)
class Video:
    frames: NDArray[np.uint8]
    """Shaped (time, height, width, RGB)."""
    timestamps: list[float]


class VideoInfo:
    """Measured from the packets, since headers often lack a duration or a frame count."""

    def __init__(self, source: Source) -> None:
        with open_track(source) as track:
            self.has_sound = bool(track.container.streams.audio)
            self.index = index = Index(track)
            tick, pixel_shape = track.stream.time_base or 1, track.stream.sample_aspect_ratio or 1
            is_jpeg = track.format in RAW_JPEG
            if is_jpeg and not _is_jpeg_stream(source, index):
                raise BadMedia(IS_AN_IMAGE)
            states_rate = track.format in RAW_FORMATS and not is_jpeg and bool(track.stream.codec_context.framerate)
            self.is_rate_assumed = not (index.has_clock or states_rate)
            self.is_animation = track.format in ("gif", "apng")
            # The further tracks of an AVIF are its alpha.
            self.tracks = 1 + track.rivals * (track.container.metadata.get("major_brand") != "avis")
        with closing(FrameReader(source, index, threaded=False)) as reader:
            first = reader.read(0)
            self.is_interlaced = first.image.interlaced_frame
            self.levels = None
            if first.image.format.name in DEEP_GREY:
                numbers = np.unique(np.linspace(0, len(index.ticks) - 1, LEVEL_SAMPLES, dtype=int))
                self.levels = levels_of(_values(reader.read(int(number)).image) for number in numbers)

        # A stored point (x, y) is shown at (a x + c y, b x + d y). That is taken to the nearest quarter turn.
        matrix = first.image.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else struct.unpack_from("5i", bytes(matrix))
        self.is_sideways = abs(b) > abs(a)
        self.flipped_axes = [axis for axis, sign in enumerate((b, c) if self.is_sideways else (d, a)) if sign < 0]
        stored_size = max(1, round(first.image.width * pixel_shape)), first.image.height
        self.width, self.height = stored_size[::-1] if self.is_sideways else stored_size
        self._first_size, self._pixel_shape = (first.image.width, first.image.height), first.pixel_shape or 1

        # Earlier frames depend on packets that are not in the file.
        # A damaged start keeps its place, or every later time would be off.
        self.first_frame = min(first.number, index.first_key_frame)
        ticks = index.ticks[self.first_frame :]
        # When each frame comes on screen, strictly rising from 0.
        self.times: NDArray[np.float64] = (ticks - ticks[0]).astype(np.float64) * tick.numerator / tick.denominator
        self.times.flags.writeable = False  # The cache hands the same array to every caller.
        self.seconds = float((index.end_tick - int(ticks[0])) * tick)
        self.restarts = [float((restart - int(ticks[0])) * tick) for restart in index.restart_ticks]

    def at_rate(self, fps: float) -> "VideoInfo":
        """For a video with no clock."""
        timed = copy(self)
        timed.times, timed.seconds = np.arange(len(self.times)) / fps, len(self.times) / fps
        timed.is_rate_assumed = False
        return timed

    def widening(self, frame: Frame) -> float:
        """Its aspect ratio over the first frame's, as stored."""
        (width, height), image = self._first_size, frame.image
        if (image.width, image.height) == (width, height):
            return 1
        return float(image.width * (frame.pixel_shape or 1) * height / (image.height * self._pixel_shape * width))


def _is_jpeg_stream(source: Source, index: Index) -> bool:
    """Some cameras put EXIF in every frame. What looks like frames in a photo is smaller, or does not decode."""
    number = PHOTO_IMAGES if is_photo(source) else 1
    if len(index.ticks) <= number:
        return False
    with closing(FrameReader(source, index, threaded=False)) as reader:
        first = reader.read(0).image
        later = map(reader.read, range(number, min(len(index.ticks), number + PHOTO_IMAGES)))
        return any(frame.number >= number and frame.image.width == first.width for frame in later)


def probe(source: Source) -> VideoInfo:
    return VideoInfo(source) if isinstance(source, bytes) else _probe_once(source, version_of(source))


@lru_cache(maxsize=CACHED_FILES)
def _probe_once(path: Path, _version: tuple[int, ...]) -> VideoInfo:
    return VideoInfo(path)


def read_frames(source: Source, info: VideoInfo, positions: Sequence[int], size: Size) -> Video:
    """Those at these positions in `info.times`, upright and scaled to (width, height)."""
    if (np.diff(positions) < 0).any():
        raise ValueError("Positions must not fall.")
    frames = np.empty((len(positions), size[1], size[0], 3), np.uint8)
    shown: list[int] = []
    reformatter = VideoReformatter()
    wanted = [info.first_frame + position for position in positions]
    # An interlaced frame may come in two packets.
    with closing(FrameReader(source, info.index, only=() if info.is_interlaced else wanted)) as reader:
        for slot, number in enumerate(wanted):
            frame = reader.read(number)
            shown.append(max(0, frame.number - info.first_frame))
            if slot > 0 and shown[slot] == shown[slot - 1]:
                frames[slot] = frames[slot - 1]
            else:
                scaled_to = partial(_scaled, deinterlaced(frame.image), info.levels, reformatter)
                pixels = letterboxed(scaled_to, size[::-1] if info.is_sideways else size, info.widening(frame))
                frames[slot] = np.flip(pixels.swapaxes(0, 1) if info.is_sideways else pixels, info.flipped_axes)
    return Video(frames, info.times[shown].tolist())


def _scaled(
    image: av.VideoFrame, levels: Levels | None, reformatter: VideoReformatter, size: Size
) -> NDArray[np.uint8]:
    if levels is None:
        return to_rgb(image, size, reformatter)
    grey = Image.fromarray(levels.to_grey(_values(image)))
    return np.asarray(grey.resize(size, Image.Resampling.BICUBIC).convert("RGB"))


def _values(image: av.VideoFrame) -> NDArray[Any]:
    return image.to_ndarray(format="gray16le")

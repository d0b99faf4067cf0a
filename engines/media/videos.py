"""Measures a video, and reads chosen frames of it as a player would show them."""

import struct
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.colour import to_rgb
from engines.media.containers import ASSUMED_RATE, IS_AN_IMAGE, Index, open_track
from engines.media.decoding import FrameReader
from engines.media.source import Source, is_photo, version_of

CACHED_FILES = 8
RAW_JPEG = ("mjpeg", "jpeg_pipe")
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
            if track.format in RAW_JPEG and (len(index.sizes) == 1 or is_photo(source)):
                raise BadMedia(IS_AN_IMAGE)
            self.assumed_rate = float(track.stream.guessed_rate or ASSUMED_RATE) if track.format in RAW_JPEG else None
        with closing(FrameReader(source, index, threaded=False)) as reader:
            first = reader.read(0)
        self.is_interlaced = first.image.interlaced_frame

        # A stored point (x, y) is shown at (a x + c y, b x + d y). That is taken to the nearest quarter turn.
        matrix = first.image.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else struct.unpack_from("5i", bytes(matrix))
        self.is_sideways = abs(b) > abs(a)
        self.flipped_axes = [axis for axis, sign in enumerate((b, c) if self.is_sideways else (d, a)) if sign < 0]
        stored_size = max(1, round(first.image.width * pixel_shape)), first.image.height
        self.width, self.height = stored_size[::-1] if self.is_sideways else stored_size

        # Earlier frames depend on packets that are not in the file.
        # A damaged start keeps its place, or every later time would be off.
        self.first_frame = min(first.number, index.first_key_frame)
        ticks = index.ticks[self.first_frame :]
        # When each frame comes on screen, strictly rising from 0.
        self.times: NDArray[np.float64] = (ticks - ticks[0]).astype(np.float64) * tick.numerator / tick.denominator
        self.times.flags.writeable = False  # The cache hands the same array to every caller.
        self.seconds = float((index.end_tick - int(ticks[0])) * tick)


def probe(source: Source) -> VideoInfo:
    return VideoInfo(source) if isinstance(source, bytes) else _probe_once(source, version_of(source))


@lru_cache(maxsize=CACHED_FILES)
def _probe_once(path: Path, _version: tuple[int, ...]) -> VideoInfo:
    return VideoInfo(path)


def read_frames(source: Source, info: VideoInfo, positions: Sequence[int], size: tuple[int, int]) -> Video:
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
                pixels = to_rgb(frame.image, size[::-1] if info.is_sideways else size, reformatter)
                frames[slot] = np.flip(pixels.swapaxes(0, 1) if info.is_sideways else pixels, info.flipped_axes)
    return Video(frames, info.times[shown].tolist())

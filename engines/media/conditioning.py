"""The frames that condition a render: cut to its size and rate, and stored without loss. Every call blocks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.framing import Size
from engines.media.items import MediaItem
from engines.media.videos import ROUNDING_SECONDS

Frame = NDArray[np.uint8]
PIXELS_AT_ONCE = 2**26
STORED_FPS = 25
# A video that was trimmed without being encoded again may lack this many frames near its end.
TRIMMED_FRAMES = 8


def frame_rate(video: MediaItem) -> float:
    """The rate at which most frames come, or else the mean. Times are rounded, so it snaps to a usual one."""
    gaps = np.diff(video.times)
    steady = gaps[np.isclose(gaps, np.median(gaps), rtol=0.1, atol=ROUNDING_SECONDS)] if len(gaps) else gaps
    rate = 1 / float(steady.mean()) if len(steady) > 0.8 * len(gaps) else len(video.times) / video.seconds
    usual = min(round(rate), round(rate * 1.001) / 1.001, key=lambda candidate: abs(candidate - rate))
    return round(usual if math.isclose(usual, rate, rel_tol=0.002) else rate, 5)


def is_steady(video: MediaItem) -> bool:
    """Whether each frame follows the last within half a frame of its rate."""
    gaps = np.diff(video.times[:-TRIMMED_FRAMES])
    return bool(np.allclose(gaps, 1 / frame_rate(video), rtol=0.5, atol=ROUNDING_SECONDS))


def played_at(video: MediaItem, fps: float) -> list[int]:
    """The position of the frame that is on screen at each tick."""
    count = max(1, round(video.seconds * fps))
    if math.isclose(fps, frame_rate(video), rel_tol=0.002) and abs(count - len(video.times)) <= TRIMMED_FRAMES:
        return list(range(len(video.times)))
    ticks = np.arange(count) / fps
    return [int(after) - 1 for after in np.searchsorted(video.times, ticks + 2 * ROUNDING_SECONDS, side="right")]


def covering_size(shape: Size, size: Size) -> Size:
    scale = max(size[0] / shape[0], size[1] / shape[1])
    return max(size[0], round(shape[0] * scale)), max(size[1], round(shape[1] * scale))


def cropped(video: MediaItem, positions: Sequence[int], size: Size, warn: Callable[[str], None]) -> Iterator[Frame]:
    """Scaled to cover the size, and cut around the centre."""
    scaled = covering_size(video.size, size)
    left, top = (scaled[0] - size[0]) // 2, (scaled[1] - size[1]) // 2
    batch = max(1, PIXELS_AT_ONCE // math.prod(scaled))
    lost = 0
    for first in range(0, len(positions), batch):
        wanted = positions[first : first + batch]
        decoded = video.read(wanted, scaled)
        lost += int((video.times[list(wanted)] != decoded.timestamps).sum())
        yield from decoded.frames[:, top : top + size[1], left : left + size[0]]
    if lost:
        warn(f"{lost} of its frames are damaged, and repeat the one before.")


def write_lossless(frames: Iterable[Frame], size: Size, path: Path) -> None:
    with av.open(str(path), "w", "matroska") as container:
        stream = container.add_stream("ffv1", rate=STORED_FPS)
        stream.width, stream.height, stream.pix_fmt = *size, "bgr0"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode(None))


def read_lossless(path: Path) -> NDArray[np.uint8]:
    # FFmpeg reads a file that was cut short as far as it goes, and reports nothing.
    with suppress(av.FFmpegError, IndexError), av.open(str(path), format="matroska") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        if frames and len(frames) == round((container.duration or 0) / av.time_base * STORED_FPS):
            return np.stack(frames, dtype=np.uint8)
    raise BadMedia("some of its frames are lost.")

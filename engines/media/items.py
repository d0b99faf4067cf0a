"""An image, a video or a list of frames: measured now, and decoded once its frames are chosen. Every call blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.images import probe_image, read_image
from engines.media.source import Source
from engines.media.videos import Video, VideoInfo, probe, read_frames

Size = tuple[int, int]
Kind = Literal["image", "video"]


@dataclass(frozen=True, eq=False)
class MediaItem:
    kind: Kind
    size: Size
    times: NDArray[np.float64]
    seconds: float
    read: Callable[[Sequence[int], Size], Video]
    """Takes positions in `times`."""
    is_sampled: bool = False
    """The client chose these frames, so fps does not thin them."""
    warnings: Sequence[str] = ()
    info: VideoInfo | None = None
    """What opens the same video again at no cost."""


def open_image(source: Source) -> MediaItem:
    info = probe_image(source)
    warnings = ["only the first frame of this animation was read. Send a GIF as a video."] if info.is_animated else []
    read = partial(_read_images, [source], [0])
    return MediaItem("image", (info.width, info.height), np.zeros(1), 0, read, warnings=warnings)


def open_video(source: Source, known: VideoInfo | None = None) -> MediaItem:
    info = known or probe(source)
    read = partial(read_frames, source, info)
    warnings = []
    if rate := info.assumed_rate:
        warnings.append(
            f"raw MJPEG records no frame rate, so {rate:g} fps was assumed. For another, send an MP4 or AVI."
        )
    return MediaItem("video", (info.width, info.height), info.times, info.seconds, read, warnings=warnings, info=info)


def open_media(source: Source, *, prefer_image: bool = False) -> MediaItem:
    """For a file that comes with no word on what it is. An animated GIF is a video, unless an image is preferred."""
    try:
        image = open_image(source)
    except BadMedia as not_an_image:
        try:
            return open_video(source)
        except BadMedia as not_a_video:
            raise BadMedia(f"it is not readable media. As a video: {not_a_video} As an image: {not_an_image}") from None
    try:
        return open_video(source) if image.warnings and not prefer_image else image
    except BadMedia:
        return image


def open_frames(sources: Sequence[Source], times: Sequence[float], seconds: float) -> MediaItem:
    sizes = []
    for position, source in enumerate(sources):
        try:
            info = probe_image(source)
        except BadMedia as error:
            raise BadMedia(f"frame {position}: {error}") from error
        sizes.append((info.width, info.height))
    warnings = ["the frames differ in size, and all were scaled to the first one's."] if len(set(sizes)) > 1 else []
    return MediaItem("video", sizes[0], np.array(times), seconds, partial(_read_images, sources, times), True, warnings)


def _read_images(sources: Sequence[Source], times: Sequence[float], positions: Sequence[int], size: Size) -> Video:
    frames = np.empty((len(positions), size[1], size[0], 3), np.uint8)
    for slot, position in enumerate(positions):
        frames[slot] = np.asarray(read_image(sources[position], size))
    return Video(frames, [times[position] for position in positions])

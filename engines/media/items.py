"""An image, a video or a list of frames: measured now, and decoded once its frames are chosen. Every call blocks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.animations import AnimationInfo, read_animation
from engines.media.assumptions import video_warnings
from engines.media.framing import Size, letterboxed
from engines.media.images import ImageInfo, image_levels, probe_image, read_image
from engines.media.source import FileType, Source, file_type, has_further_jpegs
from engines.media.videos import ROUNDING_SECONDS, Video, VideoInfo, probe, read_frames

Kind = Literal["image", "video"]
Measures = VideoInfo | AnimationInfo
STILL_TYPES = (FileType.HEIC, FileType.JPEG, FileType.WEBP, FileType.IMAGE)
ONLY_FIRST_FRAME = "only the first frame of this animation was read. For all of them, send it as a video."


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
    info: Measures | None = None
    """What opens the same video again at no cost."""
    is_raw: bool = False
    """It records no times, so source_fps sets them."""


def open_image(source: Source) -> MediaItem:
    info = probe_image(source)
    warnings = [ONLY_FIRST_FRAME] if info.is_animated else []
    return _of_images("image", [source], [info], [0], 0, warnings)


def open_video(source: Source, known: Measures | None = None, source_fps: float | None = None) -> MediaItem:
    """`source_fps` is for a video that records no times."""
    info = known or (AnimationInfo(source) if file_type(source) is FileType.WEBP else probe(source))
    size = info.width, info.height
    if isinstance(info, AnimationInfo):
        return MediaItem("video", size, info.times, info.seconds, partial(read_animation, source, info), info=info)
    is_raw = not info.index.has_clock
    timed = info.at_rate(source_fps) if source_fps and is_raw else info
    read, warnings = partial(read_frames, source, timed), list(video_warnings(timed))
    return MediaItem("video", size, timed.times, timed.seconds, read, warnings=warnings, info=info, is_raw=is_raw)


def open_media(source: Source, *, prefer_image: bool = False, source_fps: float | None = None) -> MediaItem:
    """For a file that may be either. An animated GIF or WebP is a video, unless an image is preferred."""
    kind, as_video = file_type(source), partial(open_video, source, source_fps=source_fps)
    try:
        image = open_image(source)
    except BadMedia as not_an_image:
        try:
            return as_video()
        except BadMedia as not_a_video:
            if kind in STILL_TYPES:
                raise not_an_image from None
            if kind in (FileType.MP4, FileType.VIDEO):
                raise
            raise BadMedia(f"it is not readable media. As a video: {not_a_video} As an image: {not_an_image}") from None
    # Motion JPEG begins like one image.
    if (ONLY_FIRST_FRAME in image.warnings and not prefer_image) or (
        kind is FileType.JPEG and has_further_jpegs(source)
    ):
        with suppress(BadMedia):
            return as_video()
    return image


def open_frames(sources: Sequence[Source], times: Sequence[float], seconds: float) -> MediaItem:
    infos = []
    for position, source in enumerate(sources):
        try:
            infos.append(probe_image(source))
        except BadMedia as error:
            raise BadMedia(f"frame {position}: {error}") from error
    differ = len({(info.width, info.height) for info in infos}) > 1
    warnings = ["the frames differ in size, and all were scaled to fit the first one's."] if differ else []
    return _of_images("video", sources, infos, times, seconds, warnings)


def excerpt(video: MediaItem, start: float, end: float) -> MediaItem:
    """That stretch as a video of its own, which begins at 0."""
    first = max(0, int(np.searchsorted(video.times, start + ROUNDING_SECONDS, side="right")) - 1)
    stop = max(first + 1, int(np.searchsorted(video.times, end - ROUNDING_SECONDS)))

    def read(positions: Sequence[int], size: Size) -> Video:
        shown = video.read([first + position for position in positions], size)
        return Video(shown.frames, [max(0, seconds - start) for seconds in shown.timestamps])

    return replace(
        video, times=(video.times[first:stop] - start).clip(min=0), seconds=end - start, read=read, info=None
    )


def _of_images(
    kind: Kind,
    sources: Sequence[Source],
    infos: Sequence[ImageInfo],
    times: Sequence[float],
    seconds: float,
    warnings: list[str],
) -> MediaItem:
    levels = image_levels(source for source, info in zip(sources, infos, strict=True) if info.is_deep_grey)
    shapes = [info.width / info.height for info in infos]

    def scaled(position: int, size: Size) -> NDArray[np.uint8]:
        return np.asarray(read_image(sources[position], size, levels))

    def read(positions: Sequence[int], size: Size) -> Video:
        frames = np.empty((len(positions), size[1], size[0], 3), np.uint8)
        for slot, position in enumerate(positions):
            frames[slot] = letterboxed(partial(scaled, position), size, shapes[position] / shapes[0])
        return Video(frames, [times[position] for position in positions])

    size, notes = (infos[0].width, infos[0].height), warnings + ([levels.warning] if levels else [])
    if any(info.may_lack_detail for info in infos):
        notes.append("this progressive JPEG has no end marker, so its finest detail may be cut off.")
    return MediaItem(kind, size, np.array(times, np.float64), seconds, read, kind == "video", notes)

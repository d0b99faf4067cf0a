"""Reads an animated WebP as a video, with Pillow, since PyAV's FFmpeg has no decoder for it."""

from collections.abc import Sequence

import numpy as np
from PIL import ImageSequence

from engines.base.errors import BadMedia
from engines.media.containers import IS_AN_IMAGE
from engines.media.images import opened_image, probe_image, upright_rgb
from engines.media.source import Source
from engines.media.videos import Video

# A frame tells how long it lasts only once it is decoded, and a few bytes can stand for a whole canvas.
MOST_PIXELS_IN_ALL = 2**32
# Browsers show a frame that asks for no more than the first for the second, in milliseconds.
TOO_BRIEF, USUAL_DURATION = 10, 100


class AnimationInfo:
    has_sound = False

    def __init__(self, source: Source) -> None:
        still = probe_image(source)
        if not still.is_animated:
            raise BadMedia(IS_AN_IMAGE)
        self.width, self.height = still.width, still.height
        durations = []
        with opened_image(source) as (stored, _):
            if (pixels := getattr(stored, "n_frames", 1) * self.width * self.height) > MOST_PIXELS_IN_ALL:
                cause = f"its frames have {pixels:,} pixels in all, and the most for a WebP is {MOST_PIXELS_IN_ALL:,}."
                raise BadMedia(f"{cause} Convert it to MP4.")
            for frame in ImageSequence.Iterator(stored):
                frame.load()
                durations.append(frame.info["duration"] if frame.info["duration"] > TOO_BRIEF else USUAL_DURATION)
        ticks = np.cumsum([0, *durations]) / 1000
        self.times, self.seconds = ticks[:-1], float(ticks[-1])


def read_animation(source: Source, info: AnimationInfo, positions: Sequence[int], size: tuple[int, int]) -> Video:
    frames = np.empty((len(positions), size[1], size[0], 3), np.uint8)
    with opened_image(source) as (stored, orientation):
        for slot, position in enumerate(positions):
            stored.seek(position)
            frames[slot] = np.asarray(upright_rgb(stored, orientation, size))
    return Video(frames, info.times[list(positions)].tolist())

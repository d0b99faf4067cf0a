"""Makes a job's MP4 from what was rendered. Every call blocks."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from engines.generator.interface import RenderedVideo
from engines.generator.request import GenerationRequest, Shape
from engines.media.conditioning import cropped, played_at
from engines.media.encode import EncoderStopped, encode_mp4
from engines.media.items import open_video
from engines.media.sound import SILENCE, read_sound

ENCODER_TRIES = 3


def write_video(
    request: GenerationRequest, rendered: RenderedVideo, source: Path, destination: Path, warn: Callable[[str], None]
) -> Shape:
    """`source` is read only for an extension. A render is too dear to lose to an encoder that was killed."""
    for _ in range(ENCODER_TRIES - 1):
        with suppress(EncoderStopped):
            return _write(request, rendered, source, destination, warn)
    return _write(request, rendered, source, destination, warn)


def _write(
    request: GenerationRequest, rendered: RenderedVideo, source: Path, destination: Path, warn: Callable[[str], None]
) -> Shape:
    count, height, width, _ = rendered.frames.shape
    fps, extension = request.fps, request.extension
    if extension is None:
        sound = rendered.sound.between(0, count / fps) if rendered.sound else None
        encode_mp4(rendered.frames, fps, destination, sound)
        return Shape(width, height, count)

    video, seam = open_video(source), extension.source_frames / fps
    earlier = cropped(video, played_at(video, fps), (width, height), lambda text: warn(f"video: {text}"))
    earlier_sound, sound = read_sound(source, seam), None
    if earlier_sound or rendered.sound:
        added_sound = (rendered.sound or SILENCE).between(extension.overlap / fps, count / fps)
        sound = np.hstack([(earlier_sound or SILENCE).between(0, seam), added_sound])
    encode_mp4(chain(earlier, rendered.frames[extension.overlap :]), fps, destination, sound)
    return Shape(width, height, extension.source_frames + count - extension.overlap)

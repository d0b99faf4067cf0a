"""Makes a job's files from what was rendered, and stores them."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from app.jobs.inputs import SOURCE
from app.worker.tracking import Tracker
from engines.base.errors import RenderFailed, invalid_output
from engines.generator.interface import Rendered, RenderedVideo
from engines.generator.request import GenerationRequest, Shape
from engines.media.conditioning import cropped, played_at
from engines.media.encode import EncoderStopped, encode_image, encode_mp4
from engines.media.items import open_video
from engines.media.sound import SILENCE, read_sound
from storage.records import Job, Output
from storage.stores import Stores

ENCODER_TRIES = 3


async def store_output(
    stores: Stores, job: Job, request: GenerationRequest, rendered: Rendered, key: str, tracker: Tracker
) -> Output:
    if not isinstance(rendered, RenderedVideo):
        content = await asyncio.to_thread(encode_image, rendered, request.output_format, request.output_compression)
        return Output(key, f"image/{request.output_format}", await stores.blobs.put(key, content))
    _require_all_parts(request, rendered)
    if rendered.action is not None:
        tracker.result["action"] = rendered.action.tolist()
    source = await stores.blobs.path(f"{job.inputs_id}/{SOURCE}") if request.extension else Path()
    with tempfile.NamedTemporaryFile(dir=stores.locations.scratch) as file:
        shape = await asyncio.to_thread(write_video, request, rendered, source, Path(file.name), tracker.warn)
        if shape != request.shape:
            tracker.warn(f"the model made {shape}, which is not what was planned.")
            tracker.result["shape"] = shape
        return Output(key, "video/mp4", await stores.blobs.put(key, Path(file.name)))


def output_key(job: Job, attempt_number: int, index: int) -> str:
    """Each attempt has its own, so that a worker that wakes up late overwrites nothing."""
    suffix = job.request["output_format"] if job.kind == "image" else "mp4"
    return f"{job.id}/{index}{f'-{attempt_number}' if attempt_number > 1 else ''}.{suffix}"


def _require_all_parts(request: GenerationRequest, rendered: RenderedVideo) -> None:
    options = request.extra_params
    for name, is_missing in (
        ("frames", not len(rendered.frames)),
        ("sound", options.generate_sound and rendered.sound is None),
        ("action", options.action_mode and rendered.action is None),
    ):
        if is_missing:
            raise RenderFailed("engine_error", f"The engine returned no {name}. The server's log may have the cause.")
    if rendered.action is not None and not np.isfinite(rendered.action).all():
        raise invalid_output("actions")


def write_video(
    request: GenerationRequest, rendered: RenderedVideo, source: Path, destination: Path, warn: Callable[[str], None]
) -> Shape:
    """Blocks. `source` is read only for an extension. A render is too dear to lose to an encoder that was killed."""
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

    video, seam = open_video(source, source_fps=extension.source_fps), extension.source_frames / fps
    earlier = cropped(video, played_at(video, fps), (width, height), lambda text: warn(f"video: {text}"))
    earlier_sound, sound = read_sound(source, seam), None
    if earlier_sound or rendered.sound:
        added_sound = (rendered.sound or SILENCE).between(extension.overlap / fps, count / fps)
        sound = np.hstack([(earlier_sound or SILENCE).between(0, seam), added_sound])
    encode_mp4(chain(earlier, rendered.frames[extension.overlap :]), fps, destination, sound)
    return Shape(width, height, extension.source_frames + count - extension.overlap)

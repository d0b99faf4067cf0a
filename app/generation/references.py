"""Fetches and measures the files that a video request names, and cuts from them what the render takes."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.generation.action_files import read_actions
from app.jobs.inputs import IMAGE, SOURCE, video_file
from app.media.reader import MediaReader, media_errors_for
from app.schemas.generation import REFERENCES, VideoBody
from app.schemas.options import ActionOptions
from app.schemas.references import as_url
from engines.base.errors import BadMedia
from engines.base.validation import given_twice, validate
from engines.generator.grid import Size
from engines.generator.request import REFERENCE, GenerationRequest
from engines.media.conditioning import cropped, write_lossless
from engines.media.encode import encode_image
from engines.media.items import MediaItem, open_media, open_video
from engines.media.source import Source, open_source
from engines.media.videos import Video

MAX_ACTION_FILE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Reference:
    param: str
    file: Source
    media: MediaItem
    has_sound: bool = False
    """Looked for only in the source of an edit or an extension."""

    @property
    def is_video(self) -> bool:
        return self.media.kind == "video"

    @property
    def frame_count(self) -> int:
        return len(self.media.times)


@dataclass(frozen=True)
class Excerpt:
    """The frames of a reference that a render takes."""

    reference: Reference
    positions: Sequence[int]
    size: Size

    def as_image(self) -> bytes:
        """Whole, since the engine scales an image itself."""
        return encode_image(Image.fromarray(self.as_pixels([])[0]), "png")

    def as_pixels(self, warnings: list[str]) -> NDArray[np.uint8]:
        """What `as_image` or `as_video` would store."""
        param, media = self.reference.param, self.reference.media
        with media_errors_for(param):
            if not self.reference.is_video:
                return media.read(self.positions, media.size).frames
            frames = cropped(media, self.positions, self.size, lambda text: warnings.append(f"{param}: {text}"))
            return np.stack(list(frames))

    def as_video(self, path: Path, warnings: list[str]) -> Path:
        param, media = self.reference.param, self.reference.media
        with media_errors_for(param):
            frames = cropped(media, self.positions, self.size, lambda text: warnings.append(f"{param}: {text}"))
            write_lossless(frames, self.size, path)
        return path


@asynccontextmanager
async def open_reference(
    reader: MediaReader, param: str, given: Path | str, source_fps: float | None = None
) -> AsyncIterator[Reference]:
    opener = open_video if param == "video" else partial(open_media, prefer_image=param in REFERENCES[:3])
    async with reader.fetching() as fetch:
        with media_errors_for(param):
            file = await fetch(given) if isinstance(given, str) else given
            media = await reader.open(partial(opener, file, source_fps=source_fps))
        yield Reference(param, file, media, param == "video" and media.info is not None and media.info.has_sound)


def reference_to(param: str, pixels: NDArray[np.uint8]) -> Reference:
    size = pixels.shape[1], pixels.shape[0]
    return Reference(param, b"", MediaItem("image", size, np.zeros(1), 0, lambda *_: Video(pixels[None], [0])))


def write_inputs(
    request: GenerationRequest, excerpts: Mapping[str, Excerpt], folder: Path, warnings: list[str]
) -> dict[str, Source]:
    """The job's input files, by name. Blocks."""
    files: dict[str, Source] = {
        video_file(name): excerpts[name].as_video(folder / name, warnings) for name in request.videos
    }
    if request.has_reference:
        files[IMAGE] = excerpts[REFERENCE].as_image()
    if request.extension:
        files[SOURCE] = excerpts[REFERENCE].reference.file
    return files


async def with_action_file(body: VideoBody, upload: Path | None, reader: MediaReader) -> VideoBody:
    """With the rows of the file that it uploads or names as its `action`."""
    if body.action or (upload and body.action_path is not None):
        raise given_twice("action")
    async with reader.fetching() as fetch:
        with media_errors_for("action" if upload else body.param_of("action_path")):
            file = upload or await fetch(as_url(body.action_path or ""))
            return body.model_copy(update={"action": await reader.run(partial(_read_action, file))})


def _read_action(source: Source) -> list[list[float]] | None:
    with open_source(source) as file:
        content = file.read(MAX_ACTION_FILE_BYTES + 1)
    if len(content) > MAX_ACTION_FILE_BYTES:
        raise BadMedia(f"the file is over {MAX_ACTION_FILE_BYTES:,} bytes. Send only the actions of this render.")
    return validate(ActionOptions, {"action": read_actions(content)}).action

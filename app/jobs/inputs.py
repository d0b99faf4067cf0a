"""What a job's render starts from, as files beside its outputs."""

import asyncio

from engines.base.errors import BadMedia, RenderFailed
from engines.generator.interface import Inputs
from engines.generator.request import GenerationRequest
from engines.media.conditioning import played_at, read_lossless
from engines.media.images import read_image
from engines.media.items import open_video
from storage.blobs import BlobStore

IMAGE = "reference.png"
SOURCE = "source"


def video_file(name: str) -> str:
    return f"{name}.mkv"


def files_of(request: GenerationRequest) -> list[str]:
    return [*[IMAGE] * request.has_reference, *map(video_file, request.videos), *[SOURCE] * bool(request.extension)]


async def load_inputs(blobs: BlobStore, job_id: str, request: GenerationRequest) -> Inputs:
    def load() -> Inputs:
        if extension := request.extension:
            source = open_video(paths[SOURCE], source_fps=extension.source_fps)
            if len(played_at(source, request.fps)) < extension.source_frames:
                raise BadMedia("some of its frames are lost.")
        image = read_image(paths[IMAGE]) if request.has_reference else None
        return Inputs(image, {name: read_lossless(paths[video_file(name)]) for name in request.videos})

    try:
        paths = {name: await blobs.path(f"{job_id}/{name}") for name in files_of(request)}
        return await asyncio.to_thread(load)
    except FileNotFoundError as error:
        raise RenderFailed("content_missing", "Its inputs are no longer in the blob store. Submit it again.") from error
    except BadMedia as error:
        raise RenderFailed("content_damaged", "Its stored inputs are damaged. Submit it again.") from error

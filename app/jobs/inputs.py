"""What a job's render starts from, as files beside its outputs."""

import asyncio

from engines.generator.interface import Inputs
from engines.generator.request import GenerationRequest
from engines.media.pictures import read_picture
from engines.media.reels import read_reel
from storage.blobs import BlobStore

PICTURE = "reference.png"
SOURCE = "source"


def clip_file(name: str) -> str:
    return f"{name}.mkv"


def files_of(request: GenerationRequest) -> list[str]:
    return [*[PICTURE] * request.has_reference, *map(clip_file, request.clips), *[SOURCE] * bool(request.extension)]


async def load_inputs(blobs: BlobStore, job_id: str, request: GenerationRequest) -> Inputs:
    paths = {name: await blobs.path(f"{job_id}/{name}") for name in files_of(request)}

    def load() -> Inputs:
        picture = read_picture(paths[PICTURE]) if request.has_reference else None
        return Inputs(picture, {name: read_reel(paths[clip_file(name)]) for name in request.clips})

    return await asyncio.to_thread(load)

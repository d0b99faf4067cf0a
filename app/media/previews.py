"""A video's thumbnail and sprite sheet, made when they are first asked for and then kept."""

from contextlib import suppress
from functools import partial
from typing import Literal

from app.core.errors import ApiError
from app.core.outages import suppress_outages
from app.jobs.service import JobService, output_of
from app.media.reader import MediaReader
from engines.base.errors import BadMedia
from engines.media.previews import is_whole, spritesheet, thumbnail
from storage.blobs import BlobStore
from storage.faults import Damaged
from storage.records import Job, Output

Variant = Literal["video", "thumbnail", "spritesheet"]
MAKERS = {"thumbnail": (thumbnail, "webp", "image/webp"), "spritesheet": (spritesheet, "jpg", "image/jpeg")}


async def variant_of(job: Job, variant: Variant, jobs: JobService, blobs: BlobStore, reader: MediaReader) -> Output:
    """For use within `jobs.reading`."""
    video = output_of(job)
    if variant == "video":
        return video
    make, suffix, media_type = MAKERS[variant]
    key = f"{job.id}/{variant}.{suffix}"
    with suppress(FileNotFoundError):
        if is_whole(kept := await blobs.read(key)):
            return Output(key, media_type, len(kept))
    try:
        preview = await reader.run(partial(make, await blobs.path(video.key, video.size)))
    except BadMedia as error:
        raise Damaged("it cannot be decoded") from error
    try:
        return Output(key, media_type, await blobs.put(key, preview))
    finally:
        try:
            await jobs.get(job.kind, job.id)
        except ApiError:  # It was deleted meanwhile.
            with suppress_outages():
                await blobs.delete_all(job.id)
            raise

"""A video's thumbnail and sprite sheet, made when they are first asked for and then kept."""

from contextlib import suppress
from functools import partial
from typing import Literal

from app.errors import ApiError
from app.http.content import content_missing
from app.jobs.service import JobService, output_of
from app.media import MediaReader
from engines.media.errors import BadMedia
from engines.media.previews import spritesheet, thumbnail
from storage.blobs import BlobStore
from storage.records import Job, Output

Variant = Literal["video", "thumbnail", "spritesheet"]
MAKERS = {"thumbnail": (thumbnail, "webp", "image/webp"), "spritesheet": (spritesheet, "jpg", "image/jpeg")}


async def variant_of(job: Job, variant: Variant, jobs: JobService, blobs: BlobStore, reader: MediaReader) -> Output:
    video = output_of(job)
    if variant == "video":
        return video
    make, suffix, media_type = MAKERS[variant]
    key = f"{job.id}/{variant}.{suffix}"
    with suppress(FileNotFoundError):
        return Output(key, media_type, await blobs.size(key))
    try:
        size = await blobs.put(key, await reader.run(partial(make, await blobs.path(video.key))))
        await jobs.get(job.kind, job.id)
    except (BadMedia, FileNotFoundError) as error:
        raise content_missing() from error
    except ApiError:  # It was deleted meanwhile.
        await blobs.delete_all(job.id)
        raise
    return Output(key, media_type, size)

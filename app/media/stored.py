"""Finds stored renders, their previews and uploads, by id or by their content URL, with no HTTP request."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, cast, get_args
from urllib.parse import parse_qsl, urlsplit

from app.access.caller import caller
from app.access.links import Links
from app.core.errors import DO_NOT_RETRY, ApiError, naming_losses
from app.jobs.service import JobService, output_of
from app.media.files import FileService, Result, Use
from app.media.reader import MediaReader
from engines.base.errors import BadMedia
from engines.media.previews import is_whole, spritesheet, thumbnail
from storage.blobs import BlobStore
from storage.faults import Damaged
from storage.files import ID_PREFIX
from storage.records import Job, Output

Variant = Literal["video", "thumbnail", "spritesheet"]
MAKERS = {"thumbnail": (thumbnail, "webp", "image/webp"), "spritesheet": (spritesheet, "jpg", "image/jpeg")}
CONTENT_PATH = re.compile(
    r"(?:^|/)(v1/(?:videos/(video_\w+)/content|images/(image_\w+)/content/(\d{1,4})|files/(file-\w+)/content))$",
    re.ASCII,
)
LONGEST_URL = 4096


@dataclass
class StoredMedia:
    jobs: JobService
    files: FileService
    blobs: BlobStore
    links: Links
    reader: MediaReader

    async def find(self, location: str) -> Path | None:
        """None for what lies elsewhere."""
        return await self.using(location, lambda blob: self.blobs.path(blob.key, blob.size))

    async def using(self, location: str, use: Use[Result]) -> Result | None:
        """What `use` makes of its blob."""
        try:
            with naming_losses():
                if location.startswith(ID_PREFIX):
                    return await self.files.using(location, use)
                if location.startswith("video_"):
                    return await self._content(await self.jobs.get("video", location), use)
                if location.startswith("image_"):
                    return await self._only_image(await self.jobs.get("image", location), use)
                return await self._by_url(location, use) if len(location) <= LONGEST_URL else None
        except ApiError as error:
            raise BadMedia(str(error)) from error

    async def _only_image(self, job: Job, use: Use[Result]) -> Result:
        if (count := len(job.outputs)) > 1:
            raise BadMedia(f"this id stands for {count} images. Send the URL of one.")
        return await self._content(job, use)

    async def _by_url(self, location: str, use: Use[Result]) -> Result | None:
        try:
            url = urlsplit(location.strip())
        except ValueError:
            return None
        if url.scheme not in ("", "http", "https") or not (found := CONTENT_PATH.search(url.path)):
            return None
        path, video_id, image_id, index, file_id = found.groups()
        query, asking = dict(parse_qsl(url.query)), caller.get()
        # Whoever holds a signed URL may download its content, and so may ask about it.
        is_signed = self.links.signed_until(f"/{path}", query) >= time.time()
        token = caller.set(replace(asking, linked_job=video_id or image_id or file_id) if is_signed else asking)
        try:
            if file_id:
                return await use((await self.files.get(file_id)).blob)
            job = await self.jobs.get("video" if video_id else "image", video_id or image_id)
        except ApiError:
            # Ids are unique, so ours are known under any host name. An unknown one may be another server's.
            if url.netloc and not self.links.is_own_host(url.netloc):
                return None
            raise
        else:
            return await self._content(job, use, query.get("variant", "video"), int(index or 0))
        finally:
            caller.reset(token)

    async def _content(self, job: Job, use: Use[Result], variant: str = "video", index: int = 0) -> Result:
        if variant not in get_args(Variant):
            raise BadMedia(f"its variant should be one of: {', '.join(get_args(Variant))}.")
        async with self.jobs.reading(job):
            is_video = job.kind == "video"
            output = await self.variant_of(job, cast(Variant, variant)) if is_video else output_of(job, index)
            return await use(output)

    async def preview(self, job: Job) -> bytes:
        """As WebP: what the model now predicts, or else the last that it did. Of a completed job, its thumbnail."""
        takes = [take for take in (await self.jobs.snapshot(job)).takes if not take.finished]
        render = min(takes, key=lambda take: take.status != "in_progress", default=job)
        if not render.refinement:  # Between its takes, no worker has it.
            await self.jobs.await_preview(render)
        with suppress(FileNotFoundError):
            if not job.finished:
                return await self.blobs.read(render.preview_key)
        if (job := await self.jobs.get(job.kind, job.id)).finished:
            return await self.blobs.read((await self.variant_of(job, "thumbnail")).key)
        message = "There is no preview yet. One is made while the video denoises, if the guardrails let it be seen."
        raise ApiError(409, "preview_not_ready", message, "variant", DO_NOT_RETRY)

    async def variant_of(self, job: Job, variant: Variant) -> Output:
        """For use within `jobs.reading`. An image is made when it is first asked for, and then kept."""
        video = output_of(job)
        if variant == "video":
            return video
        make, suffix, media_type = MAKERS[variant]
        key = f"{job.id}/{variant}.{suffix}"
        with suppress(FileNotFoundError):
            if is_whole(kept := await self.blobs.read(key)):
                return Output(key, media_type, len(kept))
        try:
            preview = await self.reader.run(partial(make, await self.blobs.path(video.key, video.size)))
        except BadMedia as error:
            raise Damaged("it cannot be decoded") from error
        try:
            return Output(key, media_type, await self.blobs.put(key, preview))
        finally:
            try:
                await self.jobs.get(job.kind, job.id)
            except ApiError:  # It was deleted meanwhile.
                await self.blobs.discard(job.id)
                raise

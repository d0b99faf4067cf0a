"""Finds the renders and uploads that a request names, by id or by their content URL, with no HTTP request."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args
from urllib.parse import parse_qsl, urlsplit

from app.access.caller import caller
from app.access.links import Links
from app.core.errors import ApiError, naming_losses
from app.jobs.service import JobService, output_of
from app.media.files import FileService
from app.media.previews import Variant
from engines.base.errors import BadMedia
from storage.blobs import BlobStore
from storage.files import ID_PREFIX
from storage.records import Job, Output

CONTENT_PATH = re.compile(
    r"(?:^|/)(v1/(?:videos/(video_\w+)/content|images/(image_\w+)/content/(\d{1,4})|files/(file-\w+)/content))$",
    re.ASCII,
)
LONGEST_URL = 4096


class StoredMedia:
    def __init__(
        self,
        jobs: JobService,
        files: FileService,
        blobs: BlobStore,
        links: Links,
        variant_of: Callable[[Job, Variant], Awaitable[Output]],
    ) -> None:
        self._jobs = jobs
        self._files = files
        self._blobs = blobs
        self._links = links
        self._variant_of = variant_of

    async def find(self, location: str) -> Path | None:
        """None for what lies elsewhere."""
        try:
            with naming_losses():
                if location.startswith(ID_PREFIX):
                    return await self._files.find(location)
                if location.startswith("video_"):
                    return await self._content(await self._jobs.get("video", location))
                return await self._by_url(location) if len(location) <= LONGEST_URL else None
        except ApiError as error:
            raise BadMedia(str(error)) from error

    async def _by_url(self, location: str) -> Path | None:
        try:
            url = urlsplit(location.strip())
        except ValueError:
            return None
        if url.scheme not in ("", "http", "https") or not (found := CONTENT_PATH.search(url.path)):
            return None
        path, video_id, image_id, index, file_id = found.groups()
        query, asking = dict(parse_qsl(url.query)), caller.get()
        # Whoever holds a signed URL may download its content, and so may ask about it.
        is_signed = self._links.is_valid(f"/{path}", query)
        token = caller.set(replace(asking, linked_job=video_id or image_id) if is_signed else asking)
        try:
            try:
                if file_id:
                    file = await self._files.get(file_id)
                    return await self._blobs.path(file.key, file.size)
                job = await self._jobs.get("video" if video_id else "image", video_id or image_id)
            except ApiError:
                # Ids are unique, so ours are known under any host name. An unknown one may be another server's.
                if url.netloc and not self._links.is_own_host(url.netloc):
                    return None
                raise
            return await self._content(job, query.get("variant", "video"), int(index or 0))
        finally:
            caller.reset(token)

    async def _content(self, job: Job, variant: str = "video", index: int = 0) -> Path:
        if variant not in get_args(Variant):
            raise BadMedia(f"its variant should be one of: {', '.join(get_args(Variant))}.")
        async with self._jobs.reading(job):
            output = (
                await self._variant_of(job, cast(Variant, variant)) if job.kind == "video" else output_of(job, index)
            )
            return await self._blobs.path(output.key, output.size)

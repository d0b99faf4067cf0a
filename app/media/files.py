"""Videos and images that are uploaded once and then named by their id."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from app.access.caller import caller
from app.core.errors import ApiError
from engines.base.errors import BadMedia
from engines.media.items import MediaItem
from storage.blobs import BlobStore
from storage.files import CONTENT, ID_PREFIX, FileStore, StoredFile
from storage.records import Output, new_id

Result = TypeVar("Result")
Use = Callable[[Output], Awaitable[Result]]


class FileService:
    def __init__(self, files: FileStore, blobs: BlobStore) -> None:
        self._files = files
        self._blobs = blobs

    async def add(
        self, upload: Path, filename: str, purpose: str, media: MediaItem, keep_seconds: int | None
    ) -> StoredFile:
        now = time.time()
        file = StoredFile(
            id=new_id(ID_PREFIX),
            filename=filename,
            purpose=purpose,
            size=(await asyncio.to_thread(upload.stat)).st_size,
            kind=media.kind,
            width=media.size[0],
            height=media.size[1],
            seconds=round(media.seconds, 3) if media.kind == "video" else None,
            created_at=now,
            expires_at=keep_seconds and now + keep_seconds,
            owner=caller.get().owner,
        )
        async with self._blobs.storing(file.id, {CONTENT: upload}):
            await asyncio.to_thread(self._files.add, file)
        return file

    async def get(self, file_id: str) -> StoredFile:
        if file := await self._own(file_id):
            return file
        raise ApiError(404, "file_not_found", f"There is {_no_such(file_id)}", "file_id")

    async def using(self, file_id: str, use: Use[Result]) -> Result:
        """For a request that names the file as its media."""
        if file := await self._own(file_id):
            with suppress(FileNotFoundError):
                return await use(file.blob)
        raise BadMedia(f"there is {_no_such(file_id)}")

    async def page(self, purpose: str | None, after: str | None, limit: int, newest_first: bool) -> list[StoredFile]:
        return await asyncio.to_thread(self._files.page, caller.get().sees, purpose, after, limit, newest_first)

    async def delete(self, file: StoredFile) -> None:
        await asyncio.to_thread(self._files.delete, file.id)
        await self._blobs.discard(file.id)

    async def _own(self, file_id: str) -> StoredFile | None:
        file = await asyncio.to_thread(self._files.get, file_id)
        return file if file and caller.get().may_use(file.id, file.owner) else None


def _no_such(file_id: str) -> str:
    return f"no file '{file_id[:100]}'. Check the id; it may have been deleted, or have expired."

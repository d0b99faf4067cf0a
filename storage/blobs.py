"""The content of jobs and uploads, under keys of the form `<job or file id>/<name>`."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from obstore.store import LocalStore

CHUNK_BYTES = 256 * 1024


class BlobStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._store = LocalStore(root, mkdir=True, automatic_cleanup=True)

    async def put(self, key: str, content: bytes | Path) -> int:
        """Store the content whole, sync it to disk, and return its size."""
        await asyncio.to_thread(self._put_durably, key, content)
        return await self.size(key)

    def path(self, key: str) -> Path:
        """For readers that seek."""
        return self._root / key

    async def size(self, key: str) -> int:
        """Raises FileNotFoundError, as do `read` and `stream`."""
        return (await self._store.head_async(key))["size"]

    async def read(self, key: str) -> bytes:
        result = await self._store.get_async(key)
        return bytes(await result.bytes_async())

    async def stream(self, key: str, start: int, stop: int) -> AsyncIterator[bytes]:
        result = await self._store.get_async(key, options={"range": (start, stop)})
        return aiter(result.stream(min_chunk_size=CHUNK_BYTES))

    async def delete_all(self, owner_id: str) -> None:
        # The gateway and the worker may both be clearing up after the same job.
        with suppress(FileNotFoundError):
            for blob in await self._store.list(owner_id).collect_async():
                with suppress(FileNotFoundError):
                    await self._store.delete_async(blob["path"])

    def _put_durably(self, key: str, content: bytes | Path) -> None:
        self._store.put(key, content)
        # obstore renames atomically but never syncs.
        path = self.path(key)
        for entry in (path, path.parent, self._root):
            descriptor = os.open(entry, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

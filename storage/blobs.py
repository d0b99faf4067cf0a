"""The content of jobs and uploads, under keys of the form `<job or file id>/<name>`, in a folder or a bucket."""

import asyncio
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from obstore.store import LocalStore, ObjectStore

from storage.buckets import open_bucket
from storage.faults import Damaged

Result = TypeVar("Result")

THREADS = 16
CHUNK_BYTES = 256 * 1024
# A copy that was used this lately may still be in use.
COPY_SECONDS = 3600


class BlobStore:
    """Calls on a key that is not there raise FileNotFoundError. Given the `size` that was stored, they raise Damaged
    if it has another.
    """

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        # Its own, so that a slow store never holds up calls to the database.
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="blobs")

    async def put(self, key: str, content: bytes | Path) -> int:
        """Store the content whole and durably, and return its size."""
        await self._in_thread(partial(self._put, key, content))
        return await self.size(key)

    async def path(self, key: str, size: int | None = None) -> Path:
        """A file with its content, for readers that seek."""
        raise NotImplementedError

    async def size(self, key: str, size: int | None = None) -> int:
        return _checked((await self._store.head_async(key))["size"], size)

    async def read(self, key: str, size: int | None = None) -> bytes:
        result = await self._store.get_async(key)
        _checked(result.meta["size"], size)
        return bytes(await result.bytes_async())

    async def stream(self, key: str, start: int, stop: int) -> AsyncIterator[bytes]:
        result = await self._store.get_async(key, options={"range": (start, stop)})
        return aiter(result.stream(min_chunk_size=CHUNK_BYTES))

    async def ids(self) -> list[str]:
        """Of the jobs and files that have content."""
        return list((await self._store.list_with_delimiter_async())["common_prefixes"])

    async def delete(self, key: str) -> None:
        # The gateway and the worker may both be clearing up after the same job.
        with suppress(FileNotFoundError):
            await self._store.delete_async(key)

    async def delete_all(self, owner_id: str) -> None:
        with suppress(FileNotFoundError):
            for blob in await self._store.list(owner_id).collect_async():
                await self.delete(blob["path"])

    def tidy(self) -> None:
        """Removes the files that are no blobs and are no longer needed. Blocks."""
        raise NotImplementedError

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def _put(self, key: str, content: bytes | Path) -> None:
        self._store.put(key, content, max_concurrency=4)


class FolderStore(BlobStore):
    def __init__(self, root: Path) -> None:
        super().__init__(LocalStore(root, mkdir=True))
        self._root = root

    async def path(self, key: str, size: int | None = None) -> Path:
        await self.size(key, size)
        return self._root / key

    async def delete_all(self, owner_id: str) -> None:
        await self._in_thread(partial(shutil.rmtree, self._root / owner_id, ignore_errors=True))

    def tidy(self) -> None:
        """obstore writes to `name#N` first, and a crash leaves that behind."""
        _remove_old(list(self._root.glob("*/*#[0-9]*")))

    def _put(self, key: str, content: bytes | Path) -> None:
        super()._put(key, content)
        # obstore renames atomically but never syncs.
        path = self._root / key
        for entry in (path, path.parent, self._root):
            descriptor = os.open(entry, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class BucketStore(BlobStore):
    def __init__(self, url: str, copies: Path) -> None:
        super().__init__(open_bucket(url))
        self._copies = copies
        self._downloads: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def path(self, key: str, size: int | None = None) -> Path:
        """A key's content never changes, so a copy stays good. Its access time says when it was last used."""
        copy = self._copies / f"copy-{key.replace('/', '-')}"
        async with self._downloads.setdefault(key, asyncio.Lock()):
            await self._in_thread(partial(self._copy, key, copy, size))
        return copy

    async def delete_all(self, owner_id: str) -> None:
        for copy in await asyncio.to_thread(lambda: list(self._copies.glob(f"copy-{owner_id}-*"))):
            await asyncio.to_thread(copy.unlink, missing_ok=True)
        await super().delete_all(owner_id)

    def tidy(self) -> None:
        _remove_old(list(self._copies.glob("copy-*")))

    def _copy(self, key: str, copy: Path, size: int | None) -> None:
        with suppress(FileNotFoundError):
            if size in (None, (status := copy.stat()).st_size):
                return os.utime(copy, ns=(time.time_ns(), status.st_mtime_ns))
        result = self._store.get(key)
        _checked(result.meta["size"], size)
        unfinished = copy.with_name(f"partial-{secrets.token_hex(8)}")
        try:
            with unfinished.open("wb") as file:
                file.writelines(result.stream(min_chunk_size=CHUNK_BYTES))
            unfinished.rename(copy)
        finally:
            unfinished.unlink(missing_ok=True)


def _checked(found: int, stored: int | None) -> int:
    if stored not in (None, found):
        raise Damaged(f"it has {found:,} bytes, where {stored:,} were stored")
    return found


def _remove_old(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            if max(path.stat().st_atime, path.stat().st_mtime) < time.time() - COPY_SECONDS:
                path.unlink()

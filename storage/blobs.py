"""The content of jobs and uploads, under keys of the form `<job or file id>/<name>`, in a folder or on S3."""

import asyncio
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from weakref import WeakValueDictionary

from obstore.exceptions import BaseError as StoreError
from obstore.store import LocalStore, S3Store

from storage.faults import StorageUnusable

CHUNK_BYTES = 256 * 1024
# A copy that was used this lately may still be in use.
COPY_SECONDS = 3600


class BlobStore:
    """Calls on a key that is not there raise FileNotFoundError."""

    def __init__(self, store: LocalStore | S3Store) -> None:
        self._store = store

    async def put(self, key: str, content: bytes | Path) -> int:
        """Store the content whole and durably, and return its size."""
        await asyncio.to_thread(self._put, key, content)
        return await self.size(key)

    async def path(self, key: str) -> Path:
        """A file with its content, for readers that seek."""
        raise NotImplementedError

    async def size(self, key: str) -> int:
        return (await self._store.head_async(key))["size"]

    async def read(self, key: str) -> bytes:
        result = await self._store.get_async(key)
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

    def _put(self, key: str, content: bytes | Path) -> None:
        self._store.put(key, content, max_concurrency=4)


class FolderStore(BlobStore):
    def __init__(self, root: Path) -> None:
        super().__init__(LocalStore(root, mkdir=True))
        self._root = root

    async def path(self, key: str) -> Path:
        await self.size(key)
        return self._root / key

    async def delete_all(self, owner_id: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self._root / owner_id, ignore_errors=True)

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
    """Takes its endpoint and credentials from the usual AWS_* variables."""

    def __init__(self, url: str, copies: Path) -> None:
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT") or ""
        try:
            store = S3Store.from_url(
                url,
                # The default limit of 30 s is on a whole download, which a slow client or a large file exceeds.
                client_options={"allow_http": endpoint.startswith("http:"), "timeout": "6h", "read_timeout": "30s"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )
        except (StoreError, ValueError) as error:
            raise StorageUnusable(f"Cannot use {url}: {str(error).splitlines()[0]}") from error
        super().__init__(store)
        self._copies = copies
        self._downloads: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def path(self, key: str) -> Path:
        """A key's content never changes, so a copy stays good. Its access time says when it was last used."""
        copy = self._copies / f"copy-{key.replace('/', '-')}"
        async with self._downloads.setdefault(key, asyncio.Lock()):
            await asyncio.to_thread(self._copy, key, copy)
        return copy

    async def delete_all(self, owner_id: str) -> None:
        for copy in await asyncio.to_thread(lambda: list(self._copies.glob(f"copy-{owner_id}-*"))):
            await asyncio.to_thread(copy.unlink, missing_ok=True)
        await super().delete_all(owner_id)

    def tidy(self) -> None:
        _remove_old(list(self._copies.glob("copy-*")))

    def _copy(self, key: str, copy: Path) -> None:
        with suppress(FileNotFoundError):
            return os.utime(copy, ns=(time.time_ns(), copy.stat().st_mtime_ns))
        partial = copy.with_name(f"partial-{secrets.token_hex(8)}")
        try:
            with partial.open("wb") as file:
                file.writelines(self._store.get(key).stream(min_chunk_size=CHUNK_BYTES))
            partial.rename(copy)
        finally:
            partial.unlink(missing_ok=True)


def _remove_old(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            if max(path.stat().st_atime, path.stat().st_mtime) < time.time() - COPY_SECONDS:
                path.unlink()

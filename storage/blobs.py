"""The content of jobs and uploads, under keys of the form `<job or file id>/<name>`, in a folder or a bucket."""

import asyncio
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from obstore.exceptions import BaseError as StoreError
from obstore.store import LocalStore, ObjectStore, from_url

from storage.faults import SUSPECTS, Damaged, StorageUnusable, cause_of, outage_of
from storage.records import Output

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

THREADS = 16
CHUNK_BYTES = 256 * 1024
# A copy that was used this lately may still be in use.
COPY_SECONDS = 3600
# The most that S3 copies in one request.
MAX_COPIED_BYTES = 5 * 10**9

Content = bytes | Path | Output
"""The last is another blob."""


class BlobStore:
    """Calls on a key that is not there raise FileNotFoundError. Given the `size` that was stored, they raise Damaged
    if it has another.
    """

    def __init__(self, store: ObjectStore, folder: Path, leftovers: str) -> None:
        """`leftovers` matches the files in `folder` that are no blobs."""
        self._store = store
        self._folder = folder
        self._leftovers = leftovers
        # Its own, so that a slow store never holds up calls to the database.
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="blobs")

    async def put(self, key: str, content: bytes | Path) -> int:
        """Store the content whole and durably, and return its size."""
        await self._in_thread(self._put, key, content)
        return await self.size(key)

    async def copy(self, original: Output, key: str) -> None:
        """Within the store where it can, so that hours of video pass through no gateway."""
        if await self.size(original.key, original.size) <= MAX_COPIED_BYTES:
            await self._store.copy_async(original.key, key)
        else:
            await self.put(key, await self.path(original.key))

    @asynccontextmanager
    async def storing(self, owner_id: str, files: Mapping[str, Content]) -> AsyncIterator[None]:
        """For a block that records them. They are removed if it fails."""
        try:
            for name, content in files.items():
                key = f"{owner_id}/{name}"
                await (self.copy(content, key) if isinstance(content, Output) else self.put(key, content))
            yield
        except Exception as error:
            # A database that was lost while it committed may have the record. If not, the sweep takes the files.
            if outage_of(error) != "database_unavailable":
                await self.discard(owner_id)
            raise

    async def discard(self, *owner_ids: str) -> None:
        """For files whose records are gone. The sweep takes what an outage leaves."""
        with suppress(*SUSPECTS):
            for owner_id in owner_ids:
                await self.delete_all(owner_id)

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

    async def digest(self, key: str) -> str:
        """The SHA-256 of what the store gives back."""
        digest = hashlib.sha256()
        async for chunk in (await self._store.get_async(key)).stream(min_chunk_size=CHUNK_BYTES):
            digest.update(chunk)
        return digest.hexdigest()

    async def ids(self) -> list[str]:
        """Of the jobs and files that have content."""
        return list((await self._store.list_with_delimiter_async())["common_prefixes"])

    async def keys(self, owner_id: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [blob["path"] for blob in await self._store.list(owner_id).collect_async()]
        return []

    async def delete(self, key: str) -> None:
        # The gateway and the worker may both be clearing up after the same job.
        with suppress(FileNotFoundError):
            await self._store.delete_async(key)

    async def delete_all(self, owner_id: str) -> None:
        for key in await self.keys(owner_id):
            await self.delete(key)

    def tidy(self) -> None:
        """Removes the leftovers that are no longer needed. Blocks."""
        for path in list(self._folder.glob(self._leftovers)):
            with suppress(FileNotFoundError):
                if max(path.stat().st_atime, path.stat().st_mtime) < time.time() - COPY_SECONDS:
                    path.unlink()

    async def _in_thread(self, work: Callable[..., None], *args: object) -> None:
        await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    def _put(self, key: str, content: bytes | Path) -> None:
        self._store.put(key, content, max_concurrency=4)


class FolderStore(BlobStore):
    def __init__(self, root: Path) -> None:
        # obstore writes to `name#N` first, and a crash leaves that behind.
        super().__init__(LocalStore(root, mkdir=True), root, leftovers="*/*#[0-9]*")

    async def path(self, key: str, size: int | None = None) -> Path:
        await self.size(key, size)
        return self._folder / key

    async def delete_all(self, owner_id: str) -> None:
        await self._in_thread(partial(shutil.rmtree, self._folder / owner_id, ignore_errors=True))

    async def copy(self, original: Output, key: str) -> None:
        await self._in_thread(self._link, await self.path(original.key, original.size), key)

    def _link(self, original: Path, key: str) -> None:
        """A blob never changes, so a second name for it will do."""
        (path := self._folder / key).parent.mkdir(exist_ok=True)
        try:
            path.hardlink_to(original)
        except OSError:  # Not every file system has them.
            super()._put(key, original)
        self._sync(path)

    def _put(self, key: str, content: bytes | Path) -> None:
        super()._put(key, content)
        self._sync(self._folder / key)  # obstore renames atomically but never syncs.

    def _sync(self, path: Path) -> None:
        for entry in (path, path.parent, self._folder):
            descriptor = os.open(entry, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class BucketStore(BlobStore):
    def __init__(self, url: str, copies: Path) -> None:
        super().__init__(open_bucket(url), copies, leftovers="copy-*")
        self._downloads: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def path(self, key: str, size: int | None = None) -> Path:
        """A key's content never changes, so a copy stays good. Its access time says when it was last used."""
        copy = self._folder / f"copy-{key.replace('/', '-')}"
        async with self._downloads.setdefault(key, asyncio.Lock()):
            await self._in_thread(self._copy, key, copy, size)
        return copy

    async def delete_all(self, owner_id: str) -> None:
        for copy in await asyncio.to_thread(lambda: list(self._folder.glob(f"copy-{owner_id}-*"))):
            await asyncio.to_thread(copy.unlink, missing_ok=True)
        await super().delete_all(owner_id)

    def _copy(self, key: str, copy: Path, size: int | None) -> None:
        with suppress(FileNotFoundError):
            if size in (None, (status := copy.stat()).st_size):
                return os.utime(copy, ns=(time.time_ns(), status.st_mtime_ns))
        result = self._store.get(key)
        _checked(result.meta["size"], size)
        with tempfile.TemporaryDirectory(dir=self._folder) as staging:
            unfinished = Path(staging, copy.name)
            with unfinished.open("wb") as file:
                file.writelines(result.stream(min_chunk_size=CHUNK_BYTES))
            unfinished.rename(copy)


class Provider(NamedTuple):
    """Of buckets. Its client takes the endpoint and the credentials from these variables."""

    endpoint_variables: tuple[str, ...]
    credentials: str
    create_command: str


PROVIDERS = {
    "s3": Provider(
        ("AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
        "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION",
        "aws s3 mb s3://{}",
    ),
    "gs": Provider(("GOOGLE_BASE_URL",), "GOOGLE_APPLICATION_CREDENTIALS", "gcloud storage buckets create gs://{}"),
    "az": Provider(
        ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
        "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
        "az storage container create --name {}",
    ),
}


def provider_of(url: str) -> Provider:
    return PROVIDERS[url.partition(":")[0]]


def open_bucket(url: str, *, retry_seconds: float = 10) -> ObjectStore:
    provider = provider_of(url)
    is_plain = any(os.environ.get(name, "").startswith("http:") for name in provider.endpoint_variables)
    # The default limit of 30 s is on a whole download, which a slow client or a large file exceeds.
    client: ClientConfig = {"allow_http": is_plain, "timeout": "6h", "read_timeout": "30s"}
    retry: RetryConfig = {"max_retries": 3, "retry_timeout": timedelta(seconds=retry_seconds)}
    try:
        if url.startswith("s3:"):
            # Not every store with S3's API has bulk deletes, and we delete one key at a time anyway.
            return from_url(url, client_options=client, retry_config=retry, disable_bulk_delete=True)
        return from_url(url, client_options=client, retry_config=retry)
    except (StoreError, ValueError) as error:
        raise StorageUnusable(f"Cannot use {url}: {cause_of(error)}. Check {provider.credentials}.") from error


def _checked(found: int, stored: int | None) -> int:
    if stored not in (None, found):
        raise Damaged(f"it has {found:,} bytes, where {stored:,} were stored")
    return found

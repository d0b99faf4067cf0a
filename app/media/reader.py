"""Fetches and decodes what requests bring, a bounded number at a time."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context
from copy import copy
from functools import partial
from pathlib import Path
from typing import TypeVar

from app.config.settings import Settings
from engines.base.errors import BadMedia, InvalidInput
from engines.base.processes import lower_priority
from engines.media.decoding import decoder_threads
from engines.media.items import MediaItem
from engines.media.source import Source
from engines.media.urls import Fetcher

CORES = os.cpu_count() or 1
# The most that FFmpeg picks by itself. Each thread holds frames of its own.
MAX_DECODER_THREADS = 16

Result = TypeVar("Result")
Fetch = Callable[[str], Awaitable[Source]]
# Gives None for a location that is none of its own.
Finder = Callable[[str], Awaitable[Source | None]]


@contextmanager
def media_errors_for(param: str) -> Iterator[None]:
    try:
        yield
    except BadMedia as error:
        raise InvalidInput(param, str(error), "invalid_media") from error


class MediaReader:
    def __init__(self, settings: Settings, scratch: Path, *, for_jobs: bool = False) -> None:
        """One that is `for_jobs` takes larger downloads, and its threads give way to those of requests."""
        self._fetcher = Fetcher(
            for_jobs=for_jobs,
            max_bytes=settings.max_file_bytes if for_jobs else settings.max_request_bytes,
            seconds=settings.fetch_seconds,
            allowed_hosts=settings.allowed_media_hosts,
            allowed_path=settings.allowed_local_media_path,
        )
        self.scratch = scratch
        self.settings = settings
        self._finders: tuple[Finder, ...] = ()
        self._for_jobs = for_jobs
        self._under_way: set[object] = set()
        # Its own pool, so that long videos never hold up the database calls of other requests.
        self._decoders = ThreadPoolExecutor(
            min(8, CORES),
            thread_name_prefix="decode",
            initializer=partial(lower_priority, times=1 + for_jobs),
        )

    def finding(self, find: Finder) -> "MediaReader":
        """A reader with the same threads, which tries `find` first."""
        reader = copy(self)
        reader._finders = (find, *self._finders)
        return reader

    @asynccontextmanager
    async def fetching(self) -> AsyncIterator[Fetch]:
        """Gives a function from a URL or an id to its media. Downloads last until the block ends."""
        downloads: list[Path] = []

        def new_path() -> Path:
            downloads.append(self.scratch / f"download-{secrets.token_hex(16)}")
            return downloads[-1]

        async def fetch(location: str) -> Source:
            for find in self._finders:
                if found := await find(location):
                    return found
            return await self._fetcher.fetch(location, new_path)

        try:
            yield fetch
        finally:
            for path in downloads:
                await asyncio.to_thread(path.unlink, missing_ok=True)

    async def run(self, work: Callable[[], Result]) -> Result:
        def on_its_share_of_the_cores() -> Result:
            # Threads cost a decoder a tenth more work, which pays only while cores are spare or a client waits.
            if self._for_jobs and (calls := len(self._under_way)) > 1:
                decoder_threads.set(min(MAX_DECODER_THREADS, -(-CORES // calls)))
            return work()

        self._under_way.add(call := object())
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._decoders, Context().run, on_its_share_of_the_cores
            )
        finally:
            self._under_way.remove(call)

    async def open(self, opener: Callable[[], MediaItem]) -> MediaItem:
        """Measures it, and holds it against the limits."""
        return self.within_limits(await self.run(opener))

    def within_limits(self, media: MediaItem) -> MediaItem:
        settings = self.settings
        if (pixels := media.size[0] * media.size[1]) > settings.max_media_pixels:
            raise BadMedia(f"it has {pixels:,} pixels, over max_media_pixels ({settings.max_media_pixels:,}).")
        if media.seconds > settings.max_media_seconds:
            raise BadMedia(f"it lasts {media.seconds:g} s, over max_media_seconds ({settings.max_media_seconds:g}).")
        return media

    def close(self) -> None:
        self._decoders.shutdown(wait=False, cancel_futures=True)

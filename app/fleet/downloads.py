"""Fetches an engine's weights before it loads, and shows how far that is."""

import asyncio
import logging
import time
from collections.abc import Iterable
from datetime import timedelta

from app.core.logs import ERASE_LINE, terminal
from app.core.tasks import in_daemon_thread
from engines.base.downloads import Download, fetch, gigabytes

logger = logging.getLogger(__name__)

REDRAW_SECONDS = 0.25
LINE_SECONDS = 15


class Downloader:
    def __init__(self) -> None:
        # One at a time, so that the first engine can load while the next one's weights arrive.
        self._turn = asyncio.Lock()
        self._done: list[Download] = []

    async def complete(self, downloads: Iterable[Download]) -> None:
        for download in (download for download in downloads if download.missing and download not in self._done):
            async with self._turn:
                if download not in self._done:
                    await _Progress(download).follow()
                    self._done.append(download)


class _Progress:
    def __init__(self, download: Download) -> None:
        self._download = download
        self._name = download.files.repository
        self._bytes = 0
        self._began = time.monotonic()

    async def follow(self) -> None:
        logger.info("Downloading %s: %s", self._name, gigabytes(self._download.size))
        fetching = in_daemon_thread(lambda: fetch(self._download, self._count), "download")
        stream = terminal()
        try:
            while not (await asyncio.wait([fetching], timeout=REDRAW_SECONDS if stream.isatty() else LINE_SECONDS))[0]:
                if stream.isatty():
                    print(f"{ERASE_LINE}{self}", end="", file=stream, flush=True)
                else:
                    logger.info("%s", self)
        finally:
            fetching.cancel()
        fetching.result()
        logger.info("Downloaded %s in %s", self._name, _clock(time.monotonic() - self._began))

    def _count(self, size: int) -> None:
        self._bytes += size

    def __str__(self) -> str:
        total = max(1, self._download.size)
        done = min(self._bytes, total)
        rate = done / (time.monotonic() - self._began)
        left = f", {_clock((total - done) / rate)} left" if done else ""
        # Short enough for 80 columns, since a line that wraps cannot be redrawn.
        name = self._name.rpartition("/")[2][:30]
        return f"{name}: {done / total:.0%} of {gigabytes(total)}, {rate / 1e6:.0f} MB/s{left}"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))

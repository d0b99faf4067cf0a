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
                    await _fetch_with_progress(download)
                    self._done.append(download)


async def _fetch_with_progress(download: Download) -> None:
    name, began, fetched = download.files.repository, time.monotonic(), 0

    def count(size: int) -> None:
        nonlocal fetched
        fetched += size

    logger.info("Downloading %s: %s", name, gigabytes(download.size))
    fetching = in_daemon_thread(lambda: fetch(download, count), "download")
    stream = terminal()
    try:
        while not (await asyncio.wait([fetching], timeout=REDRAW_SECONDS if stream.isatty() else LINE_SECONDS))[0]:
            line = _progress(name, min(fetched, download.size), max(1, download.size), time.monotonic() - began)
            if stream.isatty():
                print(ERASE_LINE + line, end="", file=stream, flush=True)
            else:
                logger.info("%s", line)
    finally:
        fetching.cancel()
    fetching.result()
    logger.info("Downloaded %s in %s", name, _clock(time.monotonic() - began))


def _progress(name: str, done: int, total: int, seconds: float) -> str:
    """Short enough for 80 columns, since a line that wraps cannot be redrawn."""
    rate = done / seconds
    left = f", {_clock((total - done) / rate)} left" if done else ""
    return f"{name.rpartition('/')[2][:30]}: {done / total:.0%} of {gigabytes(total)}, {rate / 1e6:.0f} MB/s{left}"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))

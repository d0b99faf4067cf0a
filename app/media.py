"""Fetches and decodes what requests bring, a bounded number at a time."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app.settings import Settings
from engines.errors import InvalidInput
from engines.media.errors import BadMedia
from engines.media.fetch import Fetcher

Decoded = TypeVar("Decoded")


class MediaReader:
    def __init__(self, settings: Settings) -> None:
        self._fetcher = Fetcher(
            max_bytes=settings.max_request_bytes,
            allowed_hosts=settings.allowed_media_hosts,
            allowed_path=settings.allowed_local_media_path,
        )
        # Its own pool, so that long clips never hold up the database calls of other requests.
        self._decoders = ThreadPoolExecutor(min(8, os.cpu_count() or 1), thread_name_prefix="decode")

    async def read(self, param: str, source: str | bytes, decode: Callable[[bytes], Decoded]) -> Decoded:
        """`source` is a URL or the content itself, and `param` is the field to blame."""
        try:
            content = source if isinstance(source, bytes) else await self._fetcher.fetch(source)
            return await asyncio.get_running_loop().run_in_executor(self._decoders, decode, content)
        except BadMedia as error:
            raise InvalidInput(param, str(error), "invalid_media") from error

    def close(self) -> None:
        self._decoders.shutdown(wait=False, cancel_futures=True)

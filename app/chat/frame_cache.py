"""Keeps what was read of recent images and videos, so that a second question decodes nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from copy import copy
from weakref import WeakValueDictionary

from cachetools import LRUCache

from engines.media.items import Measures, MediaItem
from engines.media.videos import VideoInfo
from engines.reasoner.fitting.parts import Fitted
from engines.reasoner.interface import TimedFrames

# Upper bounds: what an index holds for each packet, and what any entry costs beside its arrays.
PACKET_BYTES, ENTRY_BYTES = 64, 16_384


class FrameCache:
    """For the event loop alone."""

    def __init__(self, most_bytes: int) -> None:
        self._entries: LRUCache[Hashable, Measures | Fitted] = LRUCache(most_bytes, _size_of)
        self._decoding: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._scope: Hashable = ()

    def of(self, owner: str, model: str) -> "FrameCache":
        """A view that shares the bound, and no entry: a quick answer would tell one owner what another has sent."""
        view = copy(self)
        view._scope = owner, model
        return view

    def video_info(self, identity: str) -> Measures | None:
        found = self._entries.get((self._scope, identity))
        return None if isinstance(found, Fitted) else found

    def note(self, identity: str, media: MediaItem) -> None:
        if media.info:
            self._keep((self._scope, identity), media.info)

    async def fitted(self, recipe: Hashable, decode: Callable[[], Awaitable[Fitted]]) -> Fitted:
        """Questions that come together wait for one decoding."""
        key = self._scope, recipe
        async with self._decoding.setdefault(key, asyncio.Lock()):
            if not isinstance(found := self._entries.get(key), Fitted):
                self._keep(key, found := await decode())
            return found

    def _keep(self, key: Hashable, entry: Measures | Fitted) -> None:
        if _size_of(entry) <= self._entries.maxsize:
            self._entries[key] = entry


def _size_of(entry: Measures | Fitted) -> int:
    if not isinstance(entry, Fitted):
        return ENTRY_BYTES + PACKET_BYTES * len(entry.index.sizes if isinstance(entry, VideoInfo) else entry.times)
    # Pillow keeps four bytes for a pixel.
    return ENTRY_BYTES + sum(
        item.frames.nbytes if isinstance(item, TimedFrames) else 4 * item.width * item.height
        for item in entry.media.values()
    )

"""Makes a render's previews while somebody asks, and no more of them than a small share of its time pays for."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.core.tasks import uninterrupted
from app.worker.tracking import Tracker
from engines.generator.channel import Channel, Event
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_image
from engines.media.previews import QUALITY, THUMBNAIL_SIDE
from storage.blobs import BlobStore
from storage.records import Job

TIME_SHARE = 0.02
Frame = NDArray[np.uint8]


class Previewer:
    def __init__(
        self,
        job: Job,
        request: GenerationRequest,
        tracker: Tracker,
        blobs: BlobStore,
        guard: Callable[[Frame], Frame | None] | None,
    ) -> None:
        """`guard` is None for a render that runs without the guardrails."""
        self._job, self._request, self._tracker, self._blobs, self._guard = job, request, tracker, blobs, guard
        self._asked = 0
        self._next_at = 0.0

    @property
    def was_asked(self) -> bool:
        return self._asked > 0

    def consider(self, asked: int, channel: Channel) -> bool:
        """`asked` counts the wishes so far. True if it is too early or late for a new preview, and the last must do."""
        met = self._tracker.result.get("previews", 0)
        is_under_way, self._asked = self._asked > met, asked
        if asked > met and (time.time() < self._next_at or self._tracker.stage not in ("preparing", "denoising")):
            channel.ask("preview", is_wanted=False)
            self._tracker.result["previews"] = asked
            return True
        if asked > met and not is_under_way:
            channel.ask("preview")
        return False

    async def store(self, event: Event, began: float, channel: Channel) -> None:
        """`began` is when the model began on it."""
        try:
            await self._store(channel.file(event.text), began)
        finally:  # Or else whoever waits for it, and for any later one, would wait in vain.
            self._tracker.result["previews"] = self._asked

    async def _store(self, file: Path, began: float) -> None:
        result, content = self._tracker.result, await asyncio.to_thread(self._encoded, file)
        self._next_at = began + (time.time() - began) / TIME_SHARE
        if content and self._request.partial_images:
            await self._blobs.put(self._job.partial_key(result.get("partial_images", 0)), content)
            result["partial_images"] = result.get("partial_images", 0) + 1
        elif content:
            await uninterrupted(self._blobs.put(self._job.preview_key, content))

    def _encoded(self, file: Path) -> bytes | None:
        frame = np.load(file)
        file.unlink()
        shown = frame if self._guard is None else None if self._tracker.lapse else self._guard(frame)
        if shown is None:
            return None
        image = Image.fromarray(shown)
        if self._request.partial_images:
            return encode_image(image, self._request.output_format, self._request.output_compression)
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return encode_image(image, "webp", QUALITY)

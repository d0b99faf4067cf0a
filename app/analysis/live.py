"""Watches a camera: answers its newest window, and records what was skipped or never received."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from app.analysis.answers import Answerer, or_failure
from app.analysis.request import OPENED, AnalysisRequest
from app.analysis.windows import SHORTEST_STEP, is_too_short
from app.core.tasks import in_daemon_thread, run_guarded
from engines.base.errors import InvalidInput
from engines.media.camera import Recording, blank_video, record
from engines.media.rtsp import CameraLost, through_relay
from engines.media.urls import Outbound
from storage.analyses import Outcome, Window
from storage.records import Footage

logger = logging.getLogger(__name__)

# A longer one would keep its findings back for as long.
LONGEST_DEFAULT_WINDOW = 10
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 10
SKIPPED = "The model was slower than the camera, so this was not analysed."
RESTARTED = "no gateway was watching it"


class CameraRefused(Exception):
    """At its first connection, so the request is at fault."""

    code = "camera_refused"


@dataclass(frozen=True)
class _Unanswered:
    """With its times as the analysis counts them."""

    start: float
    end: float
    offset: float
    clock: float
    content: bytes


class LiveAnalysis:
    """Its times count from the first frame that the camera ever sent."""

    def __init__(
        self,
        request: AnalysisRequest,
        camera: Footage,
        last: Window | None,
        clock: float | None,
        outbound: Outbound,
        answerer_for: Callable[[bytes], Answerer],
        write: Callable[[int, Sequence[Window], str | None, float | None], Awaitable[object]],
    ) -> None:
        """`last` is the last window on record, and `clock` the Unix time of 0, if the camera has ever sent a frame.

        `write` takes the next window's number, windows, an outage and the clock.
        """
        self._request, self._source, self._outbound = request, camera.source, outbound
        self._answerer_for, self._write = answerer_for, write
        self._number, self._covered = (last.number + 1, last.end or 0) if last else (0, 0)
        self._clock = clock
        self._backlog: list[Window | _Unanswered] = []
        self._outage: str | None = None
        self._offset: float | None = None
        """Where this connection's first frame lies."""
        self._changed = asyncio.Event()

    async def run(self) -> None:
        await self._record([])
        while isinstance(window := self._request.window or await or_failure(self._default_window()), Outcome):
            assert window.error
            if window.error["code"] != "reasoner_failed":
                raise InvalidInput(None, window.error["message"], window.error["code"])
            await asyncio.sleep(LONGEST_PAUSE_SECONDS)
        if is_too_short(window, self._request.overlap):
            raise InvalidInput("overlap", f"it should be {SHORTEST_STEP} s shorter than the window of {window:g} s.")
        await run_guarded(self._receive(window), self._answer())

    async def _default_window(self) -> float:
        answerer = self._answerer_for(await asyncio.to_thread(blank_video))
        video = await answerer.open(self._as_opened())
        usual = replace(video.media, times=np.arange(30 * LONGEST_DEFAULT_WINDOW) / 30, seconds=LONGEST_DEFAULT_WINDOW)
        return await answerer.longest_window(replace(video, media=usual))

    def _as_opened(self) -> dict[str, object]:
        return self._source | {"video_url": self._source["video_url"] | {"url": OPENED["video_url"]}}

    async def _receive(self, window: float) -> NoReturn:
        loop, pause = asyncio.get_running_loop(), FIRST_PAUSE_SECONDS

        def recorded(local_url: str) -> Awaitable[None]:
            def begin(clock: float) -> None:
                loop.call_soon_threadsafe(self._start_clock, clock)

            def deliver(recording: Recording) -> None:
                loop.call_soon_threadsafe(self._add, recording)

            return in_daemon_thread(lambda: record(local_url, window, self._request.overlap, begin, deliver), "camera")

        while True:
            try:
                await through_relay(self._source["video_url"]["url"], self._outbound, recorded)
            except CameraLost as error:
                if error.is_refusal and self._clock is None:
                    raise CameraRefused(f"The camera cannot be used: {error}.") from None
                if str(error) != self._outage:
                    logger.warning("The camera is lost: %s", error)
                self._outage = str(error)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if self._offset is None else FIRST_PAUSE_SECONDS
            self._offset = None
            self._changed.set()
            await asyncio.sleep(pause)

    def _start_clock(self, clock: float) -> None:
        """It goes on record at once, so that a first window that is lost leaves a gap as any other does."""
        if self._clock is None:
            self._clock, self._offset, self._outage = clock, 0, None
            self._changed.set()

    def _add(self, recording: Recording) -> None:
        assert self._clock is not None
        if self._offset is None:
            self._offset = round(max(self._covered, recording.clock - self._clock), 3)
            cause = f"The camera was not recorded: {self._outage or RESTARTED}."
            self._backlog.append(Window(self._covered, self._offset, Outcome.failed("gap", cause, clock=self._clock)))
        self._skip_what_waits()
        start, self._covered = (round(self._offset + seconds, 3) for seconds in (recording.start, recording.end))
        self._clock, self._outage = recording.clock - self._offset, None
        offset = self._offset + recording.origin
        self._backlog.append(_Unanswered(start, self._covered, offset, self._clock, recording.content))
        self._changed.set()

    def _skip_what_waits(self) -> None:
        """Neighbours that are skipped become one row, so that the backlog stays short however long the model takes."""
        backlog: list[Window | _Unanswered] = []
        for item in self._backlog:
            if isinstance(item, _Unanswered):
                item = Window(item.start, item.end, Outcome.failed("skipped", SKIPPED, clock=item.clock))
                if backlog and isinstance(last := backlog[-1], Window) and _is_skipped(last):
                    item = replace(item, start=backlog.pop().start)
            backlog.append(item)
        self._backlog = backlog

    async def _answer(self) -> NoReturn:
        while True:
            await self._changed.wait()
            self._changed.clear()
            backlog, self._backlog = self._backlog, []
            if not backlog or not self._number:
                await self._record([])
            for item in backlog:
                await self._record([item if isinstance(item, Window) else await self._answered(item)])

    async def _answered(self, window: _Unanswered) -> Window:
        answerer = self._answerer_for(window.content)
        outcome = await answerer.answer(self._number, self._as_opened(), window.start, window.end, window.offset)
        return Window(window.start, window.end, replace(outcome, clock=window.clock))

    async def _record(self, windows: Sequence[Window]) -> None:
        await self._write(self._number, windows, self._outage, self._clock)
        self._number += len(windows)


def _is_skipped(window: Window) -> bool:
    return bool(window.outcome and window.outcome.error and window.outcome.error["code"] == "skipped")

"""The workflows of an analysis. `analyze` cuts its videos or watches its camera, and `window` answers one window.

Each window is a workflow of its own, so every gateway with the reasoner takes a share, and a crash repeats only those
that were under way.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from app.analysis.answers import Answerer, or_failure
from app.analysis.asking import Prefills, WindowAsker
from app.analysis.live import CameraRefused, LiveAnalysis
from app.analysis.request import AnalysisRequest
from app.analysis.windows import SHORTEST_STEP, cut, is_too_short, span_of
from app.chat.asking import BLOB, Asker, Result
from app.core.outages import retry_in_thread, retry_outages, suppress_outages
from app.core.tasks import run_guarded
from app.jobs.executor import announce_end
from app.jobs.watching import Watcher
from app.link.messages import Progress, Wake
from app.link.transport import Link
from app.media.reader import MediaReader
from app.planning.deployment import Deployment, ReasonerPlan
from engines.base.errors import BadMedia, InvalidInput
from engines.media.source import Source
from engines.media.urls import Outbound
from engines.reasoner.interface import Json
from storage.analyses import Change, Outcome, Window
from storage.attempts import MAX_CRASHES, Attempt, JobGone
from storage.queue import ANALYZE_QUEUE, GATEWAY_QUEUE, WINDOW_QUEUE
from storage.records import FOOTAGE, Footage, Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

MAX_WINDOWS = 100_000
"""In one video."""
CUT_AT_ONCE = 4
# An orderly stop takes a window back too, so it gets more tries than a render.
MAX_TAKEOVERS = 2 * MAX_CRASHES
CRASHED = Outcome.failed("gateway_crashed", "The gateway stopped again and again while it worked on this.")


def _engines(plan: ReasonerPlan) -> int:
    return len(plan.spec.urls) or 1


def _windows_at_once(plan: ReasonerPlan, setting: int) -> int:
    """Half of an engine's sequences stay free for chat."""
    sequences = plan.spec.arguments.get("max_num_seqs")
    return _engines(plan) * (min(setting, max(1, sequences // 2)) if isinstance(sequences, int) else setting)


class Analyst:
    def __init__(
        self,
        deployment: Deployment,
        stores: Stores,
        link: Link,
        watcher: Watcher,
        asker_for: Callable[[str, str], Asker],
    ) -> None:
        """`asker_for` takes a reasoner's name and an owner."""
        self._settings = settings = deployment.settings
        self._stores, self._link, self._watcher, self._asker_for = stores, link, watcher, asker_for
        self._plans = {plan.name: plan for plan in deployment.reasoners}
        self._prefills = {name: Prefills(_engines(plan)) for name, plan in self._plans.items()}
        self._cutting = asyncio.Semaphore(CUT_AT_ONCE)
        self._outbound = Outbound(settings.allowed_media_hosts)
        self.reader = MediaReader(settings, stores.locations.scratch, for_jobs=True).finding(self._find_blob)
        self.queues: dict[str, int | None] = {ANALYZE_QUEUE + name: None for name in self._plans}
        for name, plan in self._plans.items():
            self.queues[WINDOW_QUEUE + name] = _windows_at_once(plan, settings.windows_at_once)

    async def analyze(self, attempt: Attempt) -> None:
        await self._running(attempt, self._analyze)

    async def answer_window(self, attempt: Attempt) -> None:
        await self._running(attempt, self._answer_window)

    async def _running(self, attempt: Attempt, workflow: Callable[[Attempt, Job], Awaitable[None]]) -> None:
        if (job := await retry_in_thread(attempt.read)).finished:
            return
        try:
            await workflow(attempt, job)
        except (InvalidInput, CameraRefused) as error:
            failed = await retry_in_thread(attempt.finish, [], [], error_code=error.code, error_message=str(error))
            await self._announce(Change(failed))
        except JobGone:
            await self._clear_up_after(job)
            raise

    async def _analyze(self, attempt: Attempt, job: Job) -> None:
        request, analyses = AnalysisRequest.model_validate(job.request), self._stores.analyses
        if request.is_live:
            camera = await retry_in_thread(analyses.video, job.id, 0)
            last = await retry_in_thread(analyses.window, job.id, job.steps - 1) if job.steps else None
            clock = last.outcome.clock if last and last.outcome else job.result.get("clock")
            record = partial(self._record, analyses.add_live, attempt)
            live = LiveAnalysis(request, camera, last, clock, self._outbound, partial(self._answerer, job), record)
            return await self._until_ended(job, live.run())
        for number in range(job.result.get("videos_cut", 0), request.video_count):
            video, windows = await retry_in_thread(analyses.video, job.id, number), [Window(outcome=CRASHED)]
            if job.attempts < MAX_CRASHES:
                if attempt.number > 1:  # This video may be what has killed the gateway.
                    await retry_in_thread(attempt.write, attempts=job.attempts + 1)
                video, windows = await self._until_ended(job, self._cut(job, video))
            job = await self._record(analyses.add_video, attempt, video, windows, await self._ahead(job))

    async def _cut(self, job: Job, video: Footage) -> tuple[Footage, list[Window]]:
        async def measured() -> tuple[Footage, list[Window]]:
            if "error" in video.source:
                raise BadMedia(video.source["error"])
            kept, answerer = replace(video, source=await self._downloaded(job, video)), self._answerer(job)
            opened, overlap = await answerer.open(kept.source), answerer.request.overlap
            first, last = span_of(opened.media.seconds, opened.selection)
            window = answerer.request.window or await answerer.longest_window(opened)
            if window >= last - first:
                return kept, [Window(first, round(last, 3))]
            if is_too_short(window, overlap):
                reason = f"it should be at least {SHORTEST_STEP} s shorter than this video's window of {window:g} s."
                raise InvalidInput("overlap", reason)
            if (last - first) / (window - overlap) > MAX_WINDOWS:
                raise InvalidInput("window", f"it cuts this video into over {MAX_WINDOWS:,} windows. Make it longer.")
            return kept, [Window(*span) for span in cut(first, last, window, overlap)]

        async with self._cutting:
            result = await retry_outages(lambda: or_failure(measured()))
        return (video, [Window(outcome=result)]) if isinstance(result, Outcome) else result

    async def _downloaded(self, job: Job, video: Footage) -> Json:
        """The source with blobs in place of its http URLs, so that all windows and gateways share one download."""

        async def stored(location: str, place: int = 0) -> str:
            if location[:4].lower() != "http":
                return location
            async with self.reader.fetching() as fetch:
                key = f"{job.id}/{FOOTAGE}{video.number}-{place}"
                await self._stores.blobs.put(key, await fetch(location))
            return BLOB + key

        given = video.source["video_url"]
        if isinstance(given, list):
            return video.source | {"video_url": [await stored(frame, place) for place, frame in enumerate(given)]}
        return video.source | {"video_url": given | {"url": await stored(given["url"])}}

    async def _answer_window(self, attempt: Attempt, job: Job) -> None:
        assert attempt.part is not None
        analyses, outcome = self._stores.analyses, CRASHED
        window = await retry_in_thread(analyses.window, job.id, attempt.part)
        if window.outcome or window.start is None or window.end is None:
            return
        if attempt.number <= MAX_TAKEOVERS:
            video = await retry_in_thread(analyses.video, job.id, window.video)
            answering = self._answerer(job).answer(window.number, video.source, window.start, window.end)
            outcome = await self._until_ended(job, answering)
        await self._record(analyses.end_window, attempt, outcome, await self._ahead(job))

    def _answerer(self, job: Job, content: bytes | None = None) -> Answerer:
        """With `content`, that is the video, whatever its source says."""

        async def find(_location: str) -> Source | None:
            return content

        # Each window waits its own time for an engine that is down, so that an outage does not fail them all at once.
        asker = replace(self._asker_for(job.model, job.owner), waits_from=time.monotonic())
        window_asker = WindowAsker(asker, self.reader.finding(find), self._prefills[job.model], job.urgency)
        request, family = AnalysisRequest.model_validate(job.request), self._plans[job.model].model.family
        return Answerer(job.id, request, family, window_asker, self._stores.blobs)

    async def _find_blob(self, location: str) -> Path | None:
        """It takes any blob's key, so only a location that a submission has written may reach it."""
        return await self._stores.blobs.path(location.removeprefix(BLOB)) if location.startswith(BLOB) else None

    async def _ahead(self, job: Job) -> int:
        """Enough windows in the queue for every gateway to find its next ones there."""
        queue = WINDOW_QUEUE + job.model
        gateways = await retry_in_thread(self._stores.queues.executors, queue, self._settings.worker_timeout_seconds)
        return 2 * max(1, gateways) * (self.queues[queue] or 1)

    async def _record(self, write: Callable[..., Change], *arguments: Any) -> Job:
        await self._announce(change := await retry_in_thread(write, *arguments))
        return change.job

    async def _announce(self, change: Change) -> None:
        job = change.job
        if job.finished:
            announce_end(self._link, job)
            logger.info("%s %s", job.status.capitalize(), job.id)
        else:
            queue = GATEWAY_QUEUE if job.request["is_live"] else WINDOW_QUEUE + job.model
            self._link.send(Progress(job_id=job.id), Wake(queue=queue))
        with suppress_outages():  # They go with the job at the latest.
            for key in change.unused_thumbnails:
                await self._stores.blobs.delete(key)
            if job.finished:
                await self._stores.drop_working_files(job)

    async def _until_ended(self, job: Job, work: Coroutine[Any, Any, Result]) -> Result:
        """Raises JobGone at a cancel or a delete, which takes the question back from the reasoner."""

        async def ended() -> NoReturn:
            await self._watcher.ended([job.id])
            raise JobGone

        return await run_guarded(ended(), work)

    async def _clear_up_after(self, job: Job) -> None:
        """This workflow may have stored a file after the job's others were removed."""
        with suppress_outages(), suppress(JobGone):
            if (now := await asyncio.to_thread(self._stores.jobs.get, job.id)) is None:
                await self._stores.blobs.discard(job.id)
            elif now.finished:
                await self._stores.drop_working_files(now)

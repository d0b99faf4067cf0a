"""Takes each job from its record to its end. One renders at a time, while the one before is encoded and stored.

The queue takes a job to be done once its render is. If the worker dies after that, a heartbeat finds its record.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from app.core.logs import context_id
from app.core.outages import retry_outages, suppress_outages
from app.schemas.link import WorkerSpec
from app.worker.attempt import Attempt, JobGone, output_key
from engines.base.errors import EngineLost, RenderFailed
from engines.generator.interface import Generator
from storage.records import Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


class JobRunner:
    def __init__(self, generator: Generator, spec: WorkerSpec, stores: Stores) -> None:
        self._generator = generator
        self._spec = spec
        self._stores = stores
        self._jobs = stores.jobs
        self._attempt: Attempt | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def holds(self, job_id: str) -> bool:
        return job_id in self._tasks

    async def run(self, job_id: str) -> None:
        """Returns once the job no longer needs the engine. If it raises, the job is still to be done."""
        if same := self._tasks.get(job_id):
            await asyncio.wait([same])
        rendered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks[job_id] = task = asyncio.create_task(self._run(job_id, list(self._tasks.values()), rendered))
        task.add_done_callback(lambda _: self._tasks.pop(job_id))
        try:
            await asyncio.wait([task, rendered], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            if not rendered.done():
                task.cancel()
                await asyncio.wait([task])
            raise
        finally:
            self._attempt = None
        if task.done():
            task.result()

    async def close(self, seconds: float | None) -> None:
        """A finished render is worth a short wait."""
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=seconds)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    @property
    def is_hung(self) -> bool:
        return self._attempt is not None and self._attempt.silent_seconds > self._spec.render_timeout

    async def give_up(self) -> None:
        """The engine is then of no more use, since it can be stopped only between its steps."""
        assert self._attempt is not None
        logger.error("%s has hung", self._attempt.job.id)
        message = f"The engine made no progress for {self._spec.render_timeout:g} s, which is render_timeout_seconds."
        await self._fail(self._attempt, RenderFailed("render_timeout", message))

    async def _run(self, job_id: str, earlier: list[asyncio.Task[None]], rendered: asyncio.Future[None]) -> None:
        context_id.set(job_id)
        if (job := await _recording(partial(self._jobs.start, job_id, self._spec.worker_id))) is None:
            return
        # After a crash a job runs alone, so that the next crash is counted against the right one.
        is_suspect = job.attempts > 1

        async def free_the_engine() -> None:
            await _all_done(earlier)  # So that at most two renders are in memory.
            if not is_suspect:
                rendered.set_result(None)

        try:
            if is_suspect:
                await _all_done(earlier)
            self._attempt = attempt = Attempt(job, self._generator, self._spec, self._stores)
            await self._finish(attempt, free_the_engine)
            with suppress_outages():
                await self._clear_up(job)
        except asyncio.CancelledError:
            with suppress_outages():
                await asyncio.to_thread(self._jobs.excuse if rendered.done() else self._jobs.release, job)
            raise

    async def _finish(self, attempt: Attempt, on_rendered: Callable[[], Awaitable[None]]) -> None:
        job, tracker = attempt.job, attempt.tracker
        logger.info("Rendering %s", job.id)
        try:
            outputs = await attempt.produce(on_rendered)
            tracker.enter("completed")
            if await _recording(partial(self._jobs.complete, job, tracker.progress, outputs)) is None:
                raise JobGone
        except JobGone:
            logger.info("Stopped %s, which was deleted or has moved to another worker", job.id)
        except EngineLost:
            raise
        except Exception as error:
            logger.exception("%s failed", job.id)
            unknown = RenderFailed("internal_error", "The job failed on the server. Its log has the cause.")
            await self._fail(attempt, error if isinstance(error, RenderFailed) else unknown)
        else:
            await attempt.record_pace(tracker.other_seconds)
            logger.info("Completed %s", job.id)

    async def _fail(self, attempt: Attempt, error: RenderFailed) -> None:
        attempt.tracker.enter("failed")
        await _recording(partial(self._jobs.fail, attempt.job, attempt.tracker.progress, error.code, str(error)))

    async def _clear_up(self, held: Job) -> None:
        """Removes the outputs of this and earlier starts that the record does not name."""
        job = await asyncio.to_thread(self._jobs.get, held.id)
        if job is None:
            return await self._stores.blobs.delete_all(held.id)
        indexes = range(job.request["n"])
        written = {output_key(job, start, index) for start in range(1, held.starts + 1) for index in indexes}
        for key in written - {output.key for output in job.outputs}:
            await self._stores.blobs.delete(key)


async def _all_done(tasks: list[asyncio.Task[None]]) -> None:
    if tasks:
        await asyncio.wait(tasks)


async def _recording(write: Callable[[], Result]) -> Result:
    return await retry_outages(partial(asyncio.to_thread, write))

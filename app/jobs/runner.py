"""Takes one job at a time from its record to its end."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from app.jobs.attempt import Attempt, JobGone, output_key
from app.logs import context_id
from app.outages import persistently, unless_out
from app.supervision.worker import WorkerSpec
from engines.errors import EngineLost, RenderFailed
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
        self.busy = False

    async def run(self, job_id: str) -> None:
        """Returns once the job is finished or no longer ours. If it raises, the job is still to be done."""
        context_id.set(job_id)
        self.busy = True
        try:
            if job := await _recording(partial(self._jobs.start, job_id, self._spec.worker_id)):
                self._attempt = Attempt(job, self._generator, self._spec, self._stores)
                await self._finish(self._attempt)
                with unless_out():
                    await self._clear_up(job)
        except asyncio.CancelledError:
            if self._attempt:
                with unless_out():
                    await asyncio.to_thread(self._jobs.release, self._attempt.job)
            raise
        finally:
            self.busy, self._attempt = False, None

    @property
    def is_hung(self) -> bool:
        return self._attempt is not None and self._attempt.silent_seconds > self._spec.render_timeout

    async def give_up(self) -> None:
        """The engine is then of no more use, since it can be stopped only between its steps."""
        assert self._attempt is not None
        logger.error("%s has hung", self._attempt.job.id)
        message = f"The engine made no progress for {self._spec.render_timeout:g} s, which is render_timeout_seconds."
        await self._fail(self._attempt, RenderFailed("render_timeout", message))

    async def _finish(self, attempt: Attempt) -> None:
        job, tracker = attempt.job, attempt.tracker
        logger.info("Rendering %s", job.id)
        try:
            outputs = await attempt.produce()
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


async def _recording(write: Callable[[], Result]) -> Result:
    return await persistently(partial(asyncio.to_thread, write))

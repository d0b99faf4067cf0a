"""The render workflow: a job from its claim to its stored result. One renders while the one before is encoded."""

import asyncio
import logging
from contextlib import suppress

from app.core.outages import retry_in_thread, suppress_outages
from app.core.tasks import keep_current_task_in
from app.jobs.executor import Executor
from app.link.messages import Cancel, Hint, Load, Recheck, Wake, Watch
from app.link.transport import Link
from app.worker.calls import Turns
from app.worker.render import Render
from engines.generator.interface import Generator
from storage.attempts import Attempt, JobGone
from storage.queue import RENDER_QUEUE
from storage.stores import Stores

logger = logging.getLogger(__name__)


class JobRunner:
    def __init__(self, generator: Generator, spec: Load, stores: Stores, link: Link, turns: Turns) -> None:
        self._generator = generator
        self._spec = spec
        self._stores = stores
        self._link = link
        self._turns = turns
        queues = {RENDER_QUEUE + spec.model: 1}
        self._render: Render | None = None
        self._encoding: set[asyncio.Task[object]] = set()
        self.executor = Executor(spec.worker_name, queues, {"render": self._run}, stores, link, spec.worker_timeout)
        self.failure: Exception | None = None
        """What ends the worker. Its job then counts a crash."""
        link.listen(self._on_hint)

    def drain(self) -> None:
        """It takes no more work, and pauses what it has."""
        self.executor.drain()
        if self._render:
            self._render.leave()

    async def stop(self, seconds: float) -> None:
        """A finished render is worth a short wait."""
        self.executor.drain()
        for task in self.executor.running - self._encoding:
            task.cancel()
        await _all_done(self.executor.running, seconds)
        await self.executor.stop()

    async def fail_if_hung(self) -> bool:
        """The engine is then of no more use, since it can be stopped only between its steps."""
        if self._render is None or self._render.silent_seconds <= (timeout := self._spec.render_timeout):
            return False
        self.executor.drain()
        logger.error("%s has hung", self._render.job.id)
        message = f"The engine made no progress for {timeout:g} s, which is render_timeout_seconds."
        with suppress(JobGone):
            await self._render.finish([], error_code="render_timeout", error_message=message)
        await self._link.flush()
        return True

    async def _run(self, attempt: Attempt) -> None:
        try:
            await self._render_and_store(attempt)
        except JobGone:
            raise
        except Exception as error:
            self.failure = error
            self.executor.drain()
            raise
        except asyncio.CancelledError:
            with suppress_outages(), suppress(JobGone):
                await asyncio.to_thread(attempt.release_render)
            raise

    async def _render_and_store(self, attempt: Attempt) -> None:
        job = await retry_in_thread(attempt.start_render)
        # On SQLite, a worker that lost the race for this job has taken no other.
        self._link.send(Wake(queue=RENDER_QUEUE + job.model))
        # After a crash a job runs alone, so that the next crash is counted against the right one.
        is_suspect = job.attempts > 1

        async def free_the_engine() -> None:
            await _all_done(self._encoding)  # So that at most two renders are in memory.
            keep_current_task_in(self._encoding)
            if not is_suspect:
                self.executor.free_slot()

        if is_suspect:
            await _all_done(self._encoding)
        logger.info("Rendering %s", job.id)
        self._render = render = Render(job, attempt, self._generator, self._spec, self._stores, self._link, self._turns)
        if self.executor.is_draining:
            render.leave()
        try:
            await render.run(free_the_engine)
        except JobGone:
            logger.info("Stopped %s, which was deleted or cancelled, or has moved to another worker", job.id)
        with suppress_outages():
            await render.clear_up()

    def _on_hint(self, hint: Hint) -> None:
        if render := self._render:
            is_own = hint in (Cancel(job_id=render.job.id), Watch(job_id=render.job.id), Recheck())
            if is_own or (render.may_yield and isinstance(hint, Wake | Cancel)):
                render.look_up()


async def _all_done(tasks: set[asyncio.Task[object]], seconds: float | None = None) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=seconds)

"""Runs workflows in this process: takes them from their queues, sends heartbeats, and takes back those of the dead."""

import asyncio
import contextvars
import logging
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from app.core.logs import context_id
from app.core.outages import logging_errors, retry_in_thread, suppress_outages
from app.core.tasks import keep_current_task_in
from app.link.messages import Cancel, Done, Hint, Recheck, Wake
from app.link.transport import Link
from storage.attempts import Attempt, JobGone
from storage.queue import GATEWAY_QUEUE, WINDOW_QUEUE, Workflow
from storage.records import Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

BEATS_IN_A_TIMEOUT = 5
Workflows = Mapping[Workflow, Callable[[Attempt], Awaitable[None]]]


def announce_end(link: Link, job: Job) -> None:
    link.send(Done(job_id=job.id))
    if job.callback_url:
        link.send(Wake(queue=GATEWAY_QUEUE))


@dataclass
class Executor:
    """A workflow is done when its function returns or raises JobGone. After another error it is tried again."""

    name: str
    """A process that takes the place of a dead one has its name, and so takes its jobs back without a wait."""
    queues: Mapping[str, int | None]
    """With how many workflows of each it runs at once."""
    workflows: Workflows
    stores: Stores
    link: Link
    timeout: float

    def __post_init__(self) -> None:
        self.is_draining = False
        self.running: set[asyncio.Task[object]] = set()
        self.id = f"{self.name}#{secrets.token_hex(4)}"
        self._slots: dict[asyncio.Task[object] | None, Callable[[], None]] = {}
        self._stopped = threading.Event()

    async def start(self, call_address: str | None = None) -> None:
        self._beat = partial(self.stores.queues.beat, self.id, self.queues, self.timeout, call_address)
        self._loop = asyncio.get_running_loop()
        await retry_in_thread(self.stores.queues.leave, f"{self.name}#")
        await retry_in_thread(self._beat)
        await asyncio.to_thread(self.stores.queues.listen, self.id, self.queues, self._hand_over)
        # Before the first wake, so that they keep their places at the front.
        await retry_in_thread(self._recover)
        # A thread of its own, so that neither a busy loop nor a full pool looks like death.
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()
        self.link.listen(self._on_hint)
        self._on_hint(Recheck())

    def drain(self) -> None:
        """It takes no more work."""
        self.is_draining = True

    async def stop(self) -> None:
        self.drain()
        self._stopped.set()
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)
        with suppress_outages():
            await asyncio.to_thread(self.stores.queues.leave, self.id)
        await self.link.flush()

    def free_slot(self) -> None:
        """Lets a worker take its next job, though the workflow that calls this may go on."""
        if free := self._slots.pop(asyncio.current_task(), None):
            free()
            self._on_hint(Recheck())

    def _on_hint(self, hint: Hint) -> None:
        self._wake(queue for queue in self.queues if hint in (Wake(queue=queue), Recheck()))

    def _wake(self, queues: Iterable[str]) -> None:
        if not (self.is_draining or self._slots):
            for queue in queues:
                self.stores.queues.wake(queue)

    async def _hand_over(self, workflow: Workflow, subject: str, free_slot: Callable[[], None]) -> None:
        """From DBOS's event loop to ours, and without its context."""
        is_done = False
        with suppress(asyncio.CancelledError, RuntimeError):  # The process is ending.
            running = self._run(workflow, subject, free_slot)
            is_done = await asyncio.wrap_future(
                contextvars.Context().run(asyncio.run_coroutine_threadsafe, running, self._loop)
            )
        if not is_done:
            raise asyncio.CancelledError  # The one way out for which DBOS records nothing.

    async def _run(self, workflow: Workflow, subject: str, free_slot: Callable[[], None]) -> bool:
        """Says whether DBOS should record the workflow as done."""
        context_id.set(subject)
        keep_current_task_in(self.running)
        if workflow == "render":
            self._slots[asyncio.current_task()] = free_slot
        read_claim = partial(self.stores.queues.claim_of, self.id, workflow, subject)
        while not self.is_draining:
            # An error that reached DBOS would end the workflow for good.
            with logging_errors(f"The {workflow} workflow broke off"):
                if claim := await retry_in_thread(read_claim):
                    with suppress(JobGone):
                        await self.workflows[workflow](Attempt(self.stores.jobs, claim))
                self.free_slot()
                if workflow == "window":
                    free_slot()
                    self._wake(queue for queue in self.queues if queue.startswith(WINDOW_QUEUE))
                # If it was taken back, DBOS would poll for the next holder's outcome.
                latest = await retry_in_thread(read_claim)
                return bool(claim and latest and latest.number == claim.number)
            await asyncio.sleep(self.timeout)
        return False

    def _keep_beating(self) -> None:
        last_beat, trusted_from = time.monotonic(), 0.0
        while not self._stopped.wait(self.timeout / BEATS_IN_A_TIMEOUT):
            with logging_errors("The heartbeat failed"):
                has_dead = self._beat()
                now = time.monotonic()
                if now - last_beat > self.timeout / 2:
                    # The database was away, so the others have missed their beats too.
                    trusted_from = now + self.timeout
                last_beat = now
                if has_dead and now >= trusted_from:
                    self._recover()

    def _recover(self) -> None:
        for job in self.stores.jobs.cancel_abandoned(self.timeout):
            logger.info("Cancelled %s, whose client went with its gateway", job.id)
            self._loop.call_soon_threadsafe(self.link.send, Cancel(job_id=job.id))
        if dead := self.stores.queues.dead_holders(self.queues, self.timeout):
            logger.info("Taking back the jobs of %s, which is gone", ", ".join(sorted(dead)))
            self.stores.queues.recover(dead)
            self._loop.call_soon_threadsafe(self.link.send, *(Wake(queue=name) for name in self.queues))

"""The refine workflow: enhances the prompt, queues takes, judges them as they end, and picks the winners.

Each step is recorded as it is taken, so any gateway can go on from the record.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from app.chat.asking import Asker, NoAnswer, stored
from app.config.settings import Settings
from app.core.errors import INTERNAL_FAILURE
from app.core.outages import logging_errors, retry_in_thread, retry_outages, suppress_outages
from app.core.tasks import run_guarded
from app.jobs.executor import announce_end
from app.jobs.takes import Standing, new_takes
from app.jobs.watching import Watcher
from app.link.messages import Cancel, Progress, Wake
from app.link.transport import Link
from app.refine.enhance import enhance
from app.refine.judge import judge, span_of
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest
from storage.attempts import MAX_CRASHES, Attempt, JobGone
from storage.faults import outage_of
from storage.queue import GATEWAY_QUEUE, RENDER_QUEUE
from storage.records import CANCELLED, Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

# The reasoner batches them, and keeps room for chat.
TURNS_AT_ONCE = 8


class Turns:
    """So many at a time. Each owner has one refinement in line for the next, so that owners alternate."""

    def __init__(self, at_once: int) -> None:
        self._free = asyncio.Semaphore(at_once)
        self._lines: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def of(self, owner: str) -> AsyncIterator[None]:
        async with self._lines[owner]:
            await self._free.acquire()
        try:
            yield
        finally:
            self._free.release()


@dataclass
class Refiner:
    stores: Stores
    link: Link
    watcher: Watcher
    asker_for: Callable[[str, str], Asker]
    """Takes a reasoner's name and an owner."""
    settings: Settings
    turns: Turns = field(default_factory=lambda: Turns(TURNS_AT_ONCE))

    async def refine(self, attempt: Attempt) -> None:
        owner = (await retry_in_thread(attempt.read)).owner
        try:
            while takes := await run_guarded(self._deletion(attempt), self._take_turn(attempt, owner)):
                await self.watcher.ended([attempt.job_id, *takes])
        except JobGone:
            raise
        except Exception:
            logger.exception("%s failed", attempt.job_id)
            announce_end(self.link, await retry_in_thread(attempt.finish, [], [], **INTERNAL_FAILURE))

    async def adopt_orphans(self, own_queues: Collection[str]) -> None:
        """Lets refinements whose reasoner is gone end without it. In a cluster, another gateway may bring it back."""
        seconds = max(self.settings.render_timeout_seconds, self.settings.worker_timeout_seconds)
        seconds *= self.settings.database_url is not None
        await asyncio.sleep(seconds)
        while True:
            with logging_errors("The search for refinements with no reasoner failed"):
                if await retry_in_thread(self.stores.queues.move_orphans, own_queues, seconds):
                    self.link.send(Wake(queue=GATEWAY_QUEUE))
            if not seconds:
                return
            await asyncio.sleep(seconds / 4)

    async def _take_turn(self, attempt: Attempt, owner: str) -> list[str]:
        async def from_the_record() -> list[str]:
            job = await asyncio.to_thread(attempt.read)
            return [] if job.finished else await Turn(job, attempt, self).take()

        async with self.turns.of(owner):
            return await retry_outages(from_the_record)

    async def _deletion(self, attempt: Attempt) -> NoReturn:
        """Raises JobGone, which takes a question back from the reasoner."""
        while True:
            await self.watcher.ended([attempt.job_id])
            if (job := await retry_in_thread(attempt.read)).error_code == CANCELLED:
                raise JobGone
            if job.finished:
                await asyncio.Future()  # The turn has ended it, and is clearing up.


class Turn:
    """All that can be done before the next take ends."""

    def __init__(self, job: Job, attempt: Attempt, refiner: Refiner) -> None:
        assert job.refinement is not None
        self._job, self._refinement, self._attempt = job, job.refinement, attempt
        self._stores, self._link, self._settings = refiner.stores, refiner.link, refiner.settings
        self._asker = refiner.asker_for(job.refinement.reasoner, job.owner)
        self._request = GenerationRequest.model_validate(job.request)
        self._result, self._timings = dict(job.result), dict(job.timings)
        self._crashes = job.attempts

    async def take(self) -> list[str]:
        """The takes to wait for. With none, the job has ended."""
        if self._refinement.enhance_prompt and "revised_prompt" not in self._result:
            try:
                async with self._asking("enhancing"):
                    prompt = await enhance(self._asker, self._job.id, self._request, self._settings.enhance_detail)
            except NoAnswer as error:
                await self._finish([], [], error_code="enhancement_failed", error_message=str(error))
                return []
            self._result["revised_prompt"] = prompt
            await self._record(self._attempt.write, result=self._result, **self._answered())
        while True:
            takes = await asyncio.to_thread(self._stores.jobs.takes_of, [self._job.id])
            standing = Standing(self._refinement, takes, self._request.n if self._refinement.best_of else 1)
            if standing.is_settled:
                await self._settle(standing)
                return []
            workers = await asyncio.to_thread(self._stores.queues.workers, self._settings.worker_timeout_seconds)
            if numbers := standing.more_takes(workers[self._job.model]):
                more = new_takes(self._job, numbers, self._result.get("revised_prompt"))
                await asyncio.to_thread(self._attempt.add_takes, more)
                self._link.send(Wake(queue=RENDER_QUEUE + self._job.model))
            elif standing.unjudged:
                await self._judge(standing.unjudged[0])
            else:
                return [take.id for take in standing.unfinished]

    async def _judge(self, take: Job) -> None:
        media = stored(take.kind, take.outputs[0].key, **span_of(self._request))
        try:
            async with self._asking("judging"):
                verdict = await judge(self._asker.ask, media, self._request.prompt, self._refinement.criteria)
        except NoAnswer as error:
            verdict = {"error": str(error)}
        await self._record(self._attempt.record_verdict, take.id, verdict, **self._answered())

    @asynccontextmanager
    async def _asking(self, stage: str) -> AsyncIterator[None]:
        """It counts as a crash until its outcome is recorded, since a question may be what kills the gateway."""
        crashes, self._crashes = self._crashes, 0
        if crashes >= MAX_CRASHES:
            raise NoAnswer(f"the gateway died {MAX_CRASHES} times while it asked")
        await self._record(self._attempt.write, status="in_progress", stage=stage, attempts=crashes + 1)
        began = time.monotonic()
        try:
            yield
        except NoAnswer:
            raise
        except InvalidInput as error:
            raise NoAnswer(error.reason.rstrip(".")) from error
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) or outage_of(error):
                with suppress_outages(), suppress(JobGone):
                    await asyncio.to_thread(self._attempt.write, stage=None, attempts=crashes)
                raise
            logger.exception("The reasoner failed while %s", stage)
            raise NoAnswer("the server's log has the cause") from error
        finally:
            self._timings[stage] = round(self._timings.get(stage, 0) + time.monotonic() - began, 3)

    def _answered(self) -> dict[str, Any]:
        return {"timings": self._timings, "attempts": 0, "stage": None}

    async def _record(self, write: Callable[..., object], *arguments: object, **values: object) -> None:
        """Waits out an outage, or else the next turn would take the question for a crash."""
        await retry_in_thread(write, *arguments, **values)
        self._link.send(Progress(job_id=self._job.id))

    async def _settle(self, standing: Standing) -> None:
        winners, takes = standing.winners, standing.takes
        warnings = [*self._job.warnings, *(warning for take in takes for warning in take.warnings)]
        for take in takes:
            for stage, seconds in take.timings.items():
                # Takes wait side by side, so only the first one's wait counts.
                if stage != "queued" or take is takes[0]:
                    self._timings[stage] = round(self._timings.get(stage, 0) + seconds, 3)
        if winners:
            self._result |= winners[0].result | {"winners": [take.id for take in winners]}
            # Workers may differ, and each image may come from another.
            used = (name for take in winners for name in take.result.get("approximations", ()))
            self._result["approximations"] = list(dict.fromkeys(used))
            self._result["guardrails"] = all(take.result.get("guardrails") for take in winners)
            self._result["seeds"] = [seed for take in winners for seed in take.seeds]
            values: dict[str, Any] = {"warnings": list(dict.fromkeys(warnings + standing.warnings()))}
        else:
            failed = next(take for take in takes if take.error_code)
            values = {"error_code": failed.error_code, "error_message": failed.error_message}
            if failed.error_code == "content_policy_violation" and self._refinement.enhance_prompt:
                values["error_message"] += " With enhance_prompt, the prompt is what the reasoner wrote."
        values["steps_done"] = sum(take.steps_done for take in takes)
        await self._finish(winners, standing.unfinished, **values)

    async def _finish(self, winners: Sequence[Job], dropped: Sequence[Job], **values: Any) -> None:
        outputs, ids = [output for take in winners for output in take.outputs], [take.id for take in dropped]
        values |= {"result": self._result, "timings": self._timings}
        announce_end(self._link, await asyncio.to_thread(self._attempt.finish, outputs, ids, **values))
        self._link.send(*(Cancel(job_id=take_id) for take_id in ids))
        logger.info("%s %s", "Completed" if winners else "Failed", self._job.id)
        await self._stores.blobs.discard(*ids)

"""One turn at a loop: does all that can be done before its next take ends. Each step is recorded as it is taken."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from app.config.settings import Settings
from app.core.outages import suppress_outages
from app.jobs.ranking import Standing
from app.jobs.refinement import Loop
from app.jobs.takes import new_takes
from app.refine.asking import Asker, NoAnswer
from app.refine.enhance import enhance
from app.refine.judge import judge
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest
from storage.faults import outage_of
from storage.records import Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
MAX_CRASHES = 3


class Turn:
    def __init__(self, job: Job, asker: Asker, stores: Stores, settings: Settings) -> None:
        self._job = job
        self._asker = asker
        self._stores = stores
        self._settings = settings
        self._loop = Loop.model_validate(job.loop)
        self._request = GenerationRequest.model_validate(job.request)
        self._result, self._timings = dict(job.result), dict(job.timings)
        self._is_deadly = job.attempts > MAX_CRASHES

    async def take(self) -> None:
        loops = self._stores.loops
        if self._loop.enhance_prompt and "revised_prompt" not in self._result:
            try:
                revising = partial(enhance, self._asker, self._job.id, self._request, self._settings.enhance_detail)
                self._result["revised_prompt"] = await self._consult("enhancing", revising)
            except NoAnswer as error:
                return await self._finish([], [], error_code="enhancement_failed", error_message=_cause(error))
            await self._write(result=self._result, timings=self._timings, attempts=1)
        while True:
            takes = await asyncio.to_thread(self._stores.jobs.takes_of, [self._job.id])
            standing = Standing(self._loop, takes, self._request.n if self._loop.best_of else 1)
            if standing.is_settled:
                return await self._settle(standing)
            alive = await asyncio.to_thread(self._stores.workers.alive, self._settings.worker_timeout_seconds)
            if numbers := standing.more_takes(list(alive.values()).count(self._job.model)):
                more = new_takes(self._job, numbers, self._result.get("revised_prompt"))
                await asyncio.to_thread(loops.add_takes, self._job, more)
            if not standing.unjudged:
                return await asyncio.to_thread(loops.rest, self._job)
            await self._judge(standing.unjudged[0])

    async def _judge(self, take: Job) -> None:
        judging = partial(judge, self._asker, take.outputs[0].key, self._request, self._loop.criteria)
        try:
            verdict = await self._consult("judging", judging)
        except NoAnswer as error:
            verdict = {"error": _cause(error)}
        await asyncio.to_thread(self._stores.loops.record_verdict, self._job, take, verdict, self._timings)

    async def _consult(self, stage: str, work: Callable[[], Awaitable[Result]]) -> Result:
        if self._is_deadly:
            self._is_deadly = False
            raise NoAnswer(f"the gateway died {MAX_CRASHES} times while it asked")
        await self._write(status="in_progress", stage=stage)
        began = time.monotonic()
        try:
            return await work()
        except NoAnswer:
            raise
        except InvalidInput as error:
            raise NoAnswer(error.reason.rstrip(".")) from error
        except Exception as error:
            if outage_of(error):
                raise
            logger.exception("The reasoner failed while %s", stage)
            raise NoAnswer("the server's log has the cause") from error
        finally:
            self._timings[stage] = round(self._timings.get(stage, 0) + time.monotonic() - began, 3)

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
            self._result["seeds"] = [seed for take in winners for seed in _seeds_of(take)]
            values: dict[str, Any] = {"warnings": list(dict.fromkeys(warnings + standing.warnings()))}
        else:
            failed = next(take for take in takes if take.error_code)
            values = {"error_code": failed.error_code, "error_message": failed.error_message}
            if failed.error_code == "content_policy_violation" and self._loop.enhance_prompt:
                values["error_message"] += " With enhance_prompt, the prompt is what the reasoner wrote."
        await self._finish(winners, standing.unfinished, **values)

    async def _finish(self, winners: Sequence[Job], dropped: Sequence[Job], **values: Any) -> None:
        outputs, ids = [output for take in winners for output in take.outputs], [take.id for take in dropped]
        finish = self._stores.loops.finish
        await asyncio.to_thread(finish, self._job, outputs, ids, self._timings, result=self._result, **values)
        logger.info("%s %s", "Completed" if winners else "Failed", self._job.id)
        with suppress_outages():
            await self._stores.delete_files(ids)

    async def _write(self, **values: Any) -> None:
        await asyncio.to_thread(self._stores.loops.write, self._job, **values)


def _seeds_of(take: Job) -> range:
    return GenerationRequest.model_validate(take.request).seeds


def _cause(error: NoAnswer) -> str:
    return f"The reasoner failed: {error}."

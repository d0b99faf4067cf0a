"""One job's render: from its inputs to its stored files and its finished record."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import numpy as np

from app.core.errors import INTERNAL_FAILURE
from app.core.outages import retry_in_thread, retry_outages, suppress_outages
from app.core.tasks import run_guarded
from app.jobs.executor import announce_end
from app.jobs.inputs import SOURCE, load_inputs
from app.link.messages import Load, Progress
from app.link.transport import Link
from app.worker.outputs import write_video
from app.worker.tracking import Tracker
from engines.base.errors import EngineLost, RenderFailed, invalid_output
from engines.generator.events import Event
from engines.generator.interface import Generator, Rendered, RenderedVideo, approximations
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_image
from storage.attempts import MAX_CRASHES, Attempt, JobGone
from storage.faults import SUSPECTS
from storage.records import Job, Output
from storage.stores import Stores

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
REPORT_SECONDS = 0.1


class Render:
    def __init__(
        self, job: Job, attempt: Attempt, generator: Generator, spec: Load, stores: Stores, link: Link
    ) -> None:
        self.job = job
        self._attempt = attempt
        self._tracker = Tracker(job, spec.generator)
        self._generator = generator
        self._spec = spec.generator
        self._stores = stores
        self._link = link
        self.has_news = asyncio.Event()
        self._rendering_since: float | None = None

    @property
    def silent_seconds(self) -> float:
        """For how long the engine has had the job and said nothing."""
        since = self._rendering_since
        return 0 if since is None else time.time() - max(since, self._tracker.last_event_at)

    async def run(self, on_rendered: Callable[[], Awaitable[None]]) -> None:
        """To the job's end. Raises JobGone or EngineLost."""
        try:
            outputs = await self._produce(on_rendered)
        except (JobGone, EngineLost):
            raise
        except Exception as error:
            logger.exception("%s failed", self.job.id)
            known = isinstance(error, RenderFailed) and {"error_code": error.code, "error_message": str(error)}
            return await self.finish([], **known or INTERNAL_FAILURE)
        finally:
            self._rendering_since = None
        await self.finish(outputs)
        await self._record_pace(self._tracker.other_seconds)
        logger.info("Completed %s", self.job.id)

    async def finish(self, outputs: list[Output], **error: str) -> None:
        self._tracker.enter("failed" if error else "completed")
        announce_end(self._link, await retry_in_thread(self._attempt.finish, outputs, **self._tracker.progress | error))

    async def clear_up(self) -> None:
        """Removes the outputs of this and earlier attempts that the record does not name."""
        if (job := await asyncio.to_thread(self._stores.jobs.get, self.job.id)) is None:
            return await self._stores.blobs.delete_all(self.job.id)
        attempts, indexes = range(1, self._attempt.number + 1), range(job.request["n"])
        written = {_output_key(job, number, index) for number in attempts for index in indexes}
        for key in written - {output.key for output in job.outputs}:
            await self._stores.blobs.delete(key)

    async def _produce(self, on_rendered: Callable[[], Awaitable[None]]) -> list[Output]:
        request = GenerationRequest.model_validate(self.job.request)
        self._admit(request)
        inputs = await self._retry_outages(partial(load_inputs, self._stores.blobs, self.job.inputs_id, request))

        def note(event: Event) -> None:
            self._tracker.note(event)
            self.has_news.set()

        outputs = []
        for index, seed in enumerate(request.seeds):
            self._rendering_since = time.time()
            rendered = await run_guarded(self._follow(), self._generator.render(request, seed, inputs, note))
            self._rendering_since = None
            self._tracker.end_render(request)
            if seed == request.seeds[-1]:
                await on_rendered()
            if isinstance(rendered, RenderedVideo):  # An image is encoded in a moment.
                await self._report()
            outputs.append(await self._retry_outages(partial(self._store, index, request, rendered)))
        return outputs

    async def _record_pace(self, other_seconds: float | None = None) -> None:
        if (step_seconds := self._tracker.step_seconds) is not None:
            with suppress_outages():
                record = self._stores.schedule.record_pace
                await asyncio.to_thread(record, self.job.model, self.job.step_work, step_seconds, other_seconds)

    def _admit(self, request: GenerationRequest) -> None:
        """The worker may have other settings than the server that took the job."""
        if self.job.attempts > MAX_CRASHES:
            cause = f"The worker died {MAX_CRASHES} times on this job, perhaps for lack of memory."
            raise RenderFailed("worker_crashed", f"{cause} Lower size or num_frames.")
        if request.lora and request.lora.name not in self._spec.loras:
            raise RenderFailed("lora_not_found", f"The worker does not have the LoRA {request.lora.name}.")
        self._tracker.result["revision"] = self._generator.revision
        self._tracker.result["approximations"] = approximations(self._spec, request)
        self._tracker.expect_guardrails(request)

    async def _retry_outages(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Waits out an outage, for as long as the job is ours. A render is too dear to throw away."""

        async def once() -> Result:
            try:
                return await work()
            except SUSPECTS:
                await self._report()
                raise

        return await retry_outages(once)

    async def _report(self) -> None:
        """Raises JobGone."""
        with suppress_outages():
            await asyncio.to_thread(self._attempt.write, **self._tracker.progress)
            self._link.send(Progress(job_id=self.job.id))

    async def _follow(self) -> NoReturn:
        """Records the engine's progress, and raises as soon as the render should stop."""
        reported = None
        while True:
            await asyncio.sleep(REPORT_SECONDS)
            if reported:
                await self.has_news.wait()
            self.has_news.clear()
            self._tracker.enforce_guardrails()
            if reported == (reported := self._tracker.progress):
                with suppress_outages():
                    await asyncio.to_thread(self._attempt.read)
            else:
                await self._record_pace()
                await self._report()

    async def _store(self, index: int, request: GenerationRequest, rendered: Rendered) -> Output:
        blobs, key = self._stores.blobs, _output_key(self.job, self._attempt.number, index)
        if not isinstance(rendered, RenderedVideo):
            content = await asyncio.to_thread(encode_image, rendered, request.output_format, request.output_compression)
            return Output(key, f"image/{request.output_format}", await blobs.put(key, content))
        _require_all_parts(request, rendered)
        if rendered.action is not None:
            self._tracker.result["action"] = rendered.action.tolist()
        source = await blobs.path(f"{self.job.inputs_id}/{SOURCE}") if request.extension else Path()
        with tempfile.NamedTemporaryFile(dir=self._stores.locations.scratch) as file:
            shape = await asyncio.to_thread(write_video, request, rendered, source, Path(file.name), self._tracker.warn)
            if shape != request.shape:
                self._tracker.warn(f"the model made {shape}, which is not what was planned.")
                self._tracker.result["shape"] = shape
            return Output(key, "video/mp4", await blobs.put(key, Path(file.name)))


def _output_key(job: Job, attempt_number: int, index: int) -> str:
    """Each attempt has its own, so that a worker that wakes up late overwrites nothing."""
    suffix = job.request["output_format"] if job.kind == "image" else "mp4"
    return f"{job.id}/{index}{f'-{attempt_number}' if attempt_number > 1 else ''}.{suffix}"


def _require_all_parts(request: GenerationRequest, rendered: RenderedVideo) -> None:
    options = request.extra_params
    for name, is_missing in (
        ("frames", not len(rendered.frames)),
        ("sound", options.generate_sound and rendered.sound is None),
        ("action", options.action_mode and rendered.action is None),
    ):
        if is_missing:
            raise RenderFailed("engine_error", f"The engine returned no {name}. The server's log may have the cause.")
    if rendered.action is not None and not np.isfinite(rendered.action).all():
        raise invalid_output("actions")

"""One attempt at a job: from its inputs to its stored files."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import numpy as np

from app.core.outages import retry_outages, suppress_outages
from app.core.tasks import run_guarded
from app.jobs.inputs import SOURCE, load_inputs
from app.schemas.link import WorkerSpec
from app.worker.guardrails import Guarding
from app.worker.outputs import write_video
from app.worker.tracking import Tracker
from engines.base.errors import RenderFailed, invalid_output
from engines.generator.interface import Generator, Rendered, RenderedImage, RenderedVideo, approximations
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_image
from storage.records import Job, Output
from storage.stores import Stores

Result = TypeVar("Result")
MAX_CRASHES = 3
POLL_SECONDS = 0.1


class JobGone(Exception):
    """It was deleted, or another worker has taken it over."""


class Attempt:
    def __init__(self, job: Job, generator: Generator, spec: WorkerSpec, stores: Stores) -> None:
        self.job = job
        self.tracker = Tracker(job)
        self._generator = generator
        self._spec = spec.generator
        self._stores = stores
        self._rendering_since: float | None = None

    @property
    def silent_seconds(self) -> float:
        """For how long the engine has had the job and said nothing."""
        since = self._rendering_since
        return 0 if since is None else time.time() - max(since, self.tracker.last_event_at)

    async def produce(self, on_rendered: Callable[[], Awaitable[None]]) -> list[Output]:
        request = GenerationRequest.model_validate(self.job.request)
        self._admit(request)
        guarding = Guarding(request, self._spec, self.tracker)
        try:
            inputs = await self._patiently(partial(load_inputs, self._stores.blobs, self.job.inputs_id, request))
        except FileNotFoundError as error:
            raise RenderFailed(
                "content_missing", "Its inputs are no longer in the blob store. Submit it again."
            ) from error
        outputs = []
        for index, seed in enumerate(request.seeds):
            self._rendering_since = time.time()
            rendering = self._generator.render(request, seed, inputs, guarding.note)
            rendered = await run_guarded(self._follow(guarding), rendering)
            self._rendering_since = None
            guarding.end_render()
            self.tracker.enter("encoding")
            if seed == request.seeds[-1]:
                await on_rendered()
            outputs.append(await self._patiently(partial(self._store, index, request, rendered)))
        return outputs

    async def record_pace(self, other_seconds: float | None = None) -> None:
        if (step_seconds := self.tracker.step_seconds) is not None:
            with suppress_outages():
                record = self._stores.paces.record
                await asyncio.to_thread(record, self.job.model, self.job.step_work, step_seconds, other_seconds)

    def _admit(self, request: GenerationRequest) -> None:
        """The worker may have other settings than the server that took the job."""
        if self.job.attempts > MAX_CRASHES:
            raise RenderFailed(
                "worker_crashed",
                f"The worker died {MAX_CRASHES} times on this job, perhaps for lack of memory. "
                "Lower size or num_frames.",
            )
        if request.lora and request.lora.name not in self._spec.loras:
            raise RenderFailed("lora_not_found", f"The worker does not have the LoRA {request.lora.name}.")
        self.tracker.result["revision"] = self._generator.revision
        self.tracker.result["approximations"] = approximations(self._spec, request)

    async def _patiently(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Waits out an outage, for as long as the job is ours. A render is too dear to throw away."""

        async def if_still_held() -> Result:
            await self._check(report=True)
            return await work()

        return await retry_outages(if_still_held)

    async def _check(self, *, report: bool) -> None:
        job, jobs = self.job, self._stores.jobs
        with suppress_outages():
            if report:
                is_held = await asyncio.to_thread(jobs.report, job, self.tracker.progress) is not None
            else:
                is_held = await self._stores.recall.of(jobs.is_held, job.id, job.starts)
            if not is_held:
                raise JobGone

    async def _follow(self, guarding: Guarding) -> NoReturn:
        reported = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            guarding.enforce()
            is_new, reported = reported != self.tracker.progress, self.tracker.progress
            if is_new:
                await self.record_pace()
            await self._check(report=is_new)

    async def _store(self, index: int, request: GenerationRequest, rendered: Rendered) -> Output:
        blobs, key = self._stores.blobs, output_key(self.job, self.job.starts, index)
        if isinstance(rendered, RenderedImage):
            content = await asyncio.to_thread(
                encode_image, rendered.image, request.output_format, request.output_compression
            )
            return Output(key, f"image/{request.output_format}", await blobs.put(key, content))
        _require_all_parts(request, rendered)
        if rendered.action is not None:
            self.tracker.result["action"] = rendered.action.tolist()
        source = await blobs.path(f"{self.job.inputs_id}/{SOURCE}") if request.extension else Path()
        with tempfile.NamedTemporaryFile(dir=self._stores.locations.scratch) as file:
            shape = await asyncio.to_thread(write_video, request, rendered, source, Path(file.name), self.tracker.warn)
            if shape != request.shape:
                self.tracker.warn("the model made {}x{} x {} frames, which is not what was planned.".format(*shape))
                self.tracker.result["shape"] = shape
            return Output(key, "video/mp4", await blobs.put(key, Path(file.name)))


def output_key(job: Job, start: int, index: int) -> str:
    """Each start has its own, so that a worker that wakes up late overwrites nothing."""
    suffix = job.request["output_format"] if job.kind == "image" else "mp4"
    return f"{job.id}/{index}{f'-{start}' if start > 1 else ''}.{suffix}"


def _require_all_parts(request: GenerationRequest, rendered: RenderedVideo) -> None:
    options = request.extra_params
    for name, is_missing in (
        ("frames", not len(rendered.frames)),
        ("sound", options.get("generate_sound") and rendered.sound is None),
        ("action", options.get("action_mode") and rendered.action is None),
    ):
        if is_missing:
            raise RenderFailed("engine_error", f"The engine returned no {name}. The server's log may have the cause.")
    if rendered.action is not None and not np.isfinite(rendered.action).all():
        raise invalid_output("actions")

"""Takes one job from its record to its stored files."""

import asyncio
import logging
import tempfile
from pathlib import Path
from typing import NoReturn

import numpy as np

from app.jobs.inputs import SOURCE, load_inputs
from app.jobs.outputs import write_video
from app.jobs.tracking import Tracker
from app.racing import unless
from engines.errors import EngineLost, RenderFailed, invalid_output
from engines.generator.interface import Generator, GeneratorSpec, Rendered, RenderedImage, RenderedVideo
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_picture
from storage.records import Job, Output
from storage.stores import Stores

logger = logging.getLogger(__name__)

MAX_CRASHES = 3
POLL_SECONDS = 0.1


class JobDeleted(Exception):
    pass


class JobRunner:
    def __init__(self, generator: Generator, spec: GeneratorSpec, stores: Stores, scratch: Path) -> None:
        self._generator = generator
        self._spec = spec
        self._jobs = stores.jobs
        self._blobs = stores.blobs
        self._paces = stores.paces
        self._scratch = scratch
        self.busy = False

    async def run(self, job_id: str) -> None:
        """Returns once the job is finished or gone. If it raises, the job is still to be done."""
        self.busy = True
        try:
            if job := await asyncio.to_thread(self._jobs.start, job_id):
                await self._attempt(job)
            if await asyncio.to_thread(self._jobs.get, job_id) is None:
                await self._blobs.delete_all(job_id)
        except asyncio.CancelledError:
            await asyncio.to_thread(self._jobs.release, job_id)
            raise
        finally:
            self.busy = False

    async def _attempt(self, job: Job) -> None:
        logger.info("Rendering %s", job.id)
        tracker = Tracker(job)
        try:
            outputs = await self._produce(job, tracker)
        except JobDeleted:
            logger.info("Stopped %s, which was deleted", job.id)
        except EngineLost:
            raise
        except Exception as error:
            logger.exception("%s failed", job.id)
            if not isinstance(error, RenderFailed):
                error = RenderFailed("internal_error", "The job failed on the server. Its log has the cause.")
            tracker.enter("failed")
            await asyncio.to_thread(self._jobs.fail, job.id, tracker.progress, error.code, str(error))
        else:
            tracker.enter("completed")
            await asyncio.to_thread(self._jobs.complete, job.id, tracker.progress, outputs)
            await self._record_pace(job, tracker, tracker.other_seconds)
            logger.info("Completed %s", job.id)

    async def _produce(self, job: Job, tracker: Tracker) -> list[Output]:
        request = GenerationRequest.model_validate(job.request)
        self._admit(job, request, tracker)
        inputs = await load_inputs(self._blobs, job.id, request)
        outputs = []
        for index, seed in enumerate(request.seeds):
            rendering = self._generator.render(request, seed, inputs, tracker.note)
            rendered = await unless(self._report_until_deleted(job, tracker), rendering)
            tracker.enter("encoding")
            if await asyncio.to_thread(self._jobs.report, job.id, tracker.progress) is None:
                raise JobDeleted
            outputs.append(await self._store(job.id, index, request, rendered, tracker))
        return outputs

    def _admit(self, job: Job, request: GenerationRequest, tracker: Tracker) -> None:
        """The server may have been restarted with other settings since it took the job."""
        if job.attempts > MAX_CRASHES:
            raise RenderFailed(
                "worker_crashed",
                f"The worker died {MAX_CRASHES} times on this job, perhaps for lack of memory. "
                "Lower size or num_frames.",
            )
        if request.lora and request.lora.name not in self._spec.loras:
            raise RenderFailed("lora_not_found", f"The server no longer has the LoRA {request.lora.name}.")
        guarded = self._spec.runs_guardrails(request.extra_params.get("guardrails"))
        if request.guardrails not in (None, guarded):
            tracker.warn(f"guardrails {'ran' if guarded else 'did not run'}: they are now {self._spec.guardrails}.")
        tracker.result |= {"guardrails": guarded, "revision": self._generator.revision}

    async def _store(
        self, job_id: str, index: int, request: GenerationRequest, rendered: Rendered, tracker: Tracker
    ) -> Output:
        if isinstance(rendered, RenderedImage):
            key = f"{job_id}/{index}.{request.output_format}"
            content = await asyncio.to_thread(
                encode_picture, rendered.picture, request.output_format, request.output_compression
            )
            return Output(key, f"image/{request.output_format}", await self._blobs.put(key, content))
        _require_all_parts(request, rendered)
        if rendered.action is not None:
            tracker.result["action"] = rendered.action.tolist()
        key, source = f"{job_id}/{index}.mp4", self._blobs.path(f"{job_id}/{SOURCE}")
        with tempfile.NamedTemporaryFile(dir=self._scratch) as file:
            shape = await asyncio.to_thread(write_video, request, rendered, source, Path(file.name), tracker.warn)
            if shape != request.shape:
                tracker.warn("the model made {}x{} x {} frames, which is not what was planned.".format(*shape))
                tracker.result["shape"] = shape
            return Output(key, "video/mp4", await self._blobs.put(key, Path(file.name)))

    async def _report_until_deleted(self, job: Job, tracker: Tracker) -> NoReturn:
        reported = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if reported == (progress := tracker.progress):
                found = await asyncio.to_thread(self._jobs.get, job.id)
            else:
                await self._record_pace(job, tracker)
                found, reported = await asyncio.to_thread(self._jobs.report, job.id, progress), progress
            if found is None:
                raise JobDeleted

    async def _record_pace(self, job: Job, tracker: Tracker, other_seconds: float | None = None) -> None:
        if tracker.step_seconds is not None:
            await asyncio.to_thread(self._paces.record, job.model, job.step_work, tracker.step_seconds, other_seconds)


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

"""Takes one job from its record to its stored files."""

import asyncio
import logging
import tempfile
from pathlib import Path
from typing import NoReturn

from app.racing import unless
from engines.errors import EngineLost, RenderFailed
from engines.generator.interface import Generator, Rendered, RenderedImage
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_mp4, encode_picture
from engines.media.pictures import read_picture
from storage.blobs import BlobStore, reference_key
from storage.jobs import Job, JobStore, Output

logger = logging.getLogger(__name__)

MAX_CRASHES = 3
DELETION_POLL_SECONDS = 0.1


class JobDeleted(Exception):
    pass


class JobRunner:
    def __init__(self, generator: Generator, jobs: JobStore, blobs: BlobStore, scratch: Path) -> None:
        self._generator = generator
        self._jobs = jobs
        self._blobs = blobs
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
        try:
            outputs = await self._produce(job)
        except JobDeleted:
            logger.info("Stopped %s, which was deleted", job.id)
        except EngineLost:
            raise
        except Exception as error:
            logger.exception("%s failed", job.id)
            if not isinstance(error, RenderFailed):
                error = RenderFailed("internal_error", "The job failed on the server. Its log has the cause.")
            await asyncio.to_thread(self._jobs.fail, job.id, error.code, str(error))
        else:
            await asyncio.to_thread(self._jobs.complete, job.id, outputs)
            logger.info("Completed %s", job.id)

    async def _produce(self, job: Job) -> list[Output]:
        if job.attempts > MAX_CRASHES:
            raise RenderFailed(
                "worker_crashed",
                f"The worker died {MAX_CRASHES} times on this job, perhaps for lack of memory. "
                "Lower size or num_frames.",
            )
        request = GenerationRequest.model_validate(job.request)
        reference = None
        if request.has_reference:
            reference = await asyncio.to_thread(read_picture, await self._blobs.read(reference_key(job.id)))
        outputs = []
        for index, seed in enumerate(request.seeds):
            rendering = self._generator.render(request, seed, reference)
            rendered = await unless(self._deleted(job.id), rendering)
            outputs.append(await self._store(f"{job.id}/{index}", request, rendered))
        return outputs

    async def _store(self, stem: str, request: GenerationRequest, rendered: Rendered) -> Output:
        if isinstance(rendered, RenderedImage):
            key = f"{stem}.{request.output_format}"
            content = await asyncio.to_thread(
                encode_picture, rendered.picture, request.output_format, request.output_compression
            )
            return Output(key, f"image/{request.output_format}", await self._blobs.put(key, content))
        key = f"{stem}.mp4"
        with tempfile.NamedTemporaryFile(dir=self._scratch) as file:
            await asyncio.to_thread(encode_mp4, rendered.frames, request.fps, Path(file.name))
            return Output(key, "video/mp4", await self._blobs.put(key, Path(file.name)))

    async def _deleted(self, job_id: str) -> NoReturn:
        while True:
            await asyncio.sleep(DELETION_POLL_SECONDS)
            if await asyncio.to_thread(self._jobs.get, job_id) is None:
                raise JobDeleted

"""The gateway's side of a job: submit, look up, wait and delete."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn

from PIL import Image
from starlette.requests import ClientDisconnect

from app.errors import DO_NOT_RETRY, ApiError
from app.racing import unless
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_picture
from storage.blobs import BlobStore, reference_key
from storage.jobs import Job, JobStore, Kind, Output, new_job_id

POLL_SECONDS = 0.03


class JobService:
    def __init__(self, jobs: JobStore, blobs: BlobStore, stopping: asyncio.Event) -> None:
        self._jobs = jobs
        self._blobs = blobs
        self._stopping = stopping

    async def submit(
        self,
        model: str,
        request: GenerationRequest,
        warnings: list[str],
        reference: Image.Image | None = None,
    ) -> Job:
        job_id = new_job_id(request.modality)
        stored = request.model_dump(mode="json")
        try:
            if reference is not None:
                content = await asyncio.to_thread(encode_picture, reference, "png")
                await self._blobs.put(reference_key(job_id), content)
            return await asyncio.to_thread(self._jobs.submit, job_id, request.modality, model, stored, warnings)
        except Exception:
            await self._blobs.delete_all(job_id)
            raise

    async def get(self, kind: Kind, job_id: str) -> Job:
        job = await asyncio.to_thread(self._jobs.get, job_id)
        if job is None or job.kind != kind:
            message = f"There is no {kind} '{job_id[:100]}'. Check the id; it may have been deleted."
            raise ApiError(404, f"{kind}_not_found", message, f"{kind}_id")
        return job

    async def page(self, kind: Kind, *, after: str | None, limit: int, newest_first: bool) -> list[Job]:
        return await asyncio.to_thread(self._jobs.page, kind, after=after, limit=limit, newest_first=newest_first)

    async def delete(self, job: Job) -> None:
        """A worker that is rendering the job notices that its record is gone, and stops."""
        await asyncio.to_thread(self._jobs.delete, job.id)
        await self._blobs.delete_all(job.id)

    async def drop_abandoned(self) -> None:
        """For start-up. An image's id goes out only with its result, so nobody can claim an unfinished one."""
        for job in await asyncio.to_thread(self._jobs.unfinished, "image"):
            await self.delete(job)

    async def wait(self, job: Job, disconnected: Coroutine[Any, Any, NoReturn]) -> Job:
        """The finished job. If the client leaves first, nobody knows the job's id, so it is deleted."""
        try:
            return await unless(disconnected, self._finished(job))
        except ClientDisconnect:
            await self.delete(job)
            raise

    async def _finished(self, job: Job) -> Job:
        while not job.finished:
            if self._stopping.is_set():
                raise await self._interrupted(job)
            await asyncio.sleep(POLL_SECONDS)
            job = await self.get(job.kind, job.id)
        return job

    async def _interrupted(self, job: Job) -> ApiError:
        if job.kind == "image":
            await self.delete(job)
            return ApiError(503, "shutting_down", "The server is stopping. Send the request again later.")
        message = f"The server is stopping. The job resumes when it is back: poll /v1/videos/{job.id}."
        return ApiError(503, "shutting_down", message, headers={"X-Video-Id": job.id, **DO_NOT_RETRY})


def raise_if_failed(job: Job, headers: dict[str, str] | None = None) -> None:
    """For the routes that wait, whose callers expect a file or an HTTP error."""
    if job.error_code is not None:
        blocked = job.error_code == "content_policy_violation"
        status, param = (400, "prompt") if blocked else (500, None)
        raise ApiError(status, job.error_code, job.error_message or "", param, DO_NOT_RETRY | (headers or {}))


def output_of(job: Job, index: int = 0) -> Output:
    param = f"{job.kind}_id"
    if job.status == "failed":
        message = f"This {job.kind} has no content, because its job failed: {job.error_message}"
        raise ApiError(409, f"{job.kind}_failed", message, param, DO_NOT_RETRY)
    if job.status != "completed":
        message = f"This {job.kind} is still {job.status}. Fetch it once its status is completed."
        raise ApiError(409, f"{job.kind}_not_ready", message, param, DO_NOT_RETRY)
    if index not in range(len(job.outputs)):
        raise ApiError(404, "image_not_found", f"index: use 0 to {len(job.outputs) - 1}.", "index")
    return job.outputs[index]

"""The gateway's side of a job: submit, look up, wait and delete."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect

from app.access.caller import caller
from app.core.errors import DO_NOT_RETRY, ApiError, naming_losses, too_many
from app.core.outages import suppress_outages
from app.core.tasks import run_guarded
from app.jobs.forecast import Outlook, read_forecast
from app.planning.deployment import Deployment
from engines.media.source import Source
from storage.faults import outage_of
from storage.jobs import QueueFull
from storage.records import Job, Kind, NewJob, Output, Status, Waiting, stored_key
from storage.stores import Stores

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.02
OUTAGE_POLL_SECONDS = 0.5


class JobService:
    def __init__(self, stores: Stores, stopping: asyncio.Event, deployment: Deployment) -> None:
        self._most_queued = deployment.settings.max_queued_jobs
        self._worker_timeout = deployment.settings.worker_timeout_seconds
        self._catalog = deployment.catalog
        self._rendered_here = {plan.name for plan in deployment.generators if plan.fit.workers}
        self._stores = stores
        self._jobs = stores.jobs
        self._blobs = stores.blobs
        self._recall = stores.recall
        self._stopping = stopping

    async def submit(self, new: NewJob, files: Mapping[str, Source], takes: Sequence[NewJob]) -> Job:
        try:
            for name, content in files.items():
                await self._blobs.put(f"{new.id}/{name}", content)
            job = await asyncio.to_thread(self._jobs.submit, new, self._most_queued, takes)
        except Exception as error:
            # A database that was lost while it committed may have the job. If not, the sweep takes the files.
            if files and outage_of(error) != "database_unavailable":
                with suppress_outages():
                    await self._blobs.delete_all(new.id)
            raise (self._queue_full() if isinstance(error, QueueFull) else error) from error.__cause__
        logger.info("Queued %s", job.id)
        return job

    async def require_fit(self) -> None:
        """Asked before any media is fetched, so that the refusal is quick."""
        if await asyncio.to_thread(self._jobs.count_queued, caller.get().owner) >= self._most_queued:
            raise self._queue_full()

    def _queue_full(self) -> ApiError:
        return too_many("queue_full", f"{self._most_queued:,} jobs are queued, which is max_queued_jobs.", 10)

    async def get(self, kind: Kind, job_id: str) -> Job:
        job = await self._recall.of(self._jobs.get, job_id)
        if job is None or job.kind != kind or not caller.get().may_use(job.id, job.owner):
            raise no_such_job(kind, job_id)
        return job

    @asynccontextmanager
    async def reading(self, job: Job) -> AsyncIterator[None]:
        """For the use of its files. A delete can break that in many ways, and each then says that the job is gone."""
        try:
            with naming_losses():
                yield
        except Exception:
            await self.get(job.kind, job.id)
            raise

    async def with_key(self, idempotency_key: str) -> Job | None:
        """Takes a stored key. What the caller sent under an earlier owner comes first: others may share its name."""
        asking = caller.get()
        sent = idempotency_key.removeprefix(stored_key(asking.owner, ""))
        for owner in asking.earlier_owners:
            job = await asyncio.to_thread(self._jobs.with_key, stored_key(owner, sent))
            # With no owner in front, a client's text could spell out any stored key.
            if job and job.owner == (asking.owner if owner else ""):
                return job
        return await asyncio.to_thread(self._jobs.with_key, idempotency_key)

    async def videos(
        self, *, after: str | None, limit: int, newest_first: bool, status: Status | None, metadata: Mapping[str, str]
    ) -> list[Job]:
        return await asyncio.to_thread(
            self._jobs.page,
            "video",
            caller.get().sees,
            after=after,
            limit=limit,
            newest_first=newest_first,
            status=status,
            metadata=metadata,
        )

    async def takes_of(self, jobs: Sequence[Job]) -> list[Job]:
        loop_ids = tuple(job.id for job in jobs if job.loop)
        return await self._recall.of(self._jobs.takes_of, loop_ids) if loop_ids else []

    async def outlooks(self, jobs: Sequence[Job]) -> dict[str, Outlook]:
        outlooks = {job.id: Outlook() for job in jobs}
        for model in {job.model for job in jobs if not job.finished}:
            own = {job.id: job for job in jobs if job.model == model and not job.finished}.values()
            queued = tuple(Waiting.of(job) for job in own if job.status == "queued" and not job.loop)
            found, warning = await self._recall.of(read_forecast, self._stores, model, queued), await self._stall(model)
            for job in own:
                # A job may have moved on since it was read.
                outlook = found.get(job.id, Outlook(None, 0))
                position = (outlook.queue_position or 1) if job.status == "queued" else None
                outlooks[job.id] = Outlook(position, None if warning else outlook.eta_seconds, warning)
        return outlooks

    def _is_served(self, model: str) -> bool:
        return model in self._catalog.names_of("generator")

    async def _stall(self, model: str) -> str | None:
        """Why this model's jobs do not move, if nothing is there to render them."""
        if self._is_served(model) and model in self._rendered_here:
            return None
        if model in (await asyncio.to_thread(self._stores.workers.alive, self._worker_timeout)).values():
            return None
        if self._is_served(model):
            return f"No worker is running for {model}. This job waits until `cosmos-gateway worker` has started one."
        return (
            f"This server no longer has {model}, so this job waits until a generator has that name again. "
            "Or delete it, and submit it to a model in /v1/models."
        )

    async def delete(self, job: Job) -> None:
        """Whoever is working on the job notices that its record is gone, and stops."""
        loop = await asyncio.to_thread(self._jobs.get, job.parent_id) if job.parent_id else None
        if loop and (not loop.finished or job.id in loop.result.get("winners", ())):
            message = f"This is a take of {loop.id}, which still needs it. Delete that."
            raise ApiError(409, "take_in_use", message, f"{job.kind}_id", DO_NOT_RETRY)
        ids = await asyncio.to_thread(self._jobs.delete, job.id)
        with suppress_outages():  # The sweep takes what is left.
            await self._stores.delete_files(ids)

    async def drop_abandoned(self) -> None:
        """For start-up. An image's id goes out only with its result, so only a key can claim an unfinished one."""
        for job in await asyncio.to_thread(self._jobs.unfinished, "image"):
            if job.idempotency_key is None:
                await self.delete(job)

    async def wait(self, job: Job, disconnected: Coroutine[Any, Any, NoReturn]) -> Job:
        """The completed job, or else an ApiError that names it."""
        try:
            return await run_guarded(disconnected, self.completed(job))
        except ClientDisconnect:
            await self.abandon(job)
            raise

    @asynccontextmanager
    async def awaited_by_a_stream(self, job: Job) -> AsyncIterator[None]:
        """A stream is cancelled or closed when its client leaves."""
        try:
            yield
        except (asyncio.CancelledError, GeneratorExit):
            await self.abandon(job)
            raise

    async def abandon(self, job: Job) -> None:
        """Its client has left, and can find it again only by its key."""
        if job.idempotency_key is None:
            with suppress_outages():
                await self.delete(job)

    async def completed(self, job: Job) -> Job:
        try:
            # A retry with its key can lead to the job of a generator that has gone since.
            if not job.finished and not self._is_served(job.model) and (why := await self._stall(job.model)):
                raise ApiError(503, "model_not_ready", why, "model", DO_NOT_RETRY)
            while not job.finished:
                job = await self.later(job, POLL_SECONDS)
            if job.error_code is not None:
                raise _failure_of(job)
        except ApiError as error:
            if job.kind == "image":
                await self.abandon(job)
            error.headers = {**(error.headers or {}), **headers_of(job)}
            raise
        return job

    async def later(self, job: Job, seconds: float) -> Job:
        if self._stopping.is_set():
            raise _interruption_of(job)
        await asyncio.sleep(seconds)
        with suppress_outages():
            return await self.get(job.kind, job.id)
        await asyncio.sleep(OUTAGE_POLL_SECONDS)
        return job


def no_such_job(kind: Kind, job_id: str) -> ApiError:
    message = f"There is no {kind} '{job_id[:100]}'. Check the id; it may have been deleted."
    return ApiError(404, f"{kind}_not_found", message, f"{kind}_id")


def headers_of(job: Job) -> dict[str, str]:
    """For the routes that wait."""
    warnings = " ".join(job.warnings).encode("unicode_escape").decode()
    return {"X-Video-Id": job.id, "X-Seed": str(job.seeds[0])} | ({"X-Warnings": warnings} if warnings else {})


def _interruption_of(job: Job) -> ApiError:
    if job.kind == "image" or job.idempotency_key:
        return ApiError(503, "shutting_down", "The server is stopping. Send the request again later.")
    message = f"The server is stopping. The job resumes when it is back: poll /v1/videos/{job.id}."
    return ApiError(503, "shutting_down", message, headers=DO_NOT_RETRY)


def _failure_of(job: Job) -> ApiError:
    status, param = (400, "prompt") if job.error_code == "content_policy_violation" else (500, None)
    return ApiError(status, job.error_code or "", job.error_message or "", param, DO_NOT_RETRY)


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

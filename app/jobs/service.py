"""The gateway's side of a job: submit, look up, wait, cancel and delete."""

import asyncio
import hashlib
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from app.access.caller import caller
from app.core.errors import DO_NOT_RETRY, ApiError, naming_losses, too_many
from app.core.outages import suppress_outages
from app.core.tasks import run_guarded
from app.jobs.executor import announce_end
from app.jobs.forecast import Forecaster, Snapshot
from app.jobs.takes import first_takes
from app.jobs.watching import Watcher
from app.link.messages import Cancel, Wake, Watch
from app.link.transport import Link
from app.planning.deployment import Deployment
from engines.base.errors import InvalidInput
from storage.blobs import Content
from storage.jobs import KeyTaken, QueueFull, queue_of
from storage.records import CANCELLED, PRIORITIES, Footage, Job, Kind, NewJob, Output, Priority, stored_key
from storage.stores import Stores

logger = logging.getLogger(__name__)

IDEMPOTENCY_KEY = "Idempotency-Key"
MAX_KEY_LENGTH = 255
LAST_RESULTS_SECONDS = 0.5
# A preview is made at the end of a step.
PREVIEW_SECONDS = 30
FAILURES = {"content_policy_violation": (400, "prompt"), CANCELLED: (409, None)}


class JobService:
    def __init__(self, stores: Stores, link: Link, stopping: asyncio.Event, deployment: Deployment) -> None:
        self._most_queued = deployment.settings.max_queued_jobs
        self._forecaster = Forecaster(stores, deployment)
        self.watcher = Watcher(stores.jobs, self._forecaster, link)
        self._stores = stores
        self._jobs = stores.jobs
        self._link = link
        self._stopping = stopping

    async def submit(self, new: NewJob, files: Mapping[str, Content], videos: Sequence[Footage] = ()) -> Job:
        takes = first_takes(new, new.refinement) if new.refinement else []
        try:
            async with self._stores.blobs.storing(new.id, files) if files else nullcontext():
                job = await asyncio.to_thread(self._jobs.submit, new, self._most_queued, takes, videos)
        except QueueFull:
            raise self._queue_full() from None
        self._link.send(*(Wake(queue=queue_of(queued)) for queued in (new, *takes[:1])))
        logger.info("Queued %s", job.id)
        return job

    async def once(
        self,
        key: str | None,
        route: str,
        body: BaseModel,
        uploads: Mapping[str, Path],
        create: Callable[[str | None, str | None], Awaitable[Job]],
    ) -> Job:
        """The job that has this idempotency key, or else a new one. `create` takes the stored key and a fingerprint."""
        fingerprint = None
        if key is not None:
            if not 0 < len(key) <= MAX_KEY_LENGTH:
                raise InvalidInput(IDEMPOTENCY_KEY, f"it should have 1 to {MAX_KEY_LENGTH} characters.")
            key = stored_key(caller.get().owner, key)
            fingerprint = await asyncio.to_thread(_fingerprint, route, body, uploads)
        while True:
            if key is not None and (earlier := await self._with_key(key)):
                if earlier.fingerprint != fingerprint:
                    message = f"{IDEMPOTENCY_KEY}: it belongs to another request ({earlier.id}). Send a new key."
                    raise ApiError(422, "idempotency_key_reused", message, IDEMPOTENCY_KEY, DO_NOT_RETRY)
                return earlier
            with suppress(KeyTaken):  # By a request that came at the same time.
                return await create(key, fingerprint)

    async def require_queue_space(self) -> None:
        """Asked before any media is fetched, so that the refusal is quick."""
        if await asyncio.to_thread(self._jobs.count_queued, caller.get().owner) >= self._most_queued:
            raise self._queue_full()

    def _queue_full(self) -> ApiError:
        return too_many("queue_full", f"{self._most_queued:,} jobs are queued, which is max_queued_jobs.", 10)

    async def get(self, kind: Kind, job_id: str) -> Job:
        job = await asyncio.to_thread(self._jobs.get, job_id)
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

    async def _with_key(self, idempotency_key: str) -> Job | None:
        """Takes a stored key. What the caller sent under an earlier owner comes first: others may share its name."""
        asking = caller.get()
        sent = idempotency_key.removeprefix(stored_key(asking.owner, ""))
        for owner in asking.earlier_owners:
            job = await asyncio.to_thread(self._jobs.with_key, stored_key(owner, sent))
            # With no owner in front, a client's text could spell out any stored key.
            if job and job.owner == (asking.owner if owner else ""):
                return job
        return await asyncio.to_thread(self._jobs.with_key, idempotency_key)

    async def page(self, kind: Kind, **filters: Any) -> list[Job]:
        """A page of those that the caller sees. The filters are those of `JobStore.page`."""
        return await asyncio.to_thread(self._jobs.page, kind, caller.get().sees, **filters)

    async def snapshots(self, jobs: Sequence[Job]) -> list[Snapshot]:
        return await asyncio.to_thread(self._forecaster.snapshots, jobs)

    async def snapshot(self, job: Job) -> Snapshot:
        return (await self.snapshots([job]))[0]

    async def follow(self, job: Job) -> AsyncGenerator[Snapshot]:
        """The job now and whenever it may have changed, until it has ended."""
        yield (snapshot := await self.snapshot(job))
        with self.watcher.following(job.id) as inbox:
            while not snapshot.job.finished:
                if (latest := await run_guarded(self._interrupt(job), inbox.get())) is None:
                    raise no_such_job(job.kind, job.id)
                yield (snapshot := latest)

    async def delete(self, job: Job) -> None:
        """Whoever is working on the job stops."""
        await self._require_unused(job, "Delete")
        ids = await asyncio.to_thread(self._jobs.delete, job.id)
        if not job.finished:
            self._link.send(*(Cancel(job_id=job_id) for job_id in ids))
        await self._stores.blobs.discard(*ids)

    async def cancel(self, job: Job) -> Job:
        """Ends it as failed, and keeps its record and its finished takes. One that has ended stays as it is."""
        if not job.finished:
            await self._require_unused(job, "Cancel")
            for ended in await asyncio.to_thread(self._jobs.cancel, job.id):
                self._link.send(Cancel(job_id=ended.id))
                announce_end(self._link, ended)
                with suppress_outages():  # The sweep takes what is left.
                    await self._stores.drop_working_files(ended)
        return await self.get(job.kind, job.id)

    async def _require_unused(self, job: Job, verb: str) -> None:
        parent = await asyncio.to_thread(self._jobs.get, job.parent_id) if job.parent_id else None
        if parent and (not parent.finished or job.id in parent.result.get("winners", ())):
            message = f"This is a take of {parent.id}, which still needs it. {verb} that."
            raise ApiError(409, "take_in_use", message, f"{job.kind}_id", DO_NOT_RETRY)

    async def await_preview(self, job: Job) -> None:
        """Asks its worker for one, and returns once that has answered or cannot."""
        if not (number := await asyncio.to_thread(self._jobs.ask_for_preview, job.id)):
            return
        self._link.send(Watch(job_id=job.id))
        with suppress(TimeoutError):
            async with asyncio.timeout(PREVIEW_SECONDS), aclosing(self.follow(job)) as snapshots:
                async for snapshot in snapshots:
                    if snapshot.job.status != "in_progress" or snapshot.job.result.get("previews", 0) >= number:
                        return

    async def drop_abandoned(self) -> None:
        """For start-up."""
        for job in await asyncio.to_thread(self._jobs.tied_to_connections):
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
            is_stranded = not (job.finished or self._forecaster.is_served(job.model))
            if is_stranded and (why := await asyncio.to_thread(self._forecaster.stall, job.model)):
                raise ApiError(503, "model_not_ready", why, "model", DO_NOT_RETRY)
            while not job.finished:
                await run_guarded(self._interrupt(job), self.watcher.ended([job.id]))
                with suppress_outages():
                    job = await self.get(job.kind, job.id)
            if job.error_code is not None:
                status, param = FAILURES.get(job.error_code, (500, None))
                raise ApiError(status, job.error_code, job.error_message or "", param, DO_NOT_RETRY)
        except ApiError as error:
            if job.kind == "image":
                await self.abandon(job)
            error.headers = {**(error.headers or {}), **headers_of(job)}
            raise
        return job

    async def _interrupt(self, job: Job) -> NoReturn:
        """Ends a wait when the server stops, after a moment in which the last renders' results can arrive."""
        await self._stopping.wait()
        await asyncio.sleep(LAST_RESULTS_SECONDS)
        if job.kind == "image" or job.idempotency_key:
            raise ApiError(503, "shutting_down", "The server is stopping. Send the request again later.")
        route = "analyses" if job.kind == "analysis" else "videos"
        message = f"The server is stopping. The job resumes when it is back: poll /v1/{route}/{job.id}."
        raise ApiError(503, "shutting_down", message, headers=DO_NOT_RETRY)


def _fingerprint(route: str, body: BaseModel, uploads: Mapping[str, Path]) -> str:
    """Of the parsed fields, so that neither a form's boundary nor a field that a later release adds changes it."""
    fields = body.model_dump(mode="json", exclude_defaults=True)
    files = {name: _digest(path) for name, path in uploads.items()}
    return hashlib.sha256(json.dumps([route, fields, files], sort_keys=True).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def urgency_of(asked: Priority | None, default: Priority, warnings: list[str]) -> int:
    most = caller.get().max_priority
    if asked and PRIORITIES.index(asked) > PRIORITIES.index(most):
        warnings.append(f"priority became {most}, which is the most that this server allows you.")
    return min(map(PRIORITIES.index, (asked or default, most)))


def no_such_job(kind: Kind, job_id: str) -> ApiError:
    message = f"There is no {kind} '{job_id[:100]}'. Check the id; it may have been deleted."
    return ApiError(404, f"{kind}_not_found", message, f"{kind}_id")


def headers_of(job: Job) -> dict[str, str]:
    """For the routes that wait."""
    warnings = " ".join(job.warnings).encode("unicode_escape").decode()
    return {"X-Video-Id": job.id, "X-Seed": str(job.seeds[0])} | ({"X-Warnings": warnings} if warnings else {})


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

"""Makes a job of a request, once for each idempotency key."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from app.access.caller import caller
from app.core.errors import DO_NOT_RETRY, ApiError, content_missing
from app.generation.admission import admit, choose_refinement, fit_refinement
from app.generation.modes.image import TextToImage
from app.generation.references import open_reference, with_action_file, write_inputs
from app.generation.resolve import Purpose, mode_for, resolve
from app.generation.source import remix, request_of
from app.jobs.inputs import files_of
from app.jobs.service import JobService, output_of
from app.jobs.webhooks import Webhooks
from app.media.reader import MediaReader
from app.planning.catalog import ServedGenerator
from app.planning.deployment import Deployment
from app.schemas.generation import DerivedBody, ImageBody, RemixBody, VideoBody
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest
from engines.media.source import Source
from storage.blobs import BlobStore
from storage.jobs import KeyTaken
from storage.records import Job, NewJob, Refinement, new_job_id, stored_key

Uploads = Mapping[str, Path]
IDEMPOTENCY_KEY = "Idempotency-Key"
MAX_KEY_LENGTH = 255
# Images that are sent inline are kept only so that a retry with their key finds them.
INLINE_IMAGE_SECONDS = 24 * 3600


class Submitter:
    def __init__(
        self, deployment: Deployment, jobs: JobService, blobs: BlobStore, reader: MediaReader, webhooks: Webhooks
    ) -> None:
        self._catalog = deployment.catalog
        self._retention = deployment.settings.retention
        self._generators = {plan.name: plan for plan in deployment.generators}
        self._jobs = jobs
        self._blobs = blobs
        self._reader = reader
        self._webhooks = webhooks

    async def video(
        self, body: VideoBody, key: str | None, uploads: Uploads, purpose: Purpose, warnings: Sequence[str] = ()
    ) -> Job:
        return await self._once(purpose, body, key, uploads, partial(self._video, body, uploads, purpose, warnings))

    async def remix(self, source_id: str, body: RemixBody, key: str | None) -> Job:
        return await self._once(f"remix {source_id}", body, key, {}, partial(self._remix, source_id, body))

    async def image(self, body: ImageBody, key: str | None, warnings: Sequence[str] = ()) -> Job:
        return await self._once("image", body, key, {}, partial(self._image, body, warnings))

    async def _video(
        self, body: VideoBody, uploads: Uploads, purpose: Purpose, earlier_warnings: Sequence[str], **job: Any
    ) -> Job:
        refinement, warnings = choose_refinement(body, self._catalog), [*earlier_warnings]
        named = body.video.location if isinstance(body, DerivedBody) and body.video else ""
        source = await self._jobs.get("video", named) if named.startswith("video_") else None
        if source:
            output_of(source)
        model = body.model or (source.model if source and source.model in self._generators else None)
        generator, body = self._generator(model, warnings), body.merged()
        async with self._minding_deletion(source), AsyncExitStack() as stack:
            if "action" in uploads or body.action_path is not None:
                body = await with_action_file(body, uploads.get("action"), self._reader)
            references = {
                name: await stack.enter_async_context(open_reference(self._reader, param, given))
                for name, (param, given) in body.media(uploads).items()
            }
            stored = request_of(source, generator, warnings) if source else None
            for reference in references.values():
                warnings += [f"{reference.param}: {warning}" for warning in reference.media.warnings]
            mode = mode_for(body, purpose)(body, generator.profile, warnings, stored, references)
            request = await asyncio.to_thread(resolve, mode, generator, refinement.best_of if refinement else None)
            files = {}
            if mode.excerpts:
                folder = Path(stack.enter_context(TemporaryDirectory(dir=self._reader.scratch)))
                files = await self._reader.run(partial(write_inputs, request, mode.excerpts, folder, warnings))
            return await self._submit(
                request, generator, refinement, files, warnings, source_id=source and source.id, **job
            )

    async def _remix(self, source_id: str, body: RemixBody, **job: Any) -> Job:
        source, warnings = await self._jobs.get("video", source_id), list[str]()
        generator = self._generator(source.model, warnings)
        refinement = choose_refinement(body, self._catalog, source.refinement)
        takes = refinement.best_of if refinement else None
        request = remix(body, source, takes or 1, generator, warnings)
        request = await asyncio.to_thread(admit, request, generator, takes, warnings)
        async with self._minding_deletion(source):
            files = {name: await self._blobs.path(f"{source.inputs_id}/{name}") for name in files_of(request)}
            return await self._submit(request, generator, refinement, files, warnings, source_id=source.id, **job)

    async def _image(self, body: ImageBody, earlier_warnings: Sequence[str], **job: Any) -> Job:
        refinement, warnings = choose_refinement(body, self._catalog), [*earlier_warnings]
        generator = self._generator(body.model, warnings)
        mode = TextToImage(body.merged(), generator.profile, warnings)
        request = resolve(mode, generator, refinement.best_of if refinement else None)
        if body.response_format != "url":
            job["keep_seconds"] = INLINE_IMAGE_SECONDS
        return await self._submit(request, generator, refinement, {}, warnings, **job)

    async def _submit(
        self,
        request: GenerationRequest,
        generator: ServedGenerator,
        refinement: Refinement | None,
        files: Mapping[str, Source],
        warnings: list[str],
        **job: Any,
    ) -> Job:
        refinement = refinement and fit_refinement(refinement, request, warnings)
        new = NewJob(
            id=new_job_id(request.modality),
            kind=request.modality,
            model=generator.name,
            request=request.model_dump(mode="json"),
            warnings=warnings,
            steps=request.total_steps // request.n * ((refinement and refinement.best_of) or request.n),
            refinement=refinement,
            step_work=request.step_work,
            **job,
        )
        return await self._jobs.submit(new, files)

    @asynccontextmanager
    async def _minding_deletion(self, source: Job | None) -> AsyncIterator[None]:
        """What a request names may be deleted while it is read."""
        try:
            yield
        except (FileNotFoundError, InvalidInput) as error:
            if source:
                await self._jobs.get("video", source.id)
            if isinstance(error, InvalidInput):
                raise
            raise content_missing() from error

    def _generator(self, model: str | None, warnings: list[str]) -> ServedGenerator:
        """Jobs queue whether or not a worker is up."""
        name = self._catalog.resolve(model, "generator")
        if self._catalog.stands_in_for(model):
            warnings.append(f"{name} stands in for OpenAI's model.")
        return self._generators[name]

    async def _once(
        self, route: str, body: BaseModel, key: str | None, uploads: Uploads, submit: Callable[..., Awaitable[Job]]
    ) -> Job:
        """Calls `submit` with the job's fields that do not depend on the render, unless the key has a job."""
        owner = caller.get().owner
        job = body.model_dump(include={"metadata", "callback_url"})
        job.update(owner=owner, keep_seconds=self._retention)
        if key is not None:
            if not 0 < len(key) <= MAX_KEY_LENGTH:
                raise InvalidInput(IDEMPOTENCY_KEY, f"it should have 1 to {MAX_KEY_LENGTH} characters.")
            job["idempotency_key"] = stored_key(owner, key)
            job["fingerprint"] = await asyncio.to_thread(_fingerprint, route, body, uploads)
            if earlier := await self._jobs.with_key(job["idempotency_key"]):
                if earlier.fingerprint != job["fingerprint"]:
                    message = f"Idempotency-Key: it belongs to another request ({earlier.id}). Send a new key."
                    raise ApiError(422, "idempotency_key_reused", message, IDEMPOTENCY_KEY, DO_NOT_RETRY)
                return earlier
        await self._jobs.require_fit()
        if job.get("callback_url") is not None:
            await self._webhooks.check(job["callback_url"])
        try:
            return await submit(**job)
        except KeyTaken:
            return await self._once(route, body, key, uploads, submit)


def _fingerprint(route: str, body: BaseModel, uploads: Uploads) -> str:
    """Of the parsed fields, so that neither a form's boundary nor a field that a later release adds changes it."""
    fields = body.model_dump(mode="json", exclude_defaults=True)
    files = {name: _digest(path) for name, path in uploads.items()}
    return hashlib.sha256(json.dumps([route, fields, files], sort_keys=True).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

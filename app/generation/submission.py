"""Makes a job of a request, once for each idempotency key."""

import asyncio
import hashlib
import json
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from app.access.caller import caller
from app.core.errors import DO_NOT_RETRY, ApiError, content_missing
from app.generation.admission import admit, as_precedent, limit_work
from app.generation.gathering import Gatherer, cut_files
from app.generation.options import prompt_warnings
from app.generation.quality import at_quality
from app.generation.refinement import choose_loop, fit_loop
from app.generation.resolve import Purpose, resolve_image, resolve_video
from app.jobs.inputs import files_of
from app.jobs.service import JobService, output_of
from app.jobs.webhooks import Webhooks
from app.media.reader import MediaReader
from app.planning.catalog import ServedGenerator
from app.planning.deployment import Deployment
from app.schemas.generation import DerivedBody, ImageBody, RemixBody, Tracking, VideoBody
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest
from engines.media.source import Source
from storage.blobs import BlobStore
from storage.jobs import KeyTaken
from storage.records import Job, NewJob, Refinement, new_job_id, stored_key

MAX_KEY_LENGTH = 255
# Images that are sent inline are kept only so that a retry with their key finds them.
INLINE_IMAGE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Envelope:
    """What comes with a request's fields."""

    idempotency_key: str | None = None
    uploads: Mapping[str, Path] = field(default_factory=dict)
    warnings: Sequence[str] = ()


Submit = Callable[..., Awaitable[Job]]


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

    async def video(self, body: VideoBody, envelope: Envelope, purpose: Purpose = "create") -> Job:
        return await self._once(
            purpose, body, envelope, partial(self._video, body.with_video_params(), envelope, purpose)
        )

    async def remix(self, source_id: str, body: RemixBody, envelope: Envelope) -> Job:
        return await self._once(f"remix {source_id}", body, envelope, partial(self._remix, source_id, body))

    async def image(self, body: ImageBody, envelope: Envelope) -> Job:
        return await self._once("image", body, envelope, partial(self._image, body))

    async def _video(self, body: VideoBody, envelope: Envelope, purpose: Purpose, submit: Submit) -> Job:
        loop = choose_loop(body, self._catalog)
        named = body.video.location if isinstance(body, DerivedBody) and body.video else ""
        source = await self._jobs.get("video", named) if named.startswith("video_") else None
        if source:
            output_of(source)
        is_served = source is not None and source.model in self._generators
        generator, warnings = self._generator(body.model or (source.model if source and is_served else None))
        async with self._minding_deletion(source), self._reader.fetching() as fetch:
            materials = await Gatherer(body, envelope.uploads, self._reader, fetch).gather(purpose)
            earlier = as_precedent(source.request | {"seed": source.seeds[0]}, generator, warnings) if source else None
            resolved = await asyncio.to_thread(resolve_video, body, replace(materials, earlier=earlier), generator)
            limit_work(resolved.request, generator, loop.best_of if loop else None)
            references = list(filter(None, (materials.reference, *materials.controls.values())))
            for reference in references:
                warnings += [f"{reference.param}: {warning}" for warning in reference.footage.warnings]
            with tempfile.TemporaryDirectory(dir=self._reader.scratch) as folder:
                files = await self._reader.run(partial(cut_files, resolved, Path(folder))) if references else {}
                return await submit(
                    generator,
                    resolved.request,
                    warnings + resolved.warnings,
                    files,
                    loop,
                    source_id=source and source.id,
                )

    async def _remix(self, source_id: str, body: RemixBody, submit: Submit) -> Job:
        source = await self._jobs.get("video", source_id)
        generator, warnings = self._generator(source.model)
        loop = choose_loop(body, self._catalog, dict(source.refinement or {}))
        takes = loop.best_of if loop else None
        seed = _seed_to_repeat(source, takes or 1, warnings) if body.seed is None else body.seed
        request = as_precedent(source.request | {"prompt": body.prompt, "seed": seed}, generator, warnings)
        if body.quality not in (None, request.quality):
            request = at_quality(request, body.quality, generator.profile)
            warnings.append(f"A remix keeps its source's size, {request.size}: quality changes only the steps.")
        warnings += await asyncio.to_thread(list, prompt_warnings(request))
        request = admit(request, generator, warnings)
        limit_work(request, generator, takes)
        async with self._minding_deletion(source):
            files = {name: await self._blobs.path(f"{source.inputs_id}/{name}") for name in files_of(request)}
            return await submit(generator, request, warnings, files, loop, source_id=source.id)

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

    async def _image(self, body: ImageBody, submit: Submit) -> Job:
        generator, warnings = self._generator(body.model)
        resolved = resolve_image(body, generator)
        loop = choose_loop(body, self._catalog)
        limit_work(resolved.request, generator, loop.best_of if loop else None)
        kept = {} if body.response_format == "url" else {"keep_seconds": INLINE_IMAGE_SECONDS}
        return await submit(generator, resolved.request, warnings + resolved.warnings, {}, loop, **kept)

    def _generator(self, model: str | None) -> tuple[ServedGenerator, list[str]]:
        """Jobs queue whether or not a worker is up."""
        name = self._catalog.resolve(model, "generator")
        return self._generators[name], [f"{name} stands in for OpenAI's model."] * self._catalog.stands_in_for(model)

    async def _once(
        self, route: str, body: BaseModel, envelope: Envelope, make: Callable[[Submit], Awaitable[Job]]
    ) -> Job:
        key, owner = envelope.idempotency_key, caller.get().owner
        known: dict[str, Any] = {"owner": owner, "keep_seconds": self._retention}
        if key is not None:
            if not 0 < len(key) <= MAX_KEY_LENGTH:
                raise InvalidInput("Idempotency-Key", f"it should have 1 to {MAX_KEY_LENGTH} characters.")
            key = stored_key(owner, key)
            fingerprint = await asyncio.to_thread(_fingerprint, route, body, envelope.uploads)
            if job := await self._earlier(key, fingerprint):
                return job
            known |= {"idempotency_key": key, "fingerprint": fingerprint}
        await self._jobs.require_fit()
        if isinstance(body, Tracking) and body.callback_url is not None:
            await self._webhooks.check(body.callback_url)
        tracking = body.model_dump(include={"metadata", "callback_url"})

        async def submit(
            generator: ServedGenerator,
            request: GenerationRequest,
            warnings: list[str],
            files: Mapping[str, Source],
            loop: Refinement | None,
            **others: Any,
        ) -> Job:
            loop = fit_loop(loop, request, warnings)
            new = NewJob(
                id=new_job_id(request.modality),
                kind=request.modality,
                model=generator.name,
                request=request.model_dump(mode="json"),
                warnings=[*envelope.warnings, *warnings],
                steps=request.total_steps // request.n * ((loop and loop.best_of) or request.n),
                refinement=loop,
                step_work=request.step_work,
                **known | tracking | others,
            )
            return await self._jobs.submit(new, files)

        try:
            return await make(submit)
        except KeyTaken:
            return await self._once(route, body, envelope, make)

    async def _earlier(self, key: str, fingerprint: str) -> Job | None:
        job = await self._jobs.with_key(key)
        if job and job.fingerprint != fingerprint:
            message = f"Idempotency-Key: it belongs to another request ({job.id}). Send a new key."
            raise ApiError(422, "idempotency_key_reused", message, "Idempotency-Key", DO_NOT_RETRY)
        return job


def _seed_to_repeat(source: Job, takes: int, warnings: list[str]) -> int:
    """Where a remix's takes begin, so that the seed of the source's content is among them."""
    first: int = source.request["seed"]
    if source.status != "completed" and takes < ((source.refinement and source.refinement.best_of) or 1):
        warnings.append(f"The source has no winner, so this starts from its first take's seed, {first}.")
    return first if source.seeds[0] < first + takes else source.seeds[0]


def _fingerprint(route: str, body: BaseModel, uploads: Mapping[str, Path]) -> str:
    """Of the parsed fields, so that neither a form's boundary nor a field that a later release adds changes it."""
    fields = body.model_dump(mode="json", exclude_defaults=True)
    files = {name: _digest(path) for name, path in uploads.items()}
    return hashlib.sha256(json.dumps([route, fields, files], sort_keys=True).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

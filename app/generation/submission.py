"""Makes a job of a request for a render."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from app.access.caller import caller
from app.core.errors import content_missing
from app.generation.modes.image import TextToImage
from app.generation.references import Reference, open_reference, with_action_file, write_inputs
from app.generation.resolve import admit, choose_refinement, fit_refinement, mode_for, resolve
from app.generation.source import remix, request_of
from app.jobs.inputs import files_of
from app.jobs.service import JobService, output_of, urgency_of
from app.jobs.webhooks import Webhooks
from app.media.reader import MediaReader
from app.planning.catalog import ServedGenerator
from app.planning.deployment import Deployment
from app.schemas.generation import DerivedBody, ImageBody, RemixBody, Tracking, VideoBody
from engines.base.errors import InvalidInput
from engines.media.source import Source
from storage.blobs import BlobStore
from storage.records import Job, NewJob, new_job_id

Body = VideoBody | ImageBody | RemixBody
Uploads = Mapping[str, Path]
# Images that are sent inline are kept only so that a retry with their key finds them.
INLINE_IMAGE_SECONDS = 24 * 3600


@dataclass
class Submitter:
    deployment: Deployment
    jobs: JobService
    blobs: BlobStore
    reader: MediaReader
    webhooks: Webhooks
    executor_id: str

    async def submit(
        self, route: str, body: Body, key: str | None, uploads: Uploads | None = None, warnings: Sequence[str] = ()
    ) -> Job:
        """`route` is one of create, edit, extend, image and "remix ID". It is part of a key's fingerprint."""
        create = partial(self._create, route, body, uploads or {}, warnings)
        return await self.jobs.once(key, route, body, uploads or {}, create)

    async def _create(
        self, route: str, body: Body, uploads: Uploads, noted: Sequence[str], key: str | None, fingerprint: str | None
    ) -> Job:
        warnings = [*noted]
        await self.jobs.require_queue_space()
        if isinstance(body, Tracking) and body.callback_url is not None:
            await self.webhooks.check(body.callback_url)
        source = await self._source(route, body)
        inherited = source.refinement if source and isinstance(body, RemixBody) else None
        refinement = choose_refinement(body, self.deployment.catalog, inherited)
        generator, takes = self._generator(body, source, warnings), refinement.best_of if refinement else None
        is_inline = isinstance(body, ImageBody) and body.response_format != "url"
        files: dict[str, Source] = {}
        async with self._naming_deletions(source), AsyncExitStack() as stack:
            if isinstance(body, ImageBody):
                request = resolve(TextToImage(body.merged(), generator.profile, warnings), generator, takes)
            elif isinstance(body, RemixBody):
                assert source
                request = remix(body, source, takes or 1, generator, warnings)
                request = await asyncio.to_thread(admit, request, generator, takes, warnings)
                files = {name: await self.blobs.path(f"{source.inputs_id}/{name}") for name in files_of(request)}
            else:
                body, references = await self._open(body.merged(), uploads, stack)
                stored = request_of(source, generator, warnings) if source else None
                mode = mode_for(body, route)(body, generator.profile, warnings, stored, references)
                request = await asyncio.to_thread(resolve, mode, generator, takes)
                if mode.excerpts:
                    folder = Path(stack.enter_context(TemporaryDirectory(dir=self.reader.scratch)))
                    files = await self.reader.run(partial(write_inputs, request, mode.excerpts, folder, warnings))
            new = NewJob(
                id=new_job_id(request.modality),
                kind=request.modality,
                model=generator.name,
                request=request.model_dump(mode="json"),
                refinement=refinement and fit_refinement(refinement, request, warnings),
                urgency=urgency_of(body.priority, "high" if isinstance(body, ImageBody) else "normal", warnings),
                warnings=warnings,
                steps=request.total_steps // request.n * (takes or request.n),
                step_work=request.step_work,
                source_id=source.id if source else None,
                idempotency_key=key,
                fingerprint=fingerprint,
                keep_seconds=INLINE_IMAGE_SECONDS if is_inline else self.deployment.settings.retention,
                owner=caller.get().owner,
                awaited_by=self.executor_id if isinstance(body, ImageBody) and key is None else None,
                **body.model_dump(include={"metadata", "callback_url"}),
            )
            return await self.jobs.submit(new, files)

    async def _source(self, route: str, body: Body) -> Job | None:
        """The stored video that the request names. Only a remix can do without its content."""
        if isinstance(body, RemixBody):
            return await self.jobs.get("video", route.removeprefix("remix "))
        if isinstance(body, DerivedBody) and body.video and body.video.location.startswith("video_"):
            output_of(source := await self.jobs.get("video", body.video.location))
            return source
        return None

    def _generator(self, body: Body, source: Job | None, warnings: list[str]) -> ServedGenerator:
        """Jobs queue whether or not a worker is up."""
        catalog, served = self.deployment.catalog, {plan.name: plan for plan in self.deployment.generators}
        model = source.model if source else None
        if not isinstance(body, RemixBody):
            model = body.model or (model if model in served else None)
        name = catalog.resolve(model, "generator")
        if not model or catalog.stands_in_for(model):
            name = next((other for other, plan in served.items() if not plan.entry.robots_only), name)
        if served[name].entry.robots_only:
            remedy = "Use /v1/actions/generations, or name another generator."
            raise InvalidInput("model", f"{name} is kept for robots' calls, and takes no jobs. {remedy}")
        if catalog.stands_in_for(model):
            warnings.append(f"{name} stands in for OpenAI's model.")
        return served[name]

    async def _open(
        self, body: VideoBody, uploads: Uploads, stack: AsyncExitStack
    ) -> tuple[VideoBody, dict[str, Reference]]:
        """The body with its action file's rows, and its references, which last as long as the stack."""
        if "action" in uploads or body.action_path is not None:
            body = await with_action_file(body, uploads.get("action"), self.reader)
        return body, {
            name: await stack.enter_async_context(open_reference(self.reader, param, given, body.source_fps))
            for name, (param, given) in body.media(uploads).items()
        }

    @asynccontextmanager
    async def _naming_deletions(self, source: Job | None) -> AsyncIterator[None]:
        """What a request names may be deleted while it is read, and the error then says so."""
        try:
            yield
        except (FileNotFoundError, InvalidInput) as error:
            if source:
                await self.jobs.get("video", source.id)
            if isinstance(error, InvalidInput):
                raise
            raise content_missing() from error

"""The image routes, with what they return."""

import asyncio
import base64
import io
import zipfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, NoReturn

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from app.api.http.body import read_generation
from app.api.http.content import content_response
from app.api.http.openapi import request_body
from app.api.http.streaming import HEARTBEAT, EventStream, disconnected
from app.api.routes.videos import approximations_header
from app.api.services import Services, ServicesDep, UploadFolder
from app.api.views.results import Deleted
from app.api.views.videos import Candidate, candidates_of
from app.jobs.service import IDEMPOTENCY_KEY, headers_of, output_of
from app.schemas.generation import ImageBody
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest, ImageFormat
from storage.records import Job

router = APIRouter(prefix="/v1/images", tags=["images"])


class Image(BaseModel):
    seed: int
    b64_json: str | None = None
    url: str | None = None
    revised_prompt: str | None = None
    score: float | None = None
    min_score_met: bool | None = None


class Images(BaseModel):
    id: str | None = None
    created: int
    model: str
    size: str
    output_format: ImageFormat
    warnings: list[str]
    revision: str | None = None
    guardrails: bool | None = None
    quality: Literal["draft"] | None = None
    approximations: list[str] | None = None
    stage_durations: dict[str, float]
    data: list[Image]
    candidates: list[Candidate] | None = None
    reasoner: str | None = None


@router.post("/generations", openapi_extra=request_body(ImageBody, ()), response_model=Images)
async def create_images(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """Render images and wait for them."""
    body, _ = await read_generation(request, services.limits, ImageBody, folder)
    if body.stream and body.response_format != "b64_json":
        raise InvalidInput("stream", "a stream holds its images as b64_json. Leave response_format out.")
    job = await services.submitter.submit("image", body, request.headers.get(IDEMPOTENCY_KEY))
    if body.stream:
        events = _completions(services, job)
        response: Response = EventStream(await anext(events), events, services.settings.heartbeat_seconds)
    else:
        job = await services.jobs.wait(job, disconnected(request.receive))
        if body.response_format == "file":
            response = await asyncio.to_thread(_as_file, job, await _take_images(services, job))
        else:
            images = await _images(services, job, are_linked=body.response_format == "url")
            response = JSONResponse(images.model_dump(exclude_none=True))
    response.headers.update(headers_of(job) | approximations_header(job))
    return response


@router.post("/edits", include_in_schema=False, response_model=None)
@router.post("/variations", include_in_schema=False, response_model=None)
async def refuse_image_input() -> NoReturn:
    raise InvalidInput("image", "Cosmos3 makes images from text alone. To animate one, send it to /v1/videos.")


@router.head("/{image_id}/content/{index}", include_in_schema=False)
@router.get("/{image_id}/content/{index}", responses={200: {"content": {"image/*": {}}}})
async def get_image_content(image_id: str, index: int, request: Request, services: ServicesDep) -> Response:
    job = await services.jobs.get("image", image_id)
    async with services.jobs.reading(job):
        return await content_response(request, services.blobs, output_of(job, index))


@router.delete("/{image_id}")
async def delete_images(image_id: str, services: ServicesDep) -> Deleted:
    """Remove the images of a request that asked for URLs or had an idempotency key."""
    await services.jobs.delete(await services.jobs.get("image", image_id))
    return Deleted(id=image_id, object="image.deleted")


async def _images(services: Services, job: Job, *, are_linked: bool) -> Images:
    resolved = GenerationRequest.model_validate(job.request)
    is_kept, link = bool(are_linked or job.idempotency_key), services.links.to
    candidates = candidates_of(job, (await services.jobs.snapshot(job)).takes, link if is_kept else None)
    scores = {take.seed: take.score for take in candidates}
    if are_linked:
        contents = [{"url": link(f"{router.prefix}/{job.id}/content/{index}")} for index in range(len(job.outputs))]
    else:
        contents = [{"b64_json": content} for content in await take_in_base64(services, job)]
    data = [
        Image(
            seed=seed,
            score=scores.get(seed),
            min_score_met=job.refinement.accepts(scores.get(seed)) if job.refinement else None,
            revised_prompt=job.result.get("revised_prompt"),
            **content,
        )
        for seed, content in zip(job.seeds, contents, strict=True)
    ]
    return Images(
        id=job.id if is_kept else None,
        created=int(job.created_at),
        model=job.model,
        size=resolved.size,
        output_format=resolved.output_format,
        # OpenAI's reply has this field too, and "standard" is not among its values.
        quality="draft" if resolved.quality == "draft" else None,
        warnings=job.warnings,
        stage_durations=job.timings,
        data=data,
        candidates=candidates or None,
        reasoner=job.refinement.reasoner if job.refinement else None,
        **job.result,
    )


async def _completions(services: Services, job: Job) -> AsyncGenerator[dict[str, Any]]:
    async with services.jobs.awaited_by_a_stream(job):
        yield HEARTBEAT
        if job.request.get("partial_images"):
            async with aclosing(_partial_images(services, job)) as partials:
                async for event in partials:
                    yield event
        job = await services.jobs.completed(job)
    images = await _images(services, job, are_linked=False)
    shared = images.model_dump(exclude={"data", "created"}, exclude_none=True) | {"created_at": images.created}
    for image in images.data:
        yield {"type": "image_generation.completed"} | shared | image.model_dump(exclude_none=True)


async def _partial_images(services: Services, job: Job) -> AsyncGenerator[dict[str, Any]]:
    """Until the job ends."""
    sent, request = 0, GenerationRequest.model_validate(job.request)
    shared = {"type": "image_generation.partial_image", "created_at": int(job.created_at), "size": request.size}
    async with aclosing(services.jobs.follow(job)) as snapshots:
        async for snapshot in snapshots:
            for index in range(sent, sent := max(sent, snapshot.job.result.get("partial_images", 0))):
                content = base64.b64encode(await services.blobs.read(job.partial_key(index))).decode()
                yield shared | {
                    "output_format": request.output_format,
                    "partial_image_index": index,
                    "b64_json": content,
                }


async def _take_images(services: Services, job: Job) -> list[bytes]:
    """For a reply that holds the images themselves. Only a key leads back to their job, so any other goes."""
    try:
        async with services.jobs.reading(job):
            return [await services.blobs.read(output.key, output.size) for output in job.outputs]
    finally:
        await services.jobs.abandon(job)


async def take_in_base64(services: Services, job: Job) -> list[str]:
    return [(await asyncio.to_thread(base64.b64encode, image)).decode() for image in await _take_images(services, job)]


def _as_file(job: Job, contents: list[bytes]) -> Response:
    """As vLLM-Omni does: one image as it is, and several in a ZIP archive."""
    if len(contents) == 1:
        return Response(contents[0], media_type=job.outputs[0].media_type)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, content in enumerate(contents):
            archive.writestr(f"image_{index}.{job.request['output_format']}", content)
    return Response(buffer.getvalue(), media_type="application/zip")

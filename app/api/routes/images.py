import asyncio
import base64
import io
import zipfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NoReturn

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from app.api.http.body import read_generation, read_query
from app.api.http.content import content_response
from app.api.http.openapi import query_parameters, request_body
from app.api.http.streaming import HEARTBEAT, EventStream, disconnected
from app.api.routes.videos import approximations_header, changes_of
from app.api.services import Services, ServicesDep, UploadFolder
from app.api.views.images import ImageJob, ImageJobPage, ImageQuery, Images, images_of, links_to
from app.api.views.results import Deleted
from app.api.views.videos import candidates_of
from app.jobs.service import IDEMPOTENCY_KEY, headers_of, output_of
from app.schemas.generation import ImageBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.generator.request import GenerationRequest
from storage.records import Job

router = APIRouter(prefix="/v1/images", tags=["images"])


@router.post("/generations", openapi_extra=request_body(ImageBody, ()), response_model=Images)
async def create_images(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """Render images and wait for them."""
    body, _ = await read_generation(request, services.limits, ImageBody, folder)
    if body.stream and body.response_format == "file":
        raise InvalidInput("stream", "a stream holds its images as b64_json or url. Ask for one of those.")
    job = await services.submitter.submit("image", body, request.headers.get(IDEMPOTENCY_KEY))
    if body.stream:
        events = _completions(services, job, are_linked=body.response_format == "url")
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


@router.get("", openapi_extra=query_parameters(ImageQuery))
async def list_images(request: Request, services: ServicesDep) -> ImageJobPage:
    """Your jobs for images. One is kept if its request asked for URLs or had an idempotency key."""
    query = validate(ImageQuery, read_query(request, services.limits))
    snapshots = await services.jobs.snapshots(await services.jobs.page("image", **query.filters()))
    return ImageJobPage.of([ImageJob.of(snapshot, services.links.to) for snapshot in snapshots], query.limit)


@router.get("/{image_id}")
async def get_images(image_id: str, services: ServicesDep) -> ImageJob:
    """How far the job is, and its images once it is completed."""
    return await _describe(services, await services.jobs.get("image", image_id))


@router.get("/{image_id}/events", responses={200: {"content": {"text/event-stream": {}}}})
async def stream_image_events(image_id: str, services: ServicesDep) -> Response:
    """The job now and at each change, until it has ended."""
    changes = changes_of(services, await services.jobs.get("image", image_id), ImageJob.of)
    return EventStream(await anext(changes), changes, services.settings.heartbeat_seconds)


@router.post("/{image_id}/cancel")
async def cancel_images(image_id: str, services: ServicesDep) -> ImageJob:
    """Stop the job, and keep its record and its finished takes."""
    return await _describe(services, await services.jobs.cancel(await services.jobs.get("image", image_id)))


@router.head("/{image_id}/content/{index}", include_in_schema=False)
@router.get("/{image_id}/content/{index}", responses={200: {"content": {"image/*": {}}}})
async def get_image_content(image_id: str, index: int, request: Request, services: ServicesDep) -> Response:
    """One of a job's images. Takes HEAD and Range too."""
    job = await services.jobs.get("image", image_id)
    async with services.jobs.reading(job):
        return await content_response(request, services.blobs, output_of(job, index))


@router.delete("/{image_id}")
async def delete_images(image_id: str, services: ServicesDep) -> Deleted:
    """Remove the images of a request that asked for URLs or had an idempotency key."""
    await services.jobs.delete(await services.jobs.get("image", image_id))
    return Deleted(id=image_id, object="image.deleted")


async def _describe(services: Services, job: Job) -> ImageJob:
    return ImageJob.of(await services.jobs.snapshot(job), services.links.to)


async def _images(services: Services, job: Job, *, are_linked: bool) -> Images:
    resolved = GenerationRequest.model_validate(job.request)
    is_kept, link = bool(are_linked or job.idempotency_key), services.links.to
    candidates = candidates_of(job, (await services.jobs.snapshot(job)).takes, link if is_kept else None)
    contents = links_to(job, link) if are_linked else [{"b64_json": it} for it in await take_in_base64(services, job)]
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
        data=images_of(job, candidates, contents),
        candidates=candidates or None,
        reasoner=job.refinement.reasoner if job.refinement else None,
        **job.result,
    )


async def _completions(services: Services, job: Job, *, are_linked: bool) -> AsyncGenerator[dict[str, Any]]:
    async with services.jobs.awaited_by_a_stream(job):
        yield HEARTBEAT
        if job.request.get("partial_images"):
            async with aclosing(_partial_images(services, job)) as partials:
                async for event in partials:
                    yield event
        job = await services.jobs.completed(job)
    images = await _images(services, job, are_linked=are_linked)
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

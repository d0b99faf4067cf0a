from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from app.api.http.body import read_generation, read_query
from app.api.http.content import content_response
from app.api.http.openapi import query_parameters, request_body
from app.api.http.streaming import EventStream, disconnected
from app.api.services import Services, ServicesDep, UploadFolder
from app.api.views.results import Deleted
from app.api.views.videos import Video, VideoPage, VideoQuery
from app.core.errors import ApiError
from app.generation.action_files import MEDIA_TYPES, ActionFormat, write_actions
from app.jobs.service import IDEMPOTENCY_KEY, headers_of, output_of
from app.media.stored import Variant
from app.schemas.generation import REFERENCES, DerivedBody, RemixBody, VideoBody
from engines.base.validation import validate
from storage.records import Job

router = APIRouter(prefix="/v1/videos", tags=["videos"])

NO_STORE = {"Cache-Control": "no-store"}
UPLOADS = (*REFERENCES, "control_reference", "action")
DERIVED = DerivedBody, ("video", *UPLOADS)
# Each with the fields that take a file.
BODIES: dict[str, Any] = {"create": (VideoBody, UPLOADS), "edit": DERIVED, "extend": DERIVED, "remix": (RemixBody, ())}


@router.post("", openapi_extra=request_body(*BODIES["create"]))
async def create_video(request: Request, services: ServicesDep, folder: UploadFolder) -> Video:
    """Queue a render and return its job at once."""
    return await describe(services, await _submit(request, services, folder, "create"))


@router.post("/sync", openapi_extra=request_body(*BODIES["create"]), responses={200: {"content": {"video/mp4": {}}}})
async def create_video_and_wait(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """Queue a render, wait for it, and return the MP4."""
    job = await _submit(request, services, folder, "create")
    job = await services.jobs.wait(job, disconnected(request.receive))
    async with services.jobs.reading(job):
        response = await content_response(request, services.blobs, output_of(job))
    response.headers.update(headers_of(job) | approximations_header(job))
    return response


@router.post("/edits", openapi_extra=request_body(*DERIVED))
async def edit_video(request: Request, services: ServicesDep, folder: UploadFolder) -> Video:
    """Video-to-video, with the source's settings unless others are given."""
    return await describe(services, await _submit(request, services, folder, "edit"))


@router.post("/extensions", openapi_extra=request_body(*DERIVED))
async def extend_video(request: Request, services: ServicesDep, folder: UploadFolder) -> Video:
    """Add `seconds` to a video. The job's content is the joined video."""
    return await describe(services, await _submit(request, services, folder, "extend"))


@router.post("/{video_id}/remix", openapi_extra=request_body(*BODIES["remix"]))
async def remix_video(video_id: str, request: Request, services: ServicesDep, folder: UploadFolder) -> Video:
    """The stored request again, with a new prompt."""
    return await describe(services, await _submit(request, services, folder, f"remix {video_id}"))


@router.get("", openapi_extra=query_parameters(VideoQuery))
async def list_videos(request: Request, services: ServicesDep) -> VideoPage:
    """Your videos, newest first. The takes of a refinement are not listed."""
    query = validate(VideoQuery, read_query(request, services.limits))
    snapshots = await services.jobs.snapshots(await services.jobs.page("video", **query.filters()))
    return VideoPage.of([Video.of(snapshot, services.links.to) for snapshot in snapshots], query.limit)


@router.get("/{video_id}")
async def get_video(video_id: str, services: ServicesDep) -> Video:
    """How far the job is, what it is rendered with, and its results once it is completed."""
    return await describe(services, await services.jobs.get("video", video_id))


@router.get("/{video_id}/events", responses={200: {"content": {"text/event-stream": {}}}})
async def stream_video_events(video_id: str, services: ServicesDep) -> Response:
    """The job now and at each change, until it has ended."""
    changes = changes_of(services, await services.jobs.get("video", video_id), Video.of)
    return EventStream(await anext(changes), changes, services.settings.heartbeat_seconds)


@router.get("/{video_id}/actions", responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}})
async def get_video_actions(video_id: str, services: ServicesDep, format: ActionFormat = "json") -> Response:
    """The job's actions as a file, with a row for each step."""
    output_of(job := await services.jobs.get("video", video_id))
    if "action" not in job.result:
        raise ApiError(404, "no_actions", "This video has no actions, as its request had no action_mode.", "video_id")
    headers = {"Content-Disposition": f'attachment; filename="{job.id}.{format}"'}
    return Response(write_actions(job.result["action"], format), headers=headers, media_type=MEDIA_TYPES[format])


@router.post("/{video_id}/cancel")
async def cancel_video(video_id: str, services: ServicesDep) -> Video:
    """Stop the job, and keep its record and its finished takes."""
    return await describe(services, await services.jobs.cancel(await services.jobs.get("video", video_id)))


@router.delete("/{video_id}")
async def delete_video(video_id: str, services: ServicesDep) -> Deleted:
    """Remove the job and its files, and stop it if it is running."""
    await services.jobs.delete(await services.jobs.get("video", video_id))
    return Deleted(id=video_id, object="video.deleted")


@router.head("/{video_id}/content", include_in_schema=False)
@router.get("/{video_id}/content", responses={200: {"content": {"video/mp4": {}, "image/*": {}}}})
async def get_video_content(
    video_id: str, request: Request, services: ServicesDep, variant: Literal[Variant, "preview"] = "video"
) -> Response:
    """The MP4, or an image of it. Takes HEAD and Range too."""
    job = await services.jobs.get("video", video_id)
    async with services.jobs.reading(job):
        if variant == "preview":
            return Response(await services.stored.preview(job), headers=NO_STORE, media_type="image/webp")
        return await content_response(request, services.blobs, await services.stored.variant_of(job, variant))


async def _submit(request: Request, services: Services, folder: Path, route: str) -> Job:
    kind, file_fields = BODIES[route.split()[0]]
    body, uploads = await read_generation(request, services.limits, kind, folder, file_fields)
    return await services.submitter.submit(route, body, request.headers.get(IDEMPOTENCY_KEY), uploads)


async def describe(services: Services, job: Job) -> Video:
    return Video.of(await services.jobs.snapshot(job), services.links.to)


def approximations_header(job: Job) -> dict[str, str]:
    """For a reply that is only a file."""
    used = job.result.get("approximations")
    return {"X-Approximations": ", ".join(used)} if used else {}


async def changes_of(services: Services, job: Job, view: Callable[..., BaseModel]) -> AsyncGenerator[dict[str, Any]]:
    shown = None
    async with aclosing(services.jobs.follow(job)) as snapshots:
        async for snapshot in snapshots:
            if (latest := view(snapshot, services.links.to)) != shown:
                yield (shown := latest).model_dump(mode="json")

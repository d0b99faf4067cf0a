from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.http.body import read_json_or_form
from app.http.content import content_response
from app.http.openapi import request_body
from app.http.streaming import disconnected
from app.jobs.service import output_of, raise_if_failed
from app.schemas.generation import VideoBody
from app.schemas.results import Deleted, Video, VideoPage
from app.services import Services, ServicesDep
from engines.media.pictures import read_picture
from engines.validation import StrictModel, validate
from storage.jobs import Job

router = APIRouter(prefix="/v1/videos", tags=["videos"])

REFERENCE = "input_reference"
BODY = request_body(VideoBody, form=True, upload=REFERENCE)


class PageQuery(StrictModel):
    after: Annotated[str, Field(pattern=r"^video_[0-9a-f]+$")] | None = None
    limit: Annotated[int, Field(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"


@router.post("", openapi_extra=BODY)
async def create_video(request: Request, services: ServicesDep) -> Video:
    """Queue a render and return its job at once."""
    return _describe(request, await _submit(request, services))


@router.post("/sync", openapi_extra=BODY, responses={200: {"content": {"video/mp4": {}}}})
async def create_video_and_wait(request: Request, services: ServicesDep) -> Response:
    """Queue a render, wait for it, and return the MP4."""
    job = await services.jobs.wait(await _submit(request, services), disconnected(request.receive))
    headers = {"X-Video-Id": job.id, "X-Seed": str(job.request["seed"])}
    if job.warnings:
        headers["X-Warnings"] = " ".join(job.warnings)
    raise_if_failed(job, headers)
    response = await content_response(request, services.blobs, output_of(job))
    response.headers.update(headers)
    return response


@router.get("")
async def list_videos(request: Request, services: ServicesDep, query: Annotated[PageQuery, Query()]) -> VideoPage:
    jobs = await services.jobs.page(
        "video", after=query.after, limit=query.limit + 1, newest_first=query.order == "desc"
    )
    return VideoPage.of([_describe(request, job) for job in jobs], query.limit)


@router.get("/{video_id}")
async def get_video(video_id: str, request: Request, services: ServicesDep) -> Video:
    return _describe(request, await services.jobs.get("video", video_id))


@router.delete("/{video_id}")
async def delete_video(video_id: str, services: ServicesDep) -> Deleted:
    """Remove the job and its files, and stop it if it is running."""
    await services.jobs.delete(await services.jobs.get("video", video_id))
    return Deleted(id=video_id, object="video.deleted")


@router.head("/{video_id}/content", include_in_schema=False)
@router.get("/{video_id}/content", responses={200: {"content": {"video/mp4": {}}}})
async def get_video_content(
    video_id: str, request: Request, services: ServicesDep, variant: Literal["video"] = "video"
) -> Response:
    """The MP4. Takes HEAD and Range too."""
    job = await services.jobs.get("video", video_id)
    return await content_response(request, services.blobs, output_of(job))


async def _submit(request: Request, services: Services) -> Job:
    fields, files = await read_json_or_form(request, services.settings.max_request_bytes, [REFERENCE])
    body = validate(VideoBody, fields)
    model, resolver = services.generator_for(body.model)
    source = body.input_reference.location if body.input_reference else files.get(REFERENCE)
    reference = None if source is None else await services.media.read(REFERENCE, source, read_picture)
    resolved = resolver.video(body, None if reference is None else reference.size)
    return await services.jobs.submit(model, resolved, resolver.warnings, reference)


def _describe(request: Request, job: Job) -> Video:
    return Video.of(job, str(request.url_for("get_video_content", video_id=job.id)))

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import StreamingResponse

from app.analysis.request import AnalysisRequest
from app.analysis.results import Finding, Row
from app.api.http.body import Limits, read_json_or_form, read_query
from app.api.http.content import content_response
from app.api.http.openapi import query_parameters, request_body
from app.api.http.streaming import EventStream
from app.api.services import Services, ServicesDep, UploadFolder
from app.api.views.analyses import (
    DEFAULT_LIMIT,
    Analysis,
    AnalysisPage,
    AnalysisQuery,
    EventsQuery,
    FindingPage,
    FindingsQuery,
    ResultPage,
    ResultsQuery,
)
from app.api.views.exports import MEDIA_TYPES, Export
from app.api.views.results import Deleted, Page
from app.core.errors import ApiError
from app.jobs.service import IDEMPOTENCY_KEY
from app.schemas.analyses import AnalysisBody
from engines.base.validation import validate
from storage.records import Job, Output

router = APIRouter(prefix="/v1/analyses", tags=["analyses"])

MAX_UPLOADS = 256
READ_AT_ONCE = 500
FILES: dict[int | str, dict[str, Any]] = {200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}}
Read = Callable[[int, int], Awaitable[Sequence[Row | Finding]]]
"""Takes the number that they follow, and a limit."""


@router.post("", openapi_extra=request_body(AnalysisBody, ["videos"]))
async def create_analysis(request: Request, services: ServicesDep, folder: UploadFolder) -> Analysis:
    """Ask one question of each window of some videos or a camera, or find events in them. Returns the job at once."""
    limits = replace(Limits.for_footage(request, services.settings), list_fields=("videos", "find"), files=MAX_UPLOADS)
    fields, uploads = await read_json_or_form(request, limits, folder, ["videos"])
    body = await asyncio.to_thread(validate, AnalysisBody, fields)
    job = await services.analysis_submitter.submit(body, uploads, request.headers.get(IDEMPOTENCY_KEY))
    return await _describe(services, job)


@router.get("", openapi_extra=query_parameters(AnalysisQuery))
async def list_analyses(request: Request, services: ServicesDep) -> AnalysisPage:
    """Your analyses, newest first."""
    query = validate(AnalysisQuery, read_query(request, services.limits))
    snapshots = await services.jobs.snapshots(await services.jobs.page("analysis", **query.filters()))
    return AnalysisPage.of([Analysis.of(snapshot, services.links.to) for snapshot in snapshots], query.limit)


@router.get("/{analysis_id}")
async def get_analysis(analysis_id: str, services: ServicesDep) -> Analysis:
    """How far the job is, and where its results are."""
    return await _describe(services, await services.jobs.get("analysis", analysis_id))


@router.get(
    "/{analysis_id}/events",
    openapi_extra=query_parameters(EventsQuery),
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def stream_analysis_events(analysis_id: str, request: Request, services: ServicesDep) -> Response:
    """The job now and at each change, and each finding once, until the job has ended."""
    query = validate(EventsQuery, read_query(request, services.limits))
    changes = _changes(services, await services.jobs.get("analysis", analysis_id), query.number)
    return EventStream(await anext(changes), changes, services.settings.heartbeat_seconds)


@router.get(
    "/{analysis_id}/results", openapi_extra=query_parameters(ResultsQuery), response_model=ResultPage, responses=FILES
)
async def list_analysis_results(analysis_id: str, request: Request, services: ServicesDep) -> Page[Any] | Response:
    """A row for each window that has ended, in order."""
    query = validate(ResultsQuery, read_query(request, services.limits))
    job = await services.jobs.get("analysis", analysis_id)
    return await _listed(job, query, ResultPage, partial(_rows, services, job, query.video_index))


@router.get(
    "/{analysis_id}/findings",
    openapi_extra=query_parameters(FindingsQuery),
    response_model=FindingPage,
    responses=FILES,
)
async def list_analysis_findings(analysis_id: str, request: Request, services: ServicesDep) -> Page[Any] | Response:
    """When each event of `find` happens, merged across windows."""
    query = validate(FindingsQuery, read_query(request, services.limits))
    if not (job := await services.jobs.get("analysis", analysis_id)).request["find"]:
        message = "This analysis has no findings, as its request had no find. Its answers are under /results."
        raise ApiError(404, "no_findings", message, "analysis_id")
    return await _listed(job, query, FindingPage, partial(_findings, services, job, query.video_index))


@router.get("/{analysis_id}/findings/{finding_id}/thumbnail", responses={200: {"content": {"image/webp": {}}}})
async def get_finding_thumbnail(
    analysis_id: str,
    finding_id: Annotated[str, Path(pattern=r"^finding_[0-9]{1,9}$")],
    request: Request,
    services: ServicesDep,
) -> Response:
    """A frame from where the event was first seen."""
    job = await services.jobs.get("analysis", analysis_id)
    if not (found := await asyncio.to_thread(services.analyses.finding, job, _number_of(finding_id))):
        raise ApiError(404, "finding_not_found", f"There is no {finding_id} in this analysis.", "finding_id")
    async with services.jobs.reading(job):
        thumbnail = Output(found.thumbnail, "image/webp", await services.blobs.size(found.thumbnail))
        return await content_response(request, services.blobs, thumbnail)


@router.post("/{analysis_id}/cancel")
async def cancel_analysis(analysis_id: str, services: ServicesDep) -> Analysis:
    """Stop the job, and keep its record, its rows and its findings."""
    return await _describe(services, await services.jobs.cancel(await services.jobs.get("analysis", analysis_id)))


@router.delete("/{analysis_id}")
async def delete_analysis(analysis_id: str, services: ServicesDep) -> Deleted:
    """Remove the job and all that it has found, and stop it if it is running."""
    await services.jobs.delete(await services.jobs.get("analysis", analysis_id))
    return Deleted(id=analysis_id, object="analysis.deleted")


async def _describe(services: Services, job: Job) -> Analysis:
    return Analysis.of(await services.jobs.snapshot(job), services.links.to)


async def _rows(services: Services, job: Job, video: int | None, after: int, limit: int) -> list[Row]:
    request = AnalysisRequest.model_validate(job.request)
    windows = await asyncio.to_thread(services.analyses.results, job, after, limit, video)
    return [Row.of(window, request) for window in windows]


async def _findings(services: Services, job: Job, video: int | None, after: int, limit: int) -> list[Finding]:
    request = AnalysisRequest.model_validate(job.request)
    found = await asyncio.to_thread(services.analyses.findings, job, after, limit, video)
    return [Finding.of(finding, request, services.links.to) for finding in found]


def _number_of(item_id: str) -> int:
    return int(item_id.partition("_")[2])


async def _batches(read: Read, after: int, most: float = math.inf) -> AsyncIterator[Sequence[Row | Finding]]:
    while most and (batch := await read(after, int(min(most, READ_AT_ONCE)))):
        yield batch
        after, most = _number_of(batch[-1].id), most - len(batch)


async def _listed(job: Job, query: FindingsQuery, page: type[Page[Any]], read: Read) -> Page[Any] | Response:
    if query.format == "json":
        limit = query.limit or DEFAULT_LIMIT
        return page.of(list(await read(query.number, limit + 1)), limit)
    export = Export(query.format, AnalysisRequest.model_validate(job.request), of_findings=page is FindingPage)

    async def text() -> AsyncIterator[str]:
        yield export.head()
        async for batch in _batches(read, query.number, query.limit or math.inf):
            yield await asyncio.to_thread(export.body, batch)

    headers = {"Content-Disposition": f'attachment; filename="{job.id}.{query.format}"'}
    return StreamingResponse(text(), headers=headers, media_type=MEDIA_TYPES[query.format])


async def _changes(services: Services, job: Job, after: int) -> AsyncGenerator[dict[str, Any]]:
    """The last event is the job that has ended, so that a client may stop there."""
    shown = None
    async with aclosing(services.jobs.follow(job)) as snapshots:
        async for snapshot in snapshots:
            analysis = Analysis.of(snapshot, services.links.to)
            if snapshot.job.result.get("findings", 0) > after + 1:
                async for batch in _batches(partial(_findings, services, job, None), after):
                    after = _number_of(batch[-1].id)
                    for finding in batch:
                        yield finding.model_dump(mode="json")
            if analysis != shown:
                yield (shown := analysis).model_dump(mode="json")

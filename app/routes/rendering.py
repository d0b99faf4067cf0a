"""What the routes that render have in common."""

import asyncio
import base64
from collections.abc import Collection, Sequence
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel

from app.generation.submission import Envelope
from app.http.body import read_json_or_form
from app.schemas.videos import Video
from app.services import Services
from engines.validation import validate
from storage.records import Job

Body = TypeVar("Body", bound=BaseModel)


async def read_order(
    request: Request, services: Services, kind: type[Body], uploads: Collection[str] = ()
) -> tuple[Body, Envelope]:
    fields, files = await read_json_or_form(request, services.settings.max_request_bytes, uploads)
    return await asyncio.to_thread(validate, kind, fields), Envelope(request.headers.get("idempotency-key"), files)


async def describe_all(request: Request, services: Services, jobs: Sequence[Job]) -> list[Video]:
    return [
        Video.of(job, outlook, str(request.url_for("get_video_content", video_id=job.id)))
        for job, outlook in zip(jobs, await services.jobs.outlooks(jobs), strict=True)
    ]


async def describe(request: Request, services: Services, job: Job) -> Video:
    return (await describe_all(request, services, [job]))[0]


async def take_pictures(services: Services, job: Job) -> list[bytes]:
    """For a reply that holds the pictures themselves. Only a key leads back to their job, so any other goes."""
    try:
        return [await services.blobs.read(output.key) for output in job.outputs]
    finally:
        await services.jobs.abandon(job)


async def in_base64(content: bytes) -> str:
    return (await asyncio.to_thread(base64.b64encode, content)).decode()

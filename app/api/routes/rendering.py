"""What the routes that render have in common."""

import asyncio
import base64
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel

from app.api.http.forms import read_json_or_form
from app.api.services import Services, ServicesDep, UploadFolder
from app.api.views.videos import Video
from app.generation.submission import Envelope
from app.schemas.generation import LONG_FIELDS
from engines.base.validation import validate
from storage.records import Job

Body = TypeVar("Body", bound=BaseModel)


def order_of(kind: type[Body], uploads: Collection[str] = ()) -> Any:
    """A dependency that gives a route its body and envelope."""

    async def read(request: Request, services: ServicesDep, folder: UploadFolder) -> tuple[Body, Envelope]:
        limits = replace(services.limits, long_fields=LONG_FIELDS.intersection(kind.model_fields))
        form = await read_json_or_form(request, limits, folder, uploads)
        files = {name: upload.path for name, upload in form.uploads.items()}
        return await asyncio.to_thread(validate, kind, form.fields), Envelope(
            request.headers.get("idempotency-key"), files
        )

    return Depends(read)


async def describe_all(request: Request, services: Services, jobs: Sequence[Job]) -> list[Video]:
    link = partial(services.links.to, request)
    return [Video.of(snapshot, link) for snapshot in await services.jobs.snapshots(jobs)]


async def describe(request: Request, services: Services, job: Job) -> Video:
    return (await describe_all(request, services, [job]))[0]


async def take_images(services: Services, job: Job) -> list[bytes]:
    """For a reply that holds the images themselves. Only a key leads back to their job, so any other goes."""
    try:
        async with services.jobs.reading(job):
            return [await services.blobs.read(output.key, output.size) for output in job.outputs]
    finally:
        await services.jobs.abandon(job)


async def in_base64(content: bytes) -> str:
    return (await asyncio.to_thread(base64.b64encode, content)).decode()


def approximations_header(job: Job) -> dict[str, str]:
    """For a reply that is only a file."""
    used = job.result.get("approximations")
    return {"X-Approximations": ", ".join(used)} if used else {}

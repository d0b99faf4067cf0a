import asyncio
import base64

from fastapi import APIRouter, Request, Response

from app.http.body import read_json_or_form
from app.http.content import content_response
from app.http.openapi import request_body
from app.http.streaming import disconnected
from app.jobs.service import output_of, raise_if_failed
from app.schemas.generation import ImageBody
from app.schemas.results import Deleted, Picture, Pictures
from app.services import Services, ServicesDep
from engines.validation import validate
from storage.jobs import Job

router = APIRouter(prefix="/v1/images", tags=["images"])


@router.post("/generations", openapi_extra=request_body(ImageBody, form=True), response_model_exclude_none=True)
async def create_images(request: Request, services: ServicesDep) -> Pictures:
    """Render pictures and wait for them."""
    fields, _ = await read_json_or_form(request, services.settings.max_request_bytes)
    body = validate(ImageBody, fields)
    model, resolver = services.generator_for(body.model)
    resolved = resolver.image(body)
    job = await services.jobs.submit(model, resolved, resolver.warnings)
    job = await services.jobs.wait(job, disconnected(request.receive))
    # Only URLs lead back to a job, so any other would stay on disk for good.
    keep = body.response_format == "url" and job.status == "completed"
    try:
        raise_if_failed(job)
        pictures = [
            _linked(request, job, index, seed) if keep else await _inline(services, job, index, seed)
            for index, seed in enumerate(resolved.seeds)
        ]
    finally:
        if not keep:
            await services.jobs.delete(job)
    return Pictures(
        id=job.id if keep else None,
        created=int(job.created_at),
        model=model,
        size=resolved.size,
        output_format=resolved.output_format,
        warnings=job.warnings,
        data=pictures,
    )


@router.head("/{image_id}/content/{index}", include_in_schema=False)
@router.get("/{image_id}/content/{index}", responses={200: {"content": {"image/*": {}}}})
async def get_image_content(image_id: str, index: int, request: Request, services: ServicesDep) -> Response:
    job = await services.jobs.get("image", image_id)
    return await content_response(request, services.blobs, output_of(job, index))


@router.delete("/{image_id}")
async def delete_images(image_id: str, services: ServicesDep) -> Deleted:
    """Remove the pictures of a request that asked for URLs."""
    await services.jobs.delete(await services.jobs.get("image", image_id))
    return Deleted(id=image_id, object="image.deleted")


def _linked(request: Request, job: Job, index: int, seed: int) -> Picture:
    return Picture(seed=seed, url=str(request.url_for("get_image_content", image_id=job.id, index=index)))


async def _inline(services: Services, job: Job, index: int, seed: int) -> Picture:
    encoded = await asyncio.to_thread(base64.b64encode, await services.blobs.read(job.outputs[index].key))
    return Picture(seed=seed, b64_json=encoded.decode())

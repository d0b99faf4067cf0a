"""Answers a chat request whose reply is a video or images."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from app.api.http.streaming import EventStream, disconnected
from app.api.routes.images import take_in_base64
from app.api.routes.videos import describe
from app.api.services import Services
from app.generation.from_chat import read_render
from app.generation.submission import IDEMPOTENCY_KEY
from app.jobs.service import headers_of
from app.schemas.generation import REFERENCES, VideoBody
from engines.base.errors import InvalidInput
from storage.records import Job

Json = dict[str, Any]
NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


async def answer_with_a_render(request: Request, services: Services, fields: Json) -> Response:
    chat, body, warnings = await asyncio.to_thread(read_render, fields)
    key = request.headers.get(IDEMPOTENCY_KEY)
    try:
        if isinstance(body, VideoBody):
            job = await services.submitter.video(body, key, {}, "create", warnings)
        else:
            job = await services.submitter.image(body, key, warnings)
    except InvalidInput as error:
        if error.param in REFERENCES and (reference := chat.reference()):
            raise InvalidInput(reference[0], error.reason, error.code) from error
        raise
    if chat.stream:
        chunks = _chunks(request, services, job)
        response: Response = EventStream(await anext(chunks), chunks, services.settings.heartbeat_seconds)
    else:
        job = await services.jobs.wait(job, disconnected(request.receive))
        message = {"role": "assistant", "content": await _content(request, services, job)}
        response = JSONResponse(_reply(job, "chat.completion", {"message": message}, "stop") | {"usage": NO_TOKENS})
    response.headers.update(headers_of(job))
    return response


async def _chunks(request: Request, services: Services, job: Job) -> AsyncGenerator[Json]:
    async with services.jobs.awaited_by_a_stream(job):
        yield _reply(job, "chat.completion.chunk", {"delta": {"role": "assistant"}}, None)
        job = await services.jobs.completed(job)
    delta = {"content": await _content(request, services, job)}
    yield _reply(job, "chat.completion.chunk", {"delta": delta}, "stop") | {"usage": NO_TOKENS}


async def _content(request: Request, services: Services, job: Job) -> list[Json]:
    if job.kind == "image":
        prefix = f"data:{job.outputs[0].media_type};base64,"
        return [
            {"type": "image_url", "image_url": {"url": prefix + image}} for image in await take_in_base64(services, job)
        ]
    video = await describe(request, services, job)
    shown = video.model_dump(include={"id", "url", "fps", "num_frames", "action"}, exclude_none=True)
    if video.candidates:
        shown |= video.model_dump(include={"score", "candidates"})
    return [{"type": "video", "video": shown | {"mime_type": video.media_type}}]


def _reply(job: Job, kind: str, choice: Json, finish_reason: str | None) -> Json:
    return {
        "id": f"chatcmpl-{job.id}",
        "object": kind,
        "created": int(job.created_at),
        "model": job.model,
        "choices": [{"index": 0, **choice, "finish_reason": finish_reason}],
        "seed": job.seeds[0],
        "revised_prompt": job.result.get("revised_prompt"),
        "guardrails": job.result.get("guardrails", job.request.get("guardrails")),
        "quality": job.request.get("quality", "standard"),
        "approximations": job.result.get("approximations"),
        "warnings": job.warnings,
    }

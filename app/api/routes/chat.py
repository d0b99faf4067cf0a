import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from app.api.http.body import read_json
from app.api.http.openapi import request_body
from app.api.http.spooling import Spool, read_chat
from app.api.http.streaming import EventStream, disconnected
from app.api.routes.images import take_in_base64
from app.api.routes.videos import describe
from app.api.services import Services, ServicesDep, UploadFolder
from app.api.views.answers import ChatCompletion, Completion
from app.chat.replies import Reply
from app.core.tasks import run_guarded
from app.generation.from_chat import asks_for_a_render, read_render
from app.jobs.service import IDEMPOTENCY_KEY, headers_of
from app.schemas.chat import ChatBody, CompletionBody
from app.schemas.generation import REFERENCES, VideoBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.reasoner.interface import Json
from storage.records import Job

NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


async def one_chat(services: ServicesDep) -> AsyncIterator[None]:
    """Until the last of its reply is sent."""
    with services.chats.hold():
        yield


router = APIRouter(tags=["chat"], dependencies=[Depends(one_chat)])


@router.post("/v1/chat/completions", openapi_extra=request_body(ChatBody), response_model=ChatCompletion)
async def create_chat_completion(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """Answer a question about text, images and videos. With `modalities`, render a video or images."""
    fields = await read_chat(request, services.limits, spool := Spool(folder))
    if asks_for_a_render(fields):
        return await _answer_with_a_render(request, services, fields)
    body = validate(ChatBody, fields)
    preparing = services.chat_for(body.model, spool).chat(body)
    return await run_guarded(disconnected(request.receive), _answer(preparing, services))


@router.post("/v1/completions", openapi_extra=request_body(CompletionBody), response_model=Completion)
async def create_completion(request: Request, services: ServicesDep) -> Response:
    """Continue a text, with no chat template."""
    body = validate(CompletionBody, await read_json(request, services.limits))
    preparing = services.chat_for(body.model).completion(body)
    return await run_guarded(disconnected(request.receive), _answer(preparing, services))


async def _answer(preparing: Awaitable[Reply], services: Services) -> Response:
    reply = await preparing
    if reply.request.get("stream"):
        return EventStream(*await reply.stream(), flush_seconds=services.settings.stream_flush_seconds)
    return JSONResponse(await reply.whole())


async def _answer_with_a_render(request: Request, services: Services, fields: Json) -> Response:
    chat, body, warnings = await asyncio.to_thread(read_render, fields)
    route = "create" if isinstance(body, VideoBody) else "image"
    try:
        job = await services.submitter.submit(route, body, request.headers.get(IDEMPOTENCY_KEY), warnings=warnings)
    except InvalidInput as error:
        if error.param in REFERENCES and (reference := chat.reference()):
            raise InvalidInput(reference[0], error.reason, error.code) from error
        raise
    if chat.stream:
        chunks = _render_chunks(services, job)
        response: Response = EventStream(await anext(chunks), chunks, services.settings.heartbeat_seconds)
    else:
        job = await services.jobs.wait(job, disconnected(request.receive))
        message = {"role": "assistant", "content": await _render_content(services, job)}
        response = JSONResponse(
            _completion(job, "chat.completion", {"message": message}, "stop") | {"usage": NO_TOKENS}
        )
    response.headers.update(headers_of(job))
    return response


async def _render_chunks(services: Services, job: Job) -> AsyncGenerator[Json]:
    async with services.jobs.awaited_by_a_stream(job):
        yield _completion(job, "chat.completion.chunk", {"delta": {"role": "assistant"}}, None)
        job = await services.jobs.completed(job)
    delta = {"content": await _render_content(services, job)}
    yield _completion(job, "chat.completion.chunk", {"delta": delta}, "stop") | {"usage": NO_TOKENS}


async def _render_content(services: Services, job: Job) -> list[Json]:
    if job.kind == "image":
        prefix = f"data:{job.outputs[0].media_type};base64,"
        return [
            {"type": "image_url", "image_url": {"url": prefix + image}} for image in await take_in_base64(services, job)
        ]
    video = await describe(services, job)
    shown = video.model_dump(include={"id", "url", "fps", "num_frames", "action"}, exclude_none=True)
    if video.candidates:
        shown |= video.model_dump(include={"score", "min_score_met", "candidates"})
    return [{"type": "video", "video": shown | {"mime_type": video.media_type}}]


def _completion(job: Job, kind: str, choice: Json, finish_reason: str | None) -> Json:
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

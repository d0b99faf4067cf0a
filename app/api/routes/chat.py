from collections.abc import AsyncIterator, Awaitable

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from app.api.http.body import read_json
from app.api.http.openapi import request_body
from app.api.http.spooling import Spool, read_chat
from app.api.http.streaming import EventStream, disconnected
from app.api.routes.chat_renders import answer_with_a_render
from app.api.services import Services, ServicesDep, UploadFolder
from app.chat.service import Exchange
from app.core.tasks import run_guarded
from app.generation.from_chat import asks_for_a_render
from app.schemas.chat import ChatBody, CompletionBody
from engines.base.validation import validate


async def _one_chat(services: ServicesDep) -> AsyncIterator[None]:
    """Until the last of its reply is sent."""
    with services.chats.hold():
        yield


router = APIRouter(tags=["chat"], dependencies=[Depends(_one_chat)])


@router.post("/v1/chat/completions", openapi_extra=request_body(ChatBody))
async def create_chat_completion(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """Answer a question about text, images and videos. With `modalities`, render a video or images."""
    fields = await read_chat(request, services.limits, spool := Spool(folder))
    if asks_for_a_render(fields):
        return await answer_with_a_render(request, services, fields)
    body = validate(ChatBody, fields)
    preparing = services.chat_for(body.model, spool).chat(body)
    return await run_guarded(disconnected(request.receive), _answer(preparing, services))


@router.post("/v1/completions", openapi_extra=request_body(CompletionBody))
async def create_completion(request: Request, services: ServicesDep) -> Response:
    """Continue a text, with no chat template."""
    body = validate(CompletionBody, await read_json(request, services.limits))
    preparing = services.chat_for(body.model).completion(body)
    return await run_guarded(disconnected(request.receive), _answer(preparing, services))


async def _answer(preparing: Awaitable[Exchange], services: Services) -> Response:
    exchange = await preparing
    if exchange.request.get("stream"):
        return EventStream(*await exchange.stream(), flush_seconds=services.settings.stream_flush_seconds)
    return JSONResponse(await exchange.whole())

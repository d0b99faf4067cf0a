"""OpenAI's Responses API."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field

from app.api.http.openapi import request_body
from app.api.http.spooling import Spool, read_chat
from app.api.http.streaming import EventStream, disconnected
from app.api.routes.chat import one_chat
from app.api.services import ServicesDep, UploadFolder
from app.api.views.answers import StoredResponse
from app.api.views.results import Deleted, Page
from app.core.tasks import run_guarded
from app.responses.service import Responder
from app.responses.translation import split_fields
from app.schemas.fields import Numeric, Record, refused
from app.schemas.responses import ResponseBody
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel
from engines.reasoner.interface import Json

router = APIRouter(prefix="/v1/responses", tags=["responses"])


class _Including(StrictModel):
    include: list[str] = Field([], description="What is stored is always returned whole.")
    include_as_list: list[str] = Field([], alias="include[]", description="Same as include.")


class ResponseQuery(_Including):
    include_obfuscation: bool = Field(False, description="It bears only on a stream.")
    stream: bool = False
    starting_after: Annotated[None, refused("a response's events are not stored. Leave it out.")] = None


class ItemQuery(_Including):
    after: str | None = None
    limit: Annotated[int, Field(ge=1, le=100), Numeric] = 20
    order: Literal["asc", "desc"] = "desc"


class InputItem(Record):
    model_config = ConfigDict(extra="allow")

    type: str


class InputItemPage(Page[InputItem]):
    pass


@router.post(
    "", openapi_extra=request_body(ResponseBody), response_model=StoredResponse, dependencies=[Depends(one_chat)]
)
async def create_response(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """Answer a question about text, images and videos, as chat does, and keep the turn for follow-ups."""
    fields = await read_chat(request, services.limits, spool := Spool(folder), conversation="input")
    body, chat_options = await asyncio.to_thread(split_fields, fields)
    model = services.catalog.resolve(body.model, "reasoner")
    events = Responder(services.chat_for(model, spool), model, services.history).events(body, chat_options)
    if not body.stream:
        return JSONResponse(await run_guarded(disconnected(request.receive), _last_response(events)))
    first = await run_guarded(disconnected(request.receive), _first(events))
    return EventStream(first, events, flush_seconds=services.settings.stream_flush_seconds, named=True)


@router.get("/{response_id}", response_model=StoredResponse)
async def get_response(response_id: str, services: ServicesDep, query: Annotated[ResponseQuery, Query()]) -> Response:
    """A stored response, as you first got it."""
    if query.stream:
        raise InvalidInput("stream", "a response's events are not stored. Get it whole.")
    return JSONResponse((await services.history.get(response_id)).body)


@router.get("/{response_id}/input_items")
async def list_input_items(
    response_id: str, services: ServicesDep, query: Annotated[ItemQuery, Query()]
) -> InputItemPage:
    """What the model was given, earlier turns included."""
    items = await services.history.input_items(await services.history.get(response_id))
    items = items[::-1] if query.order == "desc" else items
    ids = [None, *(item["id"] for item in items)]
    if query.after not in ids:
        raise InvalidInput("after", "this response has no such item. Use the last_id of the page before.")
    return InputItemPage.of([InputItem(**item) for item in items[ids.index(query.after) :]], query.limit)


@router.delete("/{response_id}")
async def delete_response(response_id: str, services: ServicesDep) -> Deleted:
    """With its media. The responses that follow it can then be read, but no longer be followed."""
    await services.history.delete(await services.history.get(response_id))
    return Deleted(id=response_id, object="response")


async def _first(events: AsyncGenerator[Json]) -> Json:
    return await anext(events)


async def _last_response(events: AsyncGenerator[Json]) -> Json:
    async with aclosing(events):
        return dict([event async for event in events][-1]["response"])

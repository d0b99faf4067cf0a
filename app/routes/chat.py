from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from app.http.body import read_json
from app.http.openapi import request_body
from app.http.streaming import EventStream, disconnected
from app.racing import unless
from app.schemas.chat import ChatBody
from app.services import Services, ServicesDep
from engines.validation import validate

router = APIRouter(tags=["chat"])


@router.post("/v1/chat/completions", openapi_extra=request_body(ChatBody))
async def create_chat_completion(request: Request, services: ServicesDep) -> Response:
    """Answer a question about text, pictures and clips."""
    body = validate(ChatBody, await read_json(request, services.settings.max_request_bytes))
    return await unless(disconnected(request.receive), _answer(body, services))


async def _answer(body: ChatBody, services: Services) -> Response:
    reasoner, preparer = services.reasoner_for(body.model)
    engine_request, media = await preparer.prepare(body, reasoner.max_model_len)
    if not body.stream:
        return JSONResponse(await reasoner.complete(engine_request, media))
    chunks = reasoner.stream(engine_request, media)
    # Some mistakes surface only with the first chunk, and deserve a real HTTP status.
    return EventStream(await anext(chunks), chunks)

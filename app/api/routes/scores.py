import asyncio
from typing import Literal

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel

from app.api.http.body import Limits, read_json_or_form
from app.api.http.openapi import request_body
from app.api.http.streaming import disconnected
from app.api.routes.chat import one_chat
from app.api.services import ServicesDep, UploadFolder
from app.core.tasks import run_guarded
from app.refine.scoring import score
from app.schemas.scores import MEDIA, ScoreBody
from engines.base.validation import validate

router = APIRouter(tags=["scores"], dependencies=[Depends(one_chat)])


class Score(BaseModel):
    object: Literal["score"] = "score"
    model: str
    score: float
    scores: dict[str, float]
    reason: str
    warnings: list[str]


@router.post("/v1/scores", openapi_extra=request_body(ScoreBody, MEDIA))
async def create_score(request: Request, services: ServicesDep, folder: UploadFolder) -> Score:
    """Score a video or an image as the takes of `best_of` are scored. Nothing is stored."""
    limits = Limits.for_footage(request, services.settings)
    fields, uploads = await read_json_or_form(request, limits, folder, MEDIA)
    body = await asyncio.to_thread(validate, ScoreBody, fields)
    model, files = services.catalog.resolve(body.model, "reasoner"), {name: it.path for name, it in uploads.items()}
    scoring = score(services.chat_for(model), services.jobs, body, files)
    return Score(model=model, **await run_guarded(disconnected(request.receive), scoring))

"""An image job as the routes show it."""

from typing import Literal

from pydantic import BaseModel

from app.api.views.videos import Candidate
from engines.generator.request import ImageFormat


class Image(BaseModel):
    seed: int
    b64_json: str | None = None
    url: str | None = None
    revised_prompt: str | None = None
    score: float | None = None


class Images(BaseModel):
    id: str | None = None
    created: int
    model: str
    size: str
    output_format: ImageFormat
    warnings: list[str]
    revision: str | None = None
    guardrails: bool | None = None
    quality: Literal["draft"] | None = None
    approximations: list[str] | None = None
    stage_durations: dict[str, float]
    data: list[Image]
    candidates: list[Candidate] | None = None

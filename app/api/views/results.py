"""What the routes answer, other than a video job."""

from typing import Generic, Literal, Self, TypeVar

from pydantic import BaseModel

from app.api.views.candidates import Candidate
from engines.generator.request import ImageFormat


class Record(BaseModel):
    id: str


Item = TypeVar("Item", bound=Record)


class Page(BaseModel, Generic[Item]):
    object: Literal["list"] = "list"
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool

    @classmethod
    def of(cls, items: list[Item], limit: int) -> Self:
        """`items` holds one more than `limit` if there are more."""
        data = items[:limit]
        first, last = (data[0].id, data[-1].id) if data else (None, None)
        return cls(data=data, first_id=first, last_id=last, has_more=len(items) > limit)


class Deleted(BaseModel):
    id: str
    object: Literal["video.deleted", "image.deleted", "file"]
    deleted: bool = True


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

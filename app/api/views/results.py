"""What the routes for videos, images and files have in common."""

from typing import Generic, Literal, Self, TypeVar

from pydantic import BaseModel

from app.schemas.fields import Record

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
    object: Literal["video.deleted", "image.deleted", "analysis.deleted", "file", "response"]
    deleted: bool = True

"""What the routes for videos, images and files have in common."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, Field

from app.schemas.fields import Record
from engines.base.validation import StrictModel
from storage.records import Status

Item = TypeVar("Item", bound=Record)


class PageQuery(StrictModel):
    after: str | None = None
    limit: Annotated[int, Field(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"
    status: Status | None = None

    def filters(self) -> dict[str, Any]:
        """For a page of jobs, and the one job that tells whether there are more."""
        chosen = self.model_dump(exclude={"limit", "order"})
        return chosen | {"limit": self.limit + 1, "newest_first": self.order == "desc"}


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

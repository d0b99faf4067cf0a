"""What the file routes accept and return."""

from typing import Annotated, Literal

from pydantic import Field

from app.api.views.results import Page, Record
from app.schemas.fields import Numeric
from engines.base.validation import StrictModel
from storage.files import StoredFile


class FileForm(StrictModel):
    purpose: Annotated[str, Field(max_length=64, description="Your own label, which the list filters by.")] = (
        "user_data"
    )


class FileQuery(StrictModel):
    after: Annotated[str, Field(pattern=r"^file-[0-9a-f]+$")] | None = None
    limit: Annotated[int, Field(ge=1, le=10_000), Numeric] = 10_000
    order: Literal["asc", "desc"] = "desc"
    purpose: str | None = None


class File(Record):
    object: Literal["file"] = "file"
    bytes: int
    created_at: int
    expires_at: None = None
    filename: str
    purpose: str
    status: Literal["processed"] = "processed"
    type: str
    width: int
    height: int
    seconds: float | None

    @classmethod
    def of(cls, file: StoredFile) -> "File":
        return cls(**vars(file) | {"created_at": int(file.created_at)}, bytes=file.size, type=file.kind)


class FilePage(Page[File]):
    pass

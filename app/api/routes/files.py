"""The file routes, with what they accept and return."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.api.http.body import MULTIPART, Limits, content_type_of, read_json_or_form
from app.api.http.content import content_response
from app.api.http.openapi import request_body
from app.api.services import ServicesDep, UploadFolder
from app.api.views.results import Deleted, Page
from app.media.reader import media_errors_for
from app.schemas.fields import Count, JsonText, Numeric, Record
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel, validate
from engines.media.items import open_media
from storage.files import StoredFile

router = APIRouter(prefix="/v1/files", tags=["files"])


class ExpiresAfter(StrictModel):
    anchor: Literal["created_at"] = "created_at"
    seconds: Count


class FileForm(StrictModel):
    expires_after: Annotated[ExpiresAfter, JsonText] | None = Field(None, description="Default: it is kept.")
    purpose: str = Field("user_data", max_length=64, description="Your own label, which the list filters by.")


class FileQuery(StrictModel):
    after: Annotated[str, Field(pattern=r"^file-[0-9a-f]+$")] | None = None
    limit: Annotated[int, Field(ge=1, le=10_000), Numeric] = 10_000
    order: Literal["asc", "desc"] = "desc"
    purpose: str | None = None


class File(Record):
    object: Literal["file"] = "file"
    bytes: int
    created_at: int
    expires_at: int | None
    filename: str
    purpose: str
    status: Literal["processed"] = "processed"
    type: str
    width: int
    height: int
    seconds: float | None
    url: str

    @classmethod
    def of(cls, file: StoredFile, link: Callable[[str], str]) -> "File":
        times = {"created_at": int(file.created_at), "expires_at": file.expires_at and int(file.expires_at)}
        return cls(**vars(file) | times, bytes=file.size, type=file.kind, url=link(f"/v1/files/{file.id}/content"))


class FilePage(Page[File]):
    pass


@router.post("", openapi_extra=request_body(FileForm, ["file"], json=False))
async def create_file(request: Request, services: ServicesDep, folder: UploadFolder) -> File:
    """Store a video or image. Its id then works wherever a media URL does."""
    limits = Limits.for_footage(request, services.settings)
    is_multipart = content_type_of(request) == MULTIPART
    fields, uploads = await read_json_or_form(request, limits, folder, ["file"]) if is_multipart else ({}, {})
    if "file" not in uploads:
        remedy = "send it as a file in a multipart form, as in: curl -F file=@video.mp4"
        raise InvalidInput("file", remedy, "missing_required_parameter")
    form, upload = validate(FileForm, fields), uploads["file"]
    with media_errors_for("file"):
        media = await services.media.open(partial(open_media, upload.path))
    keep_seconds = form.expires_after.seconds if form.expires_after else None
    file = await services.files.add(upload.path, upload.filename, form.purpose, media, keep_seconds)
    return File.of(file, services.links.to)


@router.get("")
async def list_files(services: ServicesDep, query: Annotated[FileQuery, Query()]) -> FilePage:
    """Your uploads, newest first."""
    found = await services.files.page(query.purpose, query.after, query.limit + 1, query.order == "desc")
    return FilePage.of([File.of(file, services.links.to) for file in found], query.limit)


@router.get("/{file_id}")
async def get_file(file_id: str, services: ServicesDep) -> File:
    """An upload's record."""
    return File.of(await services.files.get(file_id), services.links.to)


@router.head("/{file_id}/content", include_in_schema=False)
@router.get("/{file_id}/content", responses={200: {"content": {"application/octet-stream": {}}}})
async def get_file_content(file_id: str, request: Request, services: ServicesDep) -> Response:
    """The bytes that were uploaded. Takes HEAD and Range too."""
    file = await services.files.get(file_id)
    return await content_response(request, services.blobs, file.blob)


@router.delete("/{file_id}")
async def delete_file(file_id: str, services: ServicesDep) -> Deleted:
    """Jobs that took the file as their reference keep a copy."""
    await services.files.delete(await services.files.get(file_id))
    return Deleted(id=file_id, object="file")

"""Reads a JSON or form body whose files go straight to disk, however large they are."""

import asyncio
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.api.http.body import (
    MAX_FIELDS,
    Fields,
    LimitedBody,
    LimitedText,
    Limits,
    check_text,
    parse_json,
    parse_urlencoded,
    place_field,
    read_json,
)
from engines.base.errors import InvalidInput
from engines.base.validation import given_twice

MULTIPART = "multipart/form-data"
URLENCODED = "application/x-www-form-urlencoded"
MAX_FILES = 16


@dataclass(frozen=True)
class Upload:
    path: Path
    filename: str


@dataclass(frozen=True)
class Form:
    fields: Fields
    uploads: dict[str, Upload] = field(default_factory=dict)


class _ParserIntoFolder(MultiPartParser):
    """Starlette would spool to the system's temporary folder, which is often memory.

    python-multipart itself bounds the number and the size of a part's headers.
    """

    def __init__(self, request: Request, folder: Path, limits: Limits) -> None:
        super().__init__(
            request.headers,
            request.stream(),
            max_files=MAX_FILES,
            max_fields=MAX_FIELDS,
            max_part_size=limits.body_bytes,
        )
        self._text = LimitedText(limits)
        self._folder = folder
        self.files: list[UploadFile] = []

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if (part := self._current_part).file is None:
            self._text.add(part.field_name, end - start, len(part.data))
        super().on_part_data(data, start, end)

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        if spooled := self._current_part.file:
            spooled.file.close()
            self._folder.mkdir(exist_ok=True)
            file = (self._folder / secrets.token_hex(8)).open("wb")
            self._current_part.file = UploadFile(file, size=0, filename=spooled.filename)
            self.files.append(self._current_part.file)


def content_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_json_or_form(request: Request, limits: Limits, folder: Path, uploads: Collection[str] = ()) -> Form:
    """The files named in `uploads` go into `folder`, which is made if needed and which the caller removes."""
    content_type = content_type_of(request)
    if content_type == MULTIPART:
        return await _read_multipart(LimitedBody(request, limits), limits, folder, uploads)
    if content_type != URLENCODED:
        return Form(await read_json(request, limits))
    body = await LimitedBody(request, limits).request.body()
    # `curl -d` labels JSON as a form.
    return Form(
        await asyncio.to_thread(parse_json if body.lstrip().startswith(b"{") else parse_urlencoded, body, limits)
    )


async def _read_multipart(body: LimitedBody, limits: Limits, folder: Path, uploads: Collection[str]) -> Form:
    parser = _ParserIntoFolder(body.request, folder, limits)
    try:
        form = await parser.parse()
        body.require_closing_boundary()
        return _sorted(form, uploads, limits)
    except (MultiPartException, ValueError, LookupError) as error:
        cause = error.__cause__ or error  # Starlette words all of its parser's errors alike.
        raise InvalidInput(None, f"The form cannot be read ({cause}). Check how it is encoded.") from error
    finally:
        for file in parser.files:
            await file.close()


def _sorted(data: FormData, names: Collection[str], limits: Limits) -> Form:
    form = Form({})
    for name, value in data.multi_items():
        if not isinstance(value, UploadFile):
            place_field(form.fields, name, value)
        elif name not in names:
            allowed = f" Only these take a file: {', '.join(names)}." if names else ""
            raise InvalidInput(name, f"it came as a file. Send it as text.{allowed}")
        elif value.filename or value.size:  # A browser sends an empty part for an unused file input.
            if name in form.uploads:
                raise given_twice(name)
            form.uploads[name] = Upload(Path(value.file.name), value.filename or "upload")
    if both := {name for name in form.uploads if form.fields.get(name) is not None}:
        raise given_twice(both.pop())
    check_text(form.fields, limits.depth)
    return form

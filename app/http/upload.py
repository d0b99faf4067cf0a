"""Reads a form with one file, which goes straight to disk however large it is."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.http.body import MULTIPART, Fields, LimitedBody, content_type_of, place_field, unreadable_form
from engines.errors import InvalidInput


@dataclass(frozen=True)
class Upload:
    path: Path
    filename: str
    fields: Fields


class _ParserIntoFile(MultiPartParser):
    """Starlette would spool to the system's temporary folder, which is often memory."""

    def __init__(self, request: Request, file: IO[bytes]) -> None:
        super().__init__(request.headers, request.stream(), max_files=1, max_fields=20)
        self._file = file

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        if spooled := self._current_part.file:
            spooled.file.close()
            self._current_part.file = UploadFile(self._file, size=0, filename=spooled.filename)  # type: ignore[arg-type]


@asynccontextmanager
async def read_upload(request: Request, name: str, max_bytes: int, folder: Path) -> AsyncIterator[Upload]:
    """The file is removed when the block ends."""
    remedy = f"send it as a file in a multipart form, as in: curl -F {name}=@clip.mp4"
    if content_type_of(request) != MULTIPART:
        raise InvalidInput(name, remedy)
    body = LimitedBody(request, max_bytes, "max_file_bytes")
    with tempfile.NamedTemporaryFile(dir=folder, prefix="upload-") as file:
        try:
            form = await _ParserIntoFile(body.request, file).parse()
            body.require_closing_boundary()
        except (MultiPartException, ValueError, LookupError) as error:
            raise unreadable_form(error) from error
        await asyncio.to_thread(file.flush)
        upload = form.get(name)
        if not isinstance(upload, UploadFile):
            raise InvalidInput(name, remedy, "missing_required_parameter")
        fields: Fields = {}
        for key, value in form.multi_items():
            if isinstance(value, str):
                place_field(fields, key, value)
        yield Upload(Path(file.name), upload.filename or "upload", fields)

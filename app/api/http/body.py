"""Reads a JSON or form body into plain fields, within the limits. Its files go straight to disk, however large."""

import asyncio
import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import Message

from app.config.settings import Settings
from app.core.errors import ApiError
from app.schemas.generation import LONG_FIELDS
from engines.base.errors import InvalidInput
from engines.base.validation import Model, given_twice, validate

Fields = dict[str, Any]

TAIL_BYTES = 4096
# An empty form field means "not set", except where empty text is a value.
TEXT_FIELDS = ("prompt", "negative_prompt")
# The longest prompt fits a field at four bytes a character, and a form has up to three prompts.
MAX_FIELD_BYTES, MAX_TEXT_BYTES = 2**20, 4 * 2**20
MAX_FIELDS, MAX_FILES = 1000, 16
MULTIPART = "multipart/form-data"
URLENCODED = "application/x-www-form-urlencoded"


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    depth: int
    setting: str = "max_request_bytes"
    """The one behind `body_bytes`."""
    long_fields: Collection[str] = ()
    """The fields of a form that only `body_bytes` bounds, as in JSON."""
    list_fields: Collection[str] = ()
    """Those that a form may repeat. A file among them stands in its list as its key among the uploads."""
    files: int = MAX_FILES

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        return cls(settings.max_request_bytes, settings.max_json_depth)

    @classmethod
    def for_footage(cls, request: Request, settings: Settings) -> "Limits":
        """A form's files go to disk, so they may be as large as any upload."""
        is_form = content_type_of(request) == MULTIPART
        return cls(settings.max_file_bytes, settings.max_json_depth, "max_file_bytes") if is_form else cls.of(settings)


class Upload(NamedTuple):
    path: Path
    filename: str


async def read_generation(
    request: Request, limits: Limits, kind: type[Model], folder: Path, file_fields: Collection[str] = ()
) -> tuple[Model, dict[str, Path]]:
    """The body of a route that renders, and its uploads."""
    limits = replace(limits, long_fields=LONG_FIELDS.intersection(kind.model_fields))
    fields, uploads = await read_json_or_form(request, limits, folder, file_fields)
    return await asyncio.to_thread(validate, kind, fields), {name: upload.path for name, upload in uploads.items()}


async def read_json_or_form(
    request: Request, limits: Limits, folder: Path, file_fields: Collection[str]
) -> tuple[Fields, dict[str, Upload]]:
    """Files go into `folder`, which is made if needed and which the caller removes."""
    if (content_type := content_type_of(request)) == MULTIPART:
        return await _read_multipart(LimitedBody(request, limits), limits, folder, file_fields)
    body = await LimitedBody(request, limits).body()
    # `curl -d` labels JSON as a form.
    is_form = content_type == URLENCODED and not body.lstrip().startswith(b"{")
    return await asyncio.to_thread(parse_urlencoded if is_form else parse_json, body, limits), {}


async def read_json(request: Request, limits: Limits) -> Fields:
    return await asyncio.to_thread(parse_json, await LimitedBody(request, limits).body(), limits)


def read_query(request: Request, limits: Limits) -> Fields:
    return parse_urlencoded(request.scope["query_string"], limits)


def content_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class LimitedBody(Request):
    """The same request, which counts its body's bytes and remembers how they end."""

    def __init__(self, request: Request, limits: Limits) -> None:
        super().__init__(request.scope, self._receive_counted)
        self._source, self._limits = request, limits
        self._received, self.tail = 0, b""
        if request.query_params:
            name = next(iter(request.query_params))
            raise InvalidInput(name, "it is in the URL's query. Send it in the body.", "unknown_parameter")
        if (declared := request.headers.get("content-length", "")).isdecimal():
            self._check_size(int(declared))

    async def _receive_counted(self) -> Message:
        message = await self._source.receive()
        chunk = message.get("body", b"")
        self._received += len(chunk)
        self._check_size(self._received)
        self.tail = (self.tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]
        return message

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.body_bytes):
            message = f"The body is over {self._limits.setting} ({most:,}). Send less, or raise that setting."
            raise ApiError(413, "request_too_large", message)


class _LimitedText:
    """Counts the text of one form's fields."""

    def __init__(self, limits: Limits) -> None:
        self._long_fields = limits.long_fields
        self._total = 0

    def add(self, name: str, size: int, so_far: int = 0) -> None:
        """`so_far` is how much of this field has been added before."""
        if name.partition("[")[0] in self._long_fields:
            return
        self._total += size
        if so_far + size > MAX_FIELD_BYTES:
            cause = f"it has over {MAX_FIELD_BYTES:,} bytes of text, which is the most for a form's field"
        elif self._total > MAX_TEXT_BYTES:
            cause = f"with it, the form has over {MAX_TEXT_BYTES:,} bytes of text, which is the most"
        else:
            return
        remedy = "Shorten it. A file needs a filename, which curl's -F NAME=@FILE gives it."
        raise ApiError(413, "request_too_large", f"{name[:100]}: {cause}. {remedy}", name[:100])


class _ParserIntoFolder(MultiPartParser):
    """Starlette would spool to the system's temporary folder, which is often memory.

    python-multipart itself bounds the number and the size of a part's headers.
    """

    def __init__(self, request: Request, folder: Path, limits: Limits) -> None:
        super().__init__(
            request.headers,
            request.stream(),
            max_files=limits.files,
            max_fields=MAX_FIELDS,
            max_part_size=limits.body_bytes,
        )
        self._text = _LimitedText(limits)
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


async def _read_multipart(
    body: LimitedBody, limits: Limits, folder: Path, file_fields: Collection[str]
) -> tuple[Fields, dict[str, Upload]]:
    parser = _ParserIntoFolder(body, folder, limits)
    try:
        form = await parser.parse()
        # The parser silently drops a last part that is cut short.
        if b"--%b--" % parse_options_header(body.headers["content-type"])[1][b"boundary"] not in body.tail:
            raise ValueError("it ends before its closing boundary")
        return _fields_and_uploads(form, file_fields, limits)
    except (MultiPartException, ValueError, LookupError) as error:
        cause = error.__cause__ or error  # Starlette words all of its parser's errors alike.
        raise InvalidInput(None, f"The form cannot be read ({cause}). Check how it is encoded.") from error
    finally:
        for file in parser.files:
            await file.close()


def _fields_and_uploads(
    form: FormData, file_fields: Collection[str], limits: Limits
) -> tuple[Fields, dict[str, Upload]]:
    fields: Fields = {}
    uploads: dict[str, Upload] = {}
    for name, value in form.multi_items():
        name = name.removesuffix("[]") if name.removesuffix("[]") in limits.list_fields else name
        if not isinstance(value, UploadFile):
            _place_field(fields, name, value, limits)
        elif name not in file_fields:
            allowed = f" Only these take a file: {', '.join(file_fields)}." if file_fields else ""
            raise InvalidInput(name, f"it came as a file. Send it as text.{allowed}")
        elif value.filename or value.size:  # A browser sends an empty part for an unused file input.
            if name in limits.list_fields:
                _place_field(fields, name, key := f"upload:{len(uploads)}", limits)
                name = key
            if name in uploads:
                raise given_twice(name)
            uploads[name] = Upload(Path(value.file.name), value.filename or "upload")
    if both := [name for name in uploads if fields.get(name) is not None]:
        raise given_twice(both[0])
    check_text(fields, limits.depth)
    return fields, uploads


def parse_urlencoded(body: bytes, limits: Limits) -> Fields:
    # Starlette would read unescaped UTF-8, which `curl -d` sends, as Latin-1.
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS)
    except ValueError as error:
        raise InvalidInput(None, f"The form cannot be read ({error}). Encode it as UTF-8.") from error
    fields: Fields = {}
    text = _LimitedText(limits)
    for name, value in pairs:
        text.add(name, len(value.encode()))
        _place_field(fields, name, value, limits)
    check_text(fields, limits.depth)
    return fields


def parse_json(body: bytes | bytearray, limits: Limits) -> Fields:
    try:
        fields = json.loads(body, parse_constant=_refuse_constant)
        check_text(fields, limits.depth)
    except RecursionError as error:
        raise _too_deep(limits.depth) from error
    except ValueError as error:
        message = f"The body is not valid JSON ({error}). Send a JSON object."
        raise InvalidInput(None, message, "invalid_json") from error
    if not isinstance(fields, dict):
        raise InvalidInput(None, 'The body should be a JSON object, like {"field": "value"}.', "invalid_json")
    return fields


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def check_text(value: object, limit: int, depth: int = 0) -> None:
    """Python's parser lets half a surrogate pair through, and nothing downstream can encode it."""
    if depth > limit:
        raise _too_deep(limit)
    if isinstance(value, str) and not value.isascii():
        value.encode()
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_text(item, limit, depth + 1)


def _too_deep(limit: int) -> InvalidInput:
    return InvalidInput(None, f"The body is nested deeper than max_json_depth ({limit}). Flatten it.", "invalid_json")


def _place_field(fields: Fields, name: str, text: str, limits: Limits) -> None:
    """The OpenAI SDK writes nested values as `a[b]`, and the items of a list as `a[b][]`."""
    value = text if text or name in TEXT_FIELDS or name.startswith("metadata[") else None
    is_item = name.endswith("[]") or name in limits.list_fields
    *parents, last = re.split(r"\]?\[", name.removesuffix("[]").removesuffix("]"))
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise given_twice(parent)
    if is_item and isinstance(fields.setdefault(last, []), list):
        fields[last].append(value)
    elif fields.setdefault(last, value) != value:
        raise given_twice(name)

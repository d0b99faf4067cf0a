"""Reads a JSON or form body into plain fields."""

import asyncio
import json
import re
from collections.abc import Collection
from typing import Any, NoReturn
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from app.errors import ApiError
from engines.errors import InvalidInput
from engines.validation import given_twice

Fields = dict[str, Any]

MULTIPART = "multipart/form-data"
URLENCODED = "application/x-www-form-urlencoded"
TAIL_BYTES = 4096
# An empty form field means "not set", except where empty text is a value.
TEXT_FIELDS = ("prompt", "negative_prompt")


def content_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_json(request: Request, max_bytes: int) -> Fields:
    return await asyncio.to_thread(_parse_json, await LimitedBody(request, max_bytes).request.body())


def read_query(request: Request) -> Fields:
    return _parse_urlencoded(request.scope["query_string"])


async def read_json_or_form(
    request: Request, max_bytes: int, uploads: Collection[str] = ()
) -> tuple[Fields, dict[str, bytes]]:
    """The fields, and the content of those named in `uploads` that came as files."""
    content_type = content_type_of(request)
    if content_type == MULTIPART:
        return await _read_multipart(request, max_bytes, uploads)
    if content_type != URLENCODED:
        return await read_json(request, max_bytes), {}
    body = await LimitedBody(request, max_bytes).request.body()
    # `curl -d` labels JSON as a form.
    return await asyncio.to_thread(_parse_json if body.lstrip().startswith(b"{") else _parse_urlencoded, body), {}


class LimitedBody:
    """Stands between a request and its parser, to count the bytes and see how they end."""

    def __init__(self, request: Request, max_bytes: int, setting: str = "max_request_bytes") -> None:
        self._too_large = ApiError(
            413, "request_too_large", f"The body is over {setting} ({max_bytes:,}). Send less, or raise that setting."
        )
        if request.query_params:
            name = next(iter(request.query_params))
            raise InvalidInput(name, "it is in the URL's query. Send it in the body.", "unknown_parameter")
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > max_bytes:
            raise self._too_large
        self._source = request
        self._max_bytes = max_bytes
        self._received = 0
        self.tail = b""
        self.request = Request(request.scope, self._receive)

    async def _receive(self) -> Message:
        message = await self._source.receive()
        chunk = message.get("body", b"")
        self._received += len(chunk)
        if self._received > self._max_bytes:
            raise self._too_large
        self.tail = (self.tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]
        return message

    def require_closing_boundary(self) -> None:
        """The multipart parser silently drops a last part that is cut short."""
        _, options = parse_options_header(self.request.headers["content-type"])
        if b"--" + options[b"boundary"] + b"--" not in self.tail:
            raise ValueError("it ends before its closing boundary")


async def _read_multipart(
    request: Request, max_bytes: int, uploads: Collection[str]
) -> tuple[Fields, dict[str, bytes]]:
    body = LimitedBody(request, max_bytes)
    try:
        async with body.request.form(max_part_size=max_bytes) as form:
            body.require_closing_boundary()
            return await _read_form(form, uploads)
    except (ValueError, LookupError) as error:
        raise unreadable_form(error) from error


def unreadable_form(error: Exception) -> InvalidInput:
    return InvalidInput(None, f"The form cannot be read ({error}). Check how it is encoded.")


def _parse_urlencoded(body: bytes) -> Fields:
    # Starlette would read unescaped UTF-8, which `curl -d` sends, as Latin-1.
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=1000)
    except ValueError as error:
        raise InvalidInput(None, f"The form cannot be read ({error}). Encode it as UTF-8.") from error
    fields: Fields = {}
    for name, value in pairs:
        place_field(fields, name, value)
    return fields


def _parse_json(body: bytes) -> Fields:
    try:
        fields = json.loads(body, parse_constant=_refuse_constant)
        _check_text(fields)
    except (ValueError, RecursionError) as error:
        message = f"The body is not valid JSON ({error}). Send a JSON object."
        raise InvalidInput(None, message, "invalid_json") from error
    if not isinstance(fields, dict):
        raise InvalidInput(None, 'The body should be a JSON object, like {"field": "value"}.', "invalid_json")
    return fields


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _check_text(value: object, depth: int = 0) -> None:
    """Python's parser lets half a surrogate pair through, and nothing downstream can encode it."""
    if depth > 100:
        raise ValueError("it is nested more than 100 deep")
    if isinstance(value, str) and not value.isascii():
        value.encode()
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_text(item, depth + 1)


async def _read_form(form: FormData, uploads: Collection[str]) -> tuple[Fields, dict[str, bytes]]:
    fields: Fields = {}
    files: dict[str, bytes] = {}
    for name, value in form.multi_items():
        if not isinstance(value, UploadFile):
            place_field(fields, name, value)
        elif name not in uploads:
            allowed = f" Only {', '.join(uploads)} takes a file." if uploads else ""
            raise InvalidInput(name, f"it came as a file. Send it as text.{allowed}")
        elif value.filename or value.size:  # A browser sends an empty part for an unused file input.
            if name in files:
                raise given_twice(name)
            files[name] = await value.read()
    if both := {name for name in files if fields.get(name) is not None}:
        raise given_twice(both.pop())
    _check_text(fields)
    return fields, files


def place_field(fields: Fields, name: str, text: str) -> None:
    """The OpenAI SDK writes nested values as `a[b]`, and the items of a list as `a[b][]`."""
    value = text if text or name in TEXT_FIELDS or name.startswith("metadata[") else None
    is_item = name.endswith("[]")
    *parents, last = re.split(r"\]?\[", name.removesuffix("[]").removesuffix("]"))
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise given_twice(parent)
    if is_item and isinstance(fields.setdefault(last, []), list):
        fields[last].append(value)
    elif fields.setdefault(last, value) != value:
        raise given_twice(name)

"""Reads a JSON or form body into plain fields."""

import asyncio
import json
import re
from collections.abc import Collection
from typing import Any, NoReturn

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from app.errors import ApiError
from engines.errors import InvalidInput
from engines.validation import given_twice

Fields = dict[str, Any]

FORM_TYPES = ("multipart/form-data", "application/x-www-form-urlencoded")
# An empty form field means "not set", except where empty text is a value.
TEXT_FIELDS = ("prompt", "negative_prompt")


async def read_json(request: Request, max_bytes: int) -> Fields:
    return await asyncio.to_thread(_parse_json, await _limited(request, max_bytes).body())


async def read_json_or_form(
    request: Request, max_bytes: int, uploads: Collection[str] = ()
) -> tuple[Fields, dict[str, bytes]]:
    """The fields, and the content of those named in `uploads` that came as files."""
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content_type not in FORM_TYPES:
        return await read_json(request, max_bytes), {}
    request = _limited(request, max_bytes)
    # `curl -d` labels JSON as a form.
    if content_type == FORM_TYPES[1] and (body := await request.body()).lstrip().startswith(b"{"):
        return await asyncio.to_thread(_parse_json, body), {}
    try:
        async with request.form(max_part_size=max_bytes) as form:
            return await _read_form(form, uploads)
    except (ValueError, LookupError) as error:
        raise InvalidInput(None, f"The form cannot be read ({error}). Check how it is encoded.") from error


def _limited(request: Request, max_bytes: int) -> Request:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise _too_large(max_bytes)
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > max_bytes:
            raise _too_large(max_bytes)
        return message

    return Request(request.scope, receive)


def _too_large(max_bytes: int) -> ApiError:
    message = f"The body is over max_request_bytes ({max_bytes:,}). Send smaller media, or raise that setting."
    return ApiError(413, "request_too_large", message)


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
            if value or name in TEXT_FIELDS:
                _place(fields, name, value)
        elif name not in uploads:
            allowed = f" Only {', '.join(uploads)} takes a file." if uploads else ""
            raise InvalidInput(name, f"it came as a file. Send it as text.{allowed}")
        elif value.filename or value.size:  # A browser sends an empty part for an unused file input.
            if name in files:
                raise given_twice(name)
            files[name] = await value.read()
    if both := files.keys() & fields.keys():
        raise given_twice(both.pop())
    _check_text(fields)
    return fields, files


def _place(fields: Fields, name: str, value: str) -> None:
    """The OpenAI SDK writes nested values as `a[b]`, and the items of a list as `a[b][]`."""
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

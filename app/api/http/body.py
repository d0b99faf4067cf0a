"""Reads a body into plain fields, within the limits."""

import asyncio
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.types import Message

from app.config.settings import Settings
from app.core.errors import ApiError
from engines.base.errors import InvalidInput
from engines.base.validation import given_twice

Fields = dict[str, Any]

TAIL_BYTES = 4096
# An empty form field means "not set", except where empty text is a value.
TEXT_FIELDS = ("prompt", "negative_prompt")
# The longest prompt fits a field at four bytes a character, and a form has up to three prompts.
MAX_FIELD_BYTES, MAX_TEXT_BYTES = 2**20, 4 * 2**20
MAX_FIELDS = 1000


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    depth: int
    setting: str = "max_request_bytes"
    """The one behind `body_bytes`."""
    long_fields: Collection[str] = ()
    """The fields of a form that only `body_bytes` bounds, as in JSON."""

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        return cls(settings.max_request_bytes, settings.max_json_depth)


async def read_json(request: Request, limits: Limits) -> Fields:
    return await asyncio.to_thread(parse_json, await LimitedBody(request, limits).request.body(), limits)


def read_query(request: Request, limits: Limits) -> Fields:
    return parse_urlencoded(request.scope["query_string"], limits)


class LimitedBody:
    """Stands between a request and its parser, to count the bytes and see how they end."""

    def __init__(self, request: Request, limits: Limits) -> None:
        max_bytes, setting = limits.body_bytes, limits.setting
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


class LimitedText:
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


def parse_urlencoded(body: bytes, limits: Limits) -> Fields:
    # Starlette would read unescaped UTF-8, which `curl -d` sends, as Latin-1.
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS)
    except ValueError as error:
        raise InvalidInput(None, f"The form cannot be read ({error}). Encode it as UTF-8.") from error
    fields: Fields = {}
    text = LimitedText(limits)
    for name, value in pairs:
        text.add(name, len(value.encode()))
        place_field(fields, name, value)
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

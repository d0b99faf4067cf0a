"""The names and values of request fields, as people type them and spreadsheets save them."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel

from app.client.gateway import Json
from app.client.output import from_shell
from app.config.settings import SettingsError
from app.schemas.fields import either_separator
from engines.base.errors import InvalidInput
from engines.base.validation import given_twice

SHORT_NAMES = {
    "steps": "num_inference_steps",
    "guidance": "guidance_scale",
    "frames": "num_frames",
    "sound": "generate_sound",
    "control": "control_reference",
    "images": "image",
    "videos": "video",
}
# A spreadsheet saves TRUE and FALSE in its user's language.
TRUTHS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"), True) | dict.fromkeys(
    ("false", "falsch", "faux", "falso", "onwaar"), False
)
GROUP_MARK = "[.,' \N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"


def field_name(written: str) -> str:
    """`Num Frames` is num_frames. What follows a dot is a key of the user's, and keeps its case."""
    head, dot, key = written.strip().partition(".")
    name = re.sub(r"[\s_-]+", "_", head.lower()).strip("_")
    return SHORT_NAMES.get(name, name) + dot + key


def named(pairs: Iterable[tuple[str, Any]]) -> Json:
    """Without the empty values, and with `a.b` inside `a`."""
    fields: Json = {}
    for written, value in pairs:
        value = from_shell(value).strip() if isinstance(value, str) else value
        if value is None or value == "":
            continue
        *parents, last = field_name(written).split(".", 1)
        place = fields.setdefault(parents[0], {}) if parents else fields
        if not isinstance(place, dict) or place.setdefault(last, value) != value:
            raise given_twice(field_name(written))
    return fields


def assignments(words: Iterable[str]) -> list[tuple[str, str]]:
    pairs = []
    for word in words:
        name, _, value = word.partition("=")
        if not (name.strip() and value.strip()):
            raise SettingsError(f"--set takes NAME=VALUE, such as flow_shift=5, but got {word!r}.")
        pairs.append((name, value))
    return pairs


def typed(fields: Json, body: type[BaseModel]) -> Json:
    """Reads text by what its field holds, so that a prompt of `1,5` or `TRUE` stays as it is."""
    forms = _forms_of(body)
    return {
        name: _read(name, value, forms.get(name, {})) if isinstance(value, str) else value
        for name, value in fields.items()
    }


@cache
def _forms_of(body: type[BaseModel]) -> dict[str, dict[str, Json]]:
    """Each field's JSON schemas, by their type."""
    return {
        name: {choice.get("type", "object"): choice for choice in schema.get("anyOf", [schema])}
        for name, schema in body.model_json_schema()["properties"].items()
    }


def _read(name: str, text: str, forms: dict[str, Json]) -> Any:
    if "boolean" in forms:
        return TRUTHS.get(text.lower(), text)
    if form := forms.get("number") or forms.get("integer"):
        return _number(name, text.replace("\N{MINUS SIGN}", "-"), form)
    if forms.keys() & {"object", "array"} and text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _number(name: str, text: str, form: Json) -> str:
    """As the gateway takes it: with a decimal point, and no groups."""
    rounded = re.fullmatch(r"-?\d[.,](\d+)[eE]\+?(\d+)", text)
    if name == "seed" and rounded and len(rounded[1]) < int(rounded[2]):
        raise InvalidInput(
            name, f"a spreadsheet has rounded it to {text}. Format the column as text and type it again."
        )
    is_whole = form["type"] == "integer"
    if found := re.fullmatch(r"[-+]?([1-9]\d{0,2})([.,])(\d{3})\s*[a-z]*", text):
        if is_whole:
            raise InvalidInput(name, either_separator(text))
        # In a fraction a point is decimal, and so is a comma where the field has no room for thousands.
        if found[2] == "," and int(found[1] + found[3]) <= form.get("maximum", math.inf):
            raise InvalidInput(
                name, either_separator(text, f"Write {text.replace(',', '.')} or {text.replace(',', '')}.")
            )
    if is_whole and re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({GROUP_MARK})\d{{3}}(\1\d{{3}})*", text):
        return re.sub(GROUP_MARK, "", text)
    return text.replace(",", ".") if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+|\s*[a-z]*)", text) else text

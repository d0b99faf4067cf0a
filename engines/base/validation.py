"""Turns pydantic's findings into one error that names the field and the remedy."""

import json
import reprlib
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from engines.base.errors import InvalidInput

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")


class StrictModel(BaseModel):
    """Refuses a field that it does not know, and takes null for "not set"."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in data:
            if name not in known:
                raise unknown_field_error(name, known)
        return {name: value for name, value in data.items() if value is not None}


def unknown_field_error(name: str, known: Iterable[str]) -> PydanticCustomError:
    """For a validator to raise."""
    return PydanticCustomError("unknown_field", "", {"name": name, "known": list(known)})


def validate(model: type[Model], data: object) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A union reports once for each alternative. The deepest finding came closest to matching.
        findings = error.errors()
        first = [found for found in findings if found["loc"][:1] == findings[0]["loc"][:1]]
        raise explain(max(first, key=lambda found: len(_path(found, data))), data) from error


def explain(finding: ErrorDetails, data: object) -> InvalidInput:
    path = _path(finding, data)
    context = finding.get("ctx", {})
    if finding["type"] == "unknown_field":
        return unknown_field(_spell([*path, context["name"]]), context["known"])
    param = _spell(path) or None
    if finding["type"] == "missing":
        return InvalidInput(param, "this field is required. Add it.", "missing_required_parameter")
    if finding["type"] == "value_error":
        return InvalidInput(param, str(context["error"]))
    expected = "Input should be an object" if finding["type"] == "model_type" else finding["msg"]
    expected = expected.removeprefix("Input ")
    return InvalidInput(param, f"{expected[:1].lower()}{expected[1:]}, but got {reprlib.repr(finding['input'])}.")


def unknown_field(param: str, known: Iterable[str]) -> InvalidInput:
    remedy = suggest(param.rpartition(".")[2], known)
    return InvalidInput(param, f"this field is not known. {remedy}", "unknown_parameter")


def given_twice(param: str) -> InvalidInput:
    return InvalidInput(param, "it is given twice, with different values. Send it once.")


def agreed(param: str, one: Value | None, other: Value | None) -> Value | None:
    """The value of an option that has two spellings."""
    if one is not None and other is not None and one != other:
        raise given_twice(param)
    return other if one is None else one


def suggest(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if nearest := get_close_matches(name.lower(), names, n=1, cutoff=0.7):
        return f"Did you mean '{nearest[0]}'?"
    return f"Remove it, or use one of: {', '.join(names)}."


def _path(finding: ErrorDetails, data: Any) -> list[str | int]:
    """The finding's location, less the names that pydantic gives to a union's alternatives."""
    path: list[str | int] = []
    for position, step in enumerate(finding["loc"], start=1):
        if isinstance(data, str | bytes):
            with suppress(ValueError, RecursionError):
                data = json.loads(data)  # A form carries an object as text.
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and step in range(len(data))):
            data = data[step]  # type: ignore[index]
            path.append(step)
        elif not path or (finding["type"] == "missing" and position == len(finding["loc"])):
            path.append(step)
    return path


def _spell(path: list[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")

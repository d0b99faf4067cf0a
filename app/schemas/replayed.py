"""Clients keep notes of their own on messages and tools, and send them back with the conversation."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, ClassVar

from pydantic import BaseModel, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from engines.base.validation import StrictModel, unknown_field_error

# How like an option a name must be to count as a slip of it.
LIKENESS = 0.8
# They look like options, and are not.
NO_SLIPS = ("output_schema", "timestamp", "context")
NAMES_SHOWN, LONGEST_NAME = 12, 40


class Replayed(StrictModel):
    """Leaves out a field that it does not know, unless that looks like one that would change the result."""

    options: ClassVar[tuple[str, ...]] = ()
    own_fields: SkipJsonSchema[tuple[str, ...]] = Field((), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _set_own_fields_aside(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.model_fields.keys() - {"own_fields"}
        own = [name for name, value in data.items() if name not in known and value not in (None, "", [], {})]
        for name in own:
            if name not in NO_SLIPS and get_close_matches(name[:LONGEST_NAME].lower(), cls.options, cutoff=LIKENESS):
                raise unknown_field_error(name, known)
        return {name: value for name, value in data.items() if name in known} | {"own_fields": own}


def own_field_warnings(body: BaseModel) -> list[str]:
    names = sorted({name[:LONGEST_NAME] for name in _own_fields(body)})
    shown = ", ".join(names[:NAMES_SHOWN]) + (" and others" if len(names) > NAMES_SHOWN else "")
    return [f"The model does not see these fields of the messages and tools: {shown}."] if names else []


def _own_fields(value: object) -> Iterator[str]:
    if isinstance(value, Replayed):
        yield from value.own_fields
    for inner in vars(value).values() if isinstance(value, BaseModel) else value if isinstance(value, list) else ():
        if isinstance(inner, BaseModel | list):
            yield from _own_fields(inner)

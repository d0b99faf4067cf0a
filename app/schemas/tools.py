"""Tools, and the calls that a conversation holds."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from engines.base.validation import StrictModel


def _json_object(text: str) -> str:
    try:
        is_object = isinstance(json.loads(text or "{}"), dict)
    except (ValueError, RecursionError):
        is_object = False
    if not is_object:
        raise ValueError('should be a JSON object as text, like "{\\"city\\": \\"Oslo\\"}".')
    return text or "{}"


class FunctionName(StrictModel):
    name: Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]


class Function(FunctionName):
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(StrictModel):
    type: Literal["function"] = "function"
    function: Function


class NamedTool(StrictModel):
    type: Literal["function"] = "function"
    function: FunctionName


class FunctionCall(StrictModel):
    name: str
    arguments: Annotated[str, AfterValidator(_json_object)]
    parsed_arguments: Any = Field(None, exclude=True, description="Added by the OpenAI SDK's helpers.")


class ToolCall(StrictModel):
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall
    index: int | None = Field(None, exclude=True, description="Left over from a stream.")

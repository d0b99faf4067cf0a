"""What POST /v1/analyses accepts."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints, create_model, model_validator

from app.schemas.chat import ChatBody
from app.schemas.fields import MAX_PROMPT_CHARACTERS, Priority, Seconds, parse_json_text
from app.schemas.generation import Tracking
from app.schemas.messages import Detail, FrameList, frame_urls
from app.schemas.vision import FrameOptions

MAX_EVENTS = 32
FORMATS = ("response_format", "structured_outputs")
# A form carries these as JSON text.
OBJECTS = (
    *(*FORMATS, "mm_processor_kwargs", "media_io_kwargs", "chat_template_kwargs", "repetition_detection"),
    *("logit_bias", "bad_words", "stop_token_ids", "allowed_token_ids"),
)
# Those of chat that bear on one answer's text.
ANSWER_FIELDS = (
    *("max_tokens", "max_completion_tokens", "min_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "stop"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty", "ignore_eos", "include_stop_str_in_output"),
    *("reasoning", "reasoning_effort", "include_reasoning", "thinking_token_budget", "timestamps", *OBJECTS),
)

_declared: dict[str, Any] = {
    name: (it.annotation, it) for name, it in ChatBody.model_fields.items() if name in ANSWER_FIELDS
}
ChatOptions: Any = create_model("ChatOptions", __base__=FrameOptions, **_declared)


def is_camera(location: object) -> bool:
    return isinstance(location, str) and location.lstrip()[:8].lower().startswith(("rtsp:", "rtsps:"))


def _listed(value: Any) -> Any:
    """Takes one item for a list, and in a form a list as JSON text. A form's empty fields are no items."""
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
    is_json = len(items) == 1 and isinstance(items[0], str) and re.match(r'\s*\[\s*["{\[\]]', items[0])
    return parse_json_text(items[0]) if is_json else items


class AnalysedVideo(FrameOptions):
    url: Annotated[str, Field(min_length=1)] | FrameList | None = Field(None, description="A URL, an id, or frames.")
    file_id: str | None = None
    detail: Detail = "auto"
    name: Annotated[str, Field(min_length=1, max_length=4096)] | None = Field(None, description="What rows call it.")
    error: Annotated[str, Field(min_length=1, max_length=4096)] | None = Field(
        None, description="In place of a video that the client could not send. It gets a row with this error."
    )

    @model_validator(mode="before")
    @classmethod
    def _in_any_of_chats_forms(cls, data: Any) -> Any:
        if isinstance(data, dict) and (kind := data.get("type")) in ("video", "video_url") and kind in data:
            others, data = {name: value for name, value in data.items() if name not in ("type", kind)}, data[kind]
        else:
            others = {}
        if isinstance(data, dict) and "mime_type" in data and "id" in data:
            data = data["id"]  # A rendered video, sent back as it came.
        if not isinstance(data := {"url": data} if isinstance(data, str | list) else data, dict):
            return data
        if isinstance(url := data.get("url"), str) and url[:15].lower() == "data:video/jpeg":
            data = data | {"url": frame_urls(url)}
        if sum(data.get(name) is not None for name in ("url", "file_id", "error")) != 1:
            raise ValueError("give either 'url' or 'file_id'.")
        return others | data

    @property
    def location(self) -> str | list[str]:
        return self.url or self.file_id or ""


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PROMPT_CHARACTERS)]
Event = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class AnalysisBody(Tracking, ChatOptions):
    videos: Annotated[list[AnalysedVideo], BeforeValidator(_listed)] = Field(
        description="Anything that chat takes as a video, or one rtsp:// or rtsps:// URL."
    )
    question: Text | None = Field(None, description="What to ask of each window.")
    find: Annotated[list[Event], Field(min_length=1, max_length=MAX_EVENTS), BeforeValidator(_listed)] | None = Field(
        None, description="In place of a question: events in plain words."
    )
    system_prompt: Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS)] = ""
    window: Seconds | None = Field(None, description="Default: the longest that keeps every sampled frame.")
    overlap: Seconds = Field(0, description="How much of a window the next one sees again.")
    model: str | None = None
    priority: Priority | None = Field(None, description="The windows of a higher analysis go first.")

    @model_validator(mode="before")
    @classmethod
    def _objects_as_text(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {name: _parsed(data[name]) for name in OBJECTS if name in data}

    def chat_options(self) -> dict[str, Any]:
        chosen = set(ChatOptions.model_fields)
        return dict(self.model_dump(mode="json", include=chosen, by_alias=True, exclude_unset=True, exclude_none=True))


def _parsed(value: Any) -> Any:
    """What is no JSON is left for its field to refuse."""
    try:
        return parse_json_text(value)
    except ValueError:
        return value

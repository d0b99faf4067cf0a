"""A conversation's messages, their parts, and its tools."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from app.schemas.fields import refused, text_as
from app.schemas.replayed import Replayed
from app.schemas.vision import FrameOptions

MAX_LISTED_FRAMES = 8192
FRAME_OPTIONS = (*FrameOptions.model_fields, "timestamps", "mm_processor_kwargs", "media_io_kwargs")
# Other spellings of a text part, and the field that has the text.
TEXT_PARTS = {"input_text": "text", "output_text": "text", "refusal": "refusal"}

Detail = Literal["auto", "low", "high", "original"]
NoVideoMetadata = Annotated[None, refused("put fps, start and end on the part instead.", unless=({},))]


def base64_as_url(content: str) -> str:
    """Anything else is a URL or an id."""
    return f"data:;base64,{content}" if re.fullmatch(r"(?!/?v1/)[A-Za-z0-9+/=\s]+", content[:64]) else content


def frame_urls(url: str) -> list[str]:
    """Of vLLM's data:video/jpeg URL: base64 JPEGs with commas between them. It stops one past the most."""
    return [f"data:;base64,{frame}" for frame in url.rstrip(",").split(",", MAX_LISTED_FRAMES + 1)[1:]]


class MediaUrl(Replayed, FrameOptions):
    options = FRAME_OPTIONS

    url: str | None = None
    file_id: str | None = None
    detail: Detail = "auto"

    @model_validator(mode="before")
    @classmethod
    def _names_its_media_once(cls, data: Any) -> Any:
        if isinstance(data, dict) and "mime_type" in data and str(data.get("id")).startswith(("video_", "file-")):
            return {"file_id": data["id"]}  # A rendered video, sent back as it came.
        if isinstance(data, dict) and (data.get("url") is None) == (data.get("file_id") is None):
            raise ValueError("give either 'url' or 'file_id'.")
        return data

    @property
    def location(self) -> str:
        return self.url or self.file_id or ""


class FileReference(Replayed):
    options = FRAME_OPTIONS

    file_id: str | None = None
    file_data: Annotated[str, AfterValidator(base64_as_url)] | None = Field(None, description="A data: URL, or base64.")
    detail: Detail = "auto"
    filename: str | None = None
    video_metadata: NoVideoMetadata = None

    @model_validator(mode="after")
    def _names_its_media_once(self) -> "FileReference":
        if (self.file_id is None) == (self.file_data is None):
            raise ValueError("give either 'file_id' or 'file_data'.")
        return self

    @property
    def location(self) -> str:
        return self.file_id or self.file_data or ""


Media = Annotated[MediaUrl, text_as("url")]
FrameList = Annotated[list[str], Field(min_length=1, max_length=MAX_LISTED_FRAMES)]
CONTENT_FIELDS = ("text", "image_url", "video_url", "image", "video", "file")


class Part(Replayed, FrameOptions):
    options = (*FRAME_OPTIONS, "image_url", "video_url")

    type: Literal["text", "image_url", "video_url", "image", "video", "file"]
    text: str | None = None
    image_url: Media | None = None
    video_url: Media | FrameList | None = None
    image: Media | None = None
    video: Media | FrameList | None = None
    file: Annotated[FileReference, text_as("file_id")] | None = None
    uuid: str | None = Field(None, description="A cache hint. The gateway keys its caches by content.")

    @model_validator(mode="before")
    @classmethod
    def _text_by_any_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and (field := TEXT_PARTS.get(str(data.get("type")))):
            return data | {field: None} | {"type": "text", "text": data.get(field)}
        return data

    @model_validator(mode="after")
    def _holds_what_its_type_names(self) -> "Part":
        if [name for name in CONTENT_FIELDS if getattr(self, name) is not None] != [self.type]:
            raise ValueError(f"a part of type '{self.type}' should have '{self.type}' and no other content.")
        if self.type == "text" and (options := self.frame_options()):
            raise ValueError(f"'{next(iter(options))}' has no effect on text. Move it to an image or video.")
        return self

    @property
    def media(self) -> MediaUrl | FileReference | list[str] | None:
        return self.image_url or self.video_url or self.image or self.video or self.file


def _as_text(arguments: Any) -> Any:
    return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments


class FunctionName(Replayed):
    name: Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]


class Function(FunctionName):
    options = ("description", "parameters", "input_schema", "strict")

    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(Replayed):
    options = ("parameters", "strict")

    type: Literal["function"] = "function"
    function: Function


class NamedTool(Replayed):
    type: Literal["function"] = "function"
    function: FunctionName


class FunctionCall(Replayed):
    options = ("arguments",)

    name: str
    arguments: Annotated[str, BeforeValidator(_as_text)] = ""
    parsed_arguments: Any = Field(None, exclude=True, description="Added by the OpenAI SDK's helpers.")


class ToolCall(Replayed):
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall
    index: int | None = Field(None, exclude=True, description="Left over from a stream.")


class Message(Replayed):
    options = ("content", "tool_calls", "images", "videos", "fps", "num_frames", "max_frames", "max_pixels")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[Part], Field(min_length=1)]
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    # The rest lets a client send an earlier reply back as it came.
    reasoning: str | None = None
    reasoning_content: str | None = Field(None, exclude=True)
    audio: Annotated[None, refused("no reasoner here hears sound. Send its transcript as the content.")] = None
    function_call: Annotated[None, refused("this is the older form of tool_calls. Send that.")] = None

    @model_validator(mode="before")
    @classmethod
    def _a_reply_may_be_empty(cls, data: Any) -> Any:
        """It may have only called a tool, refused, or been cut off in a thought. A tool may return nothing."""
        if isinstance(data, dict) and data.get("role") in ("assistant", "tool") and data.get("content") in (None, []):
            return data | {"content": data.get("refusal") or "", "refusal": None}
        return data

    @model_validator(mode="after")
    def _has_tool_fields_by_role(self) -> "Message":
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant's message has 'tool_calls'.")
        if (self.role == "tool") != (self.tool_call_id is not None):
            raise ValueError("send 'tool_call_id' when, and only when, the role is 'tool'.")
        return self

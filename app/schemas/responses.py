"""What POST /v1/responses accepts. The fields of a part that are not named here are chat's to judge."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from app.schemas.chat import Alternatives, Effort, JsonSchemaFormat
from app.schemas.fields import Count, refused
from app.schemas.messages import (
    FRAME_OPTIONS,
    Detail,
    FrameList,
    Function,
    FunctionName,
    NoVideoMetadata,
    base64_as_url,
    frame_urls,
)
from app.schemas.messages import Message as ChatMessage
from app.schemas.replayed import Replayed
from engines.base.validation import StrictModel

JPEG_FRAMES = "data:video/jpeg;base64,"
LOCATIONS = ("image_url", "video_url", "file_url", "file_id")
ITEM_TYPES = ("message", "function_call", "function_call_output", "reasoning", "item_reference")
# What an item that is sent back says about itself, with no bearing on the answer.
Bookkeeping = Annotated[Any, Field(exclude=True)]
NO_BACKGROUND = "a response lasts as long as its connection. Leave it out, and use stream for a long one."
ONLY_FUNCTIONS = "Offer tools of type 'function', and run them yourself."


class Text(Replayed):
    options = (*FRAME_OPTIONS, *LOCATIONS, "file_data", "image", "video", "file")

    type: Literal["input_text", "output_text", "text", "summary_text", "reasoning_text", "refusal"]
    text: str
    annotations: Bookkeeping = None
    logprobs: Bookkeeping = None
    parsed: Bookkeeping = None

    @model_validator(mode="before")
    @classmethod
    def _a_refusal_is_text(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") == "refusal":
            return data | {"text": data.get("refusal"), "refusal": None}
        return data


class Media(BaseModel):
    """It also takes the frame options of a chat part."""

    model_config = ConfigDict(extra="allow")

    type: Literal["input_image", "input_video", "input_file"]
    image_url: str | None = None
    video_url: str | FrameList | None = None
    file_url: str | None = None
    file_id: str | None = None
    filename: str | None = None
    detail: Detail | None = None
    video_metadata: NoVideoMetadata = None

    @model_validator(mode="before")
    @classmethod
    def _with_plain_urls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {name: value for name, value in data.items() if value is not None}
        if sum(name in data for name in (*LOCATIONS, "file_data")) != 1:
            raise ValueError(f"give exactly one of file_data, {', '.join(LOCATIONS)}.")
        if isinstance(content := data.pop("file_data", None), str):
            data["file_url"] = base64_as_url(content)
        elif content is not None:
            raise ValueError("file_data should be a data: URL, or base64.")
        for name in ("image_url", "video_url"):
            if isinstance(nested := data.get(name), dict):  # As chat has it.
                data |= {key: value for key, value in nested.items() if key != "url"} | {name: nested.get("url")}
        for name in LOCATIONS:
            if isinstance(url := data.get(name), str) and url[: len(JPEG_FRAMES)].lower() == JPEG_FRAMES:
                data |= {"type": "input_video", "video_url": frame_urls(data.pop(name))}
        return data

    @model_validator(mode="after")
    def _names_its_media_once(self) -> "Media":
        if sum(bool(getattr(self, name)) for name in LOCATIONS) != 1:
            raise ValueError("give one URL or file id that is not empty.")
        if self.detail == "low" and isinstance(self.video_url, list):
            raise ValueError("detail has no effect on a list of frames. Send max_pixels instead.")
        return self

    @property
    def location(self) -> str | list[str]:
        return self.image_url or self.video_url or self.file_url or self.file_id or ""


def _as_parts(value: Any) -> Any:
    return [{"type": "input_text", "text": value}] if isinstance(value, str) else value


Parts = Annotated[list[Annotated[Text | Media, Discriminator("type")]], BeforeValidator(_as_parts)]


class _Item(Replayed):
    options = ChatMessage.options

    id: str | None = None
    status: Bookkeeping = None


class Message(_Item):
    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: Parts
    phase: Bookkeeping = None


class FunctionCall(_Item):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str
    parsed_arguments: Bookkeeping = None


class FunctionOutput(_Item):
    type: Literal["function_call_output"]
    call_id: str
    output: str | Parts


class Reasoning(_Item):
    type: Literal["reasoning"]
    summary: list[Text] = []
    content: list[Text] | None = None
    encrypted_content: Bookkeeping = None


class ItemReference(BaseModel):
    type: Literal["item_reference"] | None = None
    id: str


def _type_of(item: Any) -> str:
    if not isinstance(item, dict):
        return str(getattr(item, "type", "message") or "item_reference")
    return str(item.get("type") or ("item_reference" if "id" in item and "role" not in item else "message"))


def _known_item(item: Any) -> Any:
    if (kind := _type_of(item)) not in ITEM_TYPES:
        raise ValueError(f"an item of type {kind[:100]!r} is not supported. Use one of: {', '.join(ITEM_TYPES)}.")
    return item


Item = Message | FunctionCall | FunctionOutput | Reasoning
GivenItem = Annotated[
    Annotated[Message, Tag("message")]
    | Annotated[FunctionCall, Tag("function_call")]
    | Annotated[FunctionOutput, Tag("function_call_output")]
    | Annotated[Reasoning, Tag("reasoning")]
    | Annotated[ItemReference, Tag("item_reference")],
    Discriminator(_type_of),
    BeforeValidator(_known_item),
]


def _as_items(value: Any) -> Any:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def _not_hosted(tool: Any) -> Any:
    if isinstance(tool, dict) and (kind := tool.get("type", "function")) not in ("function", "allowed_tools"):
        raise ValueError(f"the tool {str(kind)[:100]!r} is not supported. {ONLY_FUNCTIONS}")
    return tool


class FunctionTool(Function):
    type: Literal["function"] = "function"


class NamedTool(FunctionName):
    type: Literal["function"] = "function"


class AllowedTools(StrictModel):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: list[Annotated[NamedTool, BeforeValidator(_not_hosted)]]


class SchemaFormat(JsonSchemaFormat):
    type: Literal["json_schema"]


class PlainFormat(StrictModel):
    type: Literal["text", "json_object"] = "text"


class TextOptions(StrictModel):
    format: Annotated[SchemaFormat | PlainFormat, Discriminator("type")] = PlainFormat()
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningOptions(StrictModel):
    effort: Effort | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None
    generate_summary: Literal["auto", "concise", "detailed"] | None = None
    context: Literal["auto"] | None = None
    mode: Literal["standard"] | None = None


class StreamOptions(StrictModel):
    include_obfuscation: Literal[False] = False


class ResponseBody(StrictModel):
    """Chat's sampling and frame options work here too."""

    input: Annotated[list[GivenItem], BeforeValidator(_as_items)] = Field([], description="Text, or a list of items.")
    model: str | None = None
    instructions: str | None = Field(None, description="The system prompt, for this turn alone.")
    previous_response_id: str | None = Field(None, description="A stored response that this one follows.")
    store: bool = Field(True, description="Keep it, with its media, for `response_retention`.")
    stream: bool = False
    max_output_tokens: Count | None = None
    text: TextOptions = TextOptions()
    reasoning: ReasoningOptions | None = None
    tools: Annotated[list[Annotated[FunctionTool, BeforeValidator(_not_hosted)]], Field(max_length=128)] = []
    tool_choice: Annotated[
        Literal["none", "auto", "required"] | NamedTool | AllowedTools, BeforeValidator(_not_hosted)
    ] = "auto"
    top_logprobs: Alternatives | None = None
    include: list[str] = Field([], description="Only message.output_text.logprobs adds anything.")
    metadata: Annotated[dict[str, Annotated[str, Field(max_length=512)]], Field(max_length=16)] = {}
    truncation: Literal["auto", "disabled"] = "disabled"

    # These bear on OpenAI's own framing and hosted tools, and not on the answer.
    stream_options: StreamOptions | None = None
    max_tool_calls: Count | None = None

    background: Annotated[None, refused(NO_BACKGROUND, unless=(False,))] = None
    conversation: Annotated[None, refused("there are no conversations here. Use previous_response_id.")] = None
    prompt: Annotated[None, refused("there are no stored prompts here. Use instructions and input.")] = None
    context_management: Annotated[None, refused("a conversation is never compacted here. Leave it out.")] = None

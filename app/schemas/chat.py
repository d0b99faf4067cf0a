"""What the chat route accepts."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from app.schemas.fields import Count, Numeric, Positive, Seed, text_as
from engines.validation import StrictModel


def _only_item(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Index = Annotated[int, Field(ge=0, lt=2**31), Numeric]
Penalty = Annotated[float, Field(ge=-2, le=2), Numeric]
Phrase = Annotated[str, Field(min_length=1)]


class MediaUrl(StrictModel):
    url: str
    detail: Literal["auto", "low", "high"] = "auto"


class Part(StrictModel):
    type: Literal["text", "image_url", "video_url"]
    text: str | None = None
    image_url: Annotated[MediaUrl, text_as("url")] | None = None
    video_url: Annotated[MediaUrl, text_as("url")] | None = None
    uuid: str | None = Field(None, description="A cache hint. The gateway keys its caches by content.")

    @model_validator(mode="after")
    def _holds_what_its_type_names(self) -> "Part":
        held = [name for name in ("text", "image_url", "video_url") if getattr(self, name) is not None]
        if held != [self.type]:
            raise ValueError(f"a part of type '{self.type}' should have '{self.type}' and no other content.")
        return self

    @property
    def media(self) -> MediaUrl | None:
        return self.image_url or self.video_url


class Message(StrictModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Annotated[list[Part], Field(min_length=1)]
    name: str | None = None
    # The rest lets a client send an earlier reply back as it came.
    reasoning: str | None = None
    refusal: None = None
    annotations: Annotated[list[Any], Field(max_length=0)] | None = Field(None, exclude=True)
    tool_calls: Annotated[list[Any], Field(max_length=0)] | None = Field(None, exclude=True)
    audio: None = None
    function_call: None = None


class FrameOptions(StrictModel):
    fps: Annotated[Positive, BeforeValidator(_only_item)] | None = None
    num_frames: Count | None = None
    max_frames: Count | None = None
    max_pixels: Count | None = None


class ProcessorOptions(FrameOptions):
    do_sample_frames: Literal[True] | None = None


class MediaIoOptions(StrictModel):
    video: FrameOptions | None = None


class StreamOptions(StrictModel):
    include_usage: bool = False
    continuous_usage_stats: bool = False
    include_obfuscation: Literal[False] = Field(False, exclude=True)


class JsonSchemaFormat(StrictModel):
    name: str = "response"
    description: str | None = None
    json_schema: dict[str, Any] = Field(alias="schema")
    strict: bool | None = None


class ResponseFormat(StrictModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None

    @model_validator(mode="after")
    def _has_a_schema_if_it_names_one(self) -> "ResponseFormat":
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("send 'json_schema' when, and only when, the type is 'json_schema'.")
        return self


class StructuredOutputs(StrictModel):
    json_schema: dict[str, Any] | Phrase | None = Field(None, alias="json")
    json_object: Literal[True] | None = None
    regex: Phrase | None = None
    choice: Annotated[list[Phrase], Field(min_length=1)] | None = None
    grammar: Phrase | None = None

    @model_validator(mode="after")
    def _has_one_constraint(self) -> "StructuredOutputs":
        if len(self.model_fields_set) != 1:
            raise ValueError("send exactly one of json, json_object, regex, choice and grammar.")
        return self


class Decoding(StrictModel):
    """What goes to the engine as it is. The bounds keep out values that vLLM accepts and then dies of."""

    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Annotated[int, Field(ge=1, le=128), Numeric] | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    min_tokens: Index | None = None
    temperature: Annotated[float, Field(ge=0, le=2), Numeric] | None = None
    top_p: Annotated[float, Field(gt=0, le=1), Numeric] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31), Numeric] | None = None
    min_p: Annotated[float, Field(ge=0, le=1), Numeric] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100), Numeric] | None = None
    seed: Seed | None = None
    stop: Annotated[list[Phrase], Field(max_length=4), BeforeValidator(_as_list)] | None = None
    stop_token_ids: list[Index] | None = None
    include_stop_str_in_output: bool | None = None
    ignore_eos: bool | None = None
    logit_bias: dict[str, Annotated[float, Field(ge=-100, le=100)]] | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=20), Numeric] | None = None
    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    skip_special_tokens: bool | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None
    return_token_ids: bool | None = None


class ChatBody(Decoding, FrameOptions):
    messages: Annotated[list[Message], Field(min_length=1)]
    model: str | None = None
    modalities: Annotated[list[Literal["text"]], Field(max_length=1)] | None = None
    mm_processor_kwargs: ProcessorOptions | None = None
    media_io_kwargs: MediaIoOptions | None = None

    # OpenAI's bookkeeping, which does not bear on the answer.
    user: str | None = None
    store: Literal[False] | None = None
    metadata: dict[str, str] | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    service_tier: Literal["auto", "default"] | None = None

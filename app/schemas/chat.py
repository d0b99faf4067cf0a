"""What the chat and completion routes accept."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from app.schemas.fields import Count, JsonText, LowerCase, Numeric, Seed, as_list, refused
from app.schemas.messages import Message, NamedTool, Tool
from app.schemas.unserved import FIXED_STYLE, NO_TAGS, Unserved, UnservedInChat
from app.schemas.vision import FrameOptions, MediaIoOptions, ProcessorOptions
from engines.base.validation import StrictModel


def _as_batch(value: Any) -> Any:
    is_one = isinstance(value, str) or (isinstance(value, list) and value and isinstance(value[0], int))
    return [value] if is_one else value


Index = Annotated[int, Field(ge=0, lt=2**31), Numeric]
Penalty = Annotated[float, Field(ge=-2, le=2), Numeric]
Phrase = Annotated[str, Field(min_length=1)]
Alternatives = Annotated[int, Field(ge=0, le=20), Numeric]
Effort = Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"], LowerCase]
TokenIds = Annotated[list[Index], Field(min_length=1)]
Label = Annotated[str, Field(min_length=1, max_length=1024)]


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

    @model_validator(mode="before")
    @classmethod
    def _has_no_tags(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") == "structural_tag":
            raise ValueError(NO_TAGS)
        return data

    @model_validator(mode="after")
    def _has_a_schema_if_it_names_one(self) -> "ResponseFormat":
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("send 'json_schema' when, and only when, the type is 'json_schema'.")
        return self


class StructuredOutputs(StrictModel):
    json_schema: Annotated[dict[str, Any], JsonText] | None = Field(None, alias="json")
    json_object: Literal[True] | None = None
    regex: Phrase | None = None
    choice: Annotated[list[Phrase], Field(min_length=1)] | None = None
    grammar: Phrase | None = None
    structural_tag: Annotated[None, refused(NO_TAGS)] = None
    disable_any_whitespace: Annotated[None, refused(FIXED_STYLE, unless=(False,))] = None
    disable_additional_properties: Annotated[None, refused(FIXED_STYLE, unless=(False,))] = None
    whitespace_pattern: Annotated[None, refused(FIXED_STYLE)] = None

    @model_validator(mode="after")
    def _has_one_constraint(self) -> "StructuredOutputs":
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("send exactly one of json, json_object, regex, choice and grammar.")
        return self


class RepetitionDetection(StrictModel):
    # The engine looks for every size up to the largest, after each token.
    max_pattern_size: Annotated[int, Field(ge=0, le=1024), Numeric] = 0
    min_pattern_size: Index = 0
    min_count: Index = 0

    @model_validator(mode="after")
    def _can_detect(self) -> "RepetitionDetection":
        if self.min_pattern_size > self.max_pattern_size or (self.max_pattern_size and self.min_count < 2):
            raise ValueError("min_count should be 2 or more, and min_pattern_size at most max_pattern_size.")
        return self


class Decoding(StrictModel):
    """What goes to the engine as it is. The bounds keep out values that vLLM accepts and then dies of."""

    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Annotated[int, Field(ge=1, le=128), Numeric] | None = None
    max_tokens: Count | None = None
    min_tokens: Index | None = None
    temperature: Annotated[float, Field(ge=0, le=2), Numeric] | None = None
    top_p: Annotated[float, Field(gt=0, le=1), Numeric] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31), Numeric] | None = None
    min_p: Annotated[float, Field(ge=0, le=1), Numeric] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100), Numeric] | None = None
    seed: Seed | None = None
    stop: Annotated[list[Phrase], Field(max_length=4), BeforeValidator(as_list)] | None = None
    stop_token_ids: list[Index] | None = None
    include_stop_str_in_output: bool | None = None
    ignore_eos: bool | None = None
    logit_bias: dict[str, Annotated[float, Field(ge=-100, le=100)]] | None = None
    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    skip_special_tokens: bool | None = None
    spaces_between_special_tokens: bool | None = None
    return_token_ids: bool | None = None
    return_tokens_as_token_ids: bool | None = None
    logprob_token_ids: list[Index] | None = None
    allowed_token_ids: TokenIds | None = None
    bad_words: Annotated[list[Label], Field(max_length=1024)] | None = None
    repetition_detection: RepetitionDetection | None = None
    thinking_token_budget: Annotated[int, Field(ge=-1, lt=2**31), Numeric] | None = None
    stream_interval: Count | None = None
    watermarking: bool | None = None
    request_id: Label | None = None
    session_id: Label | None = None
    cache_salt: Label | None = None


class ChatDecoding(Decoding):
    logprobs: bool | None = None
    top_logprobs: Alternatives | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    return_prompt_text: bool | None = None


class ReasoningOptions(StrictModel):
    effort: Effort = "medium"


class ChatBody(UnservedInChat, ChatDecoding, FrameOptions):
    messages: Annotated[list[Message], Field(min_length=1)]
    model: str | None = None
    max_completion_tokens: Count | None = None
    modalities: list[Literal["text", "image", "video"]] | None = Field(
        None, description="With video or image, the other fields are those of /v1/videos or /v1/images/generations."
    )
    mm_processor_kwargs: ProcessorOptions | None = None
    media_io_kwargs: MediaIoOptions | None = None
    timestamps: bool = Field(False, description="Draw each frame's time on a strip under it.")
    reasoning: bool | ReasoningOptions | None = None
    reasoning_effort: Effort | None = None
    include_reasoning: bool = True
    tools: Annotated[list[Tool], Field(max_length=128)] = []
    tool_choice: Literal["none", "auto", "required"] | NamedTool = "auto"

    # OpenAI's bookkeeping, which does not bear on the answer.
    user: str | None = None
    store: bool | None = None
    metadata: dict[str, str] | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: dict[str, Any] | None = None
    prediction: dict[str, Any] | None = None
    service_tier: str | None = None


class CompletionBody(Unserved, Decoding):
    prompt: Annotated[
        list[Phrase | TokenIds],
        Field(min_length=1, max_length=1024, description="Text or token ids, or a list of either."),
        BeforeValidator(_as_batch),
    ]
    model: str | None = Field(None, exclude=True)
    max_tokens: Annotated[int, Field(ge=0, le=2**31), Numeric] = 16
    echo: bool | None = None
    logprobs: Alternatives | None = None
    prompt_logprobs: Alternatives | None = None
    add_special_tokens: bool = True
    truncate_prompt_tokens: Count | Literal[-1] | None = None
    truncation_side: Literal["left", "right"] | None = None
    suffix: Annotated[None, refused("vLLM cannot fill in the middle of a text. Remove it.", unless=("",))] = None
    prompt_embeds: Annotated[None, refused("tensors are not taken. Send text or token ids as the prompt.")] = None
    best_of: Literal[1] | None = Field(None, exclude=True)
    user: str | None = Field(None, exclude=True)

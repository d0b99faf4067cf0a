"""A reasoner's replies, for the API reference. They are built elsewhere, and vLLM may add fields of its own."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from app.schemas.fields import Record


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Seen(_Open):
    type: Literal["image", "video"]
    width: int
    height: int
    frames: int | None = None
    timestamps: list[float] | None = None
    tokens: int
    reduced: dict[str, Any] = {}
    warnings: list[str]


class Usage(_Open):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Answer(_Open):
    role: Literal["assistant"] = "assistant"
    content: str | list[dict[str, Any]] | None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Choice(_Open):
    index: int
    finish_reason: str | None
    logprobs: dict[str, Any] | None = None


class ChatChoice(_Choice):
    message: Answer


class TextChoice(_Choice):
    text: str


class _Reply(_Open, Record):
    model: str
    media: list[Seen] = []
    warnings: list[str]


class ChatCompletion(_Reply):
    object: Literal["chat.completion"]
    created: int
    choices: list[ChatChoice]
    usage: Usage


class Completion(_Reply):
    object: Literal["text_completion"]
    created: int
    choices: list[TextChoice]
    usage: Usage


class StoredResponse(_Reply):
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    status: Literal["completed", "incomplete"]
    incomplete_details: dict[str, str] | None
    output: list[dict[str, Any]]
    usage: dict[str, Any]
    previous_response_id: str | None
    store: bool

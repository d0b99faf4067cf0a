"""Marks the control tokens that were typed into a chat request, so that only its template writes any."""

import json
from collections.abc import Collection
from typing import Any

from engines.base.control_tokens import MARK, TAG, Marker, joined
from engines.reasoner.grammar import CALL, END_CALL
from engines.reasoner.interface import Json
from engines.reasoner.thinking import ANSWER, END_ANSWER, END_THINK, THINK

RESULT, END_RESULT = "<tool_response>", "</tool_response>"
# Models write these, and are asked for them by name. So they stay tokens in what people and the model say.
MARKUP = frozenset({THINK, END_THINK, ANSWER, END_ANSWER, CALL, END_CALL, RESULT, END_RESULT})
# Takes the marks' place for a tokenizer that does not drop them.
INVISIBLE = "\N{WORD JOINER}"


class PlainText:
    def __init__(self, tokens: Collection[str], markup: Collection[str] = MARKUP) -> None:
        self._in_speech = Marker(token for token in tokens if token not in markup)
        self._in_data = Marker(tokens)

    def request(self, request: Json) -> Json:
        if "messages" not in request:
            return request
        options = self.data(request.get("chat_template_kwargs", {}))
        if (tools := self.data(request.get("tools"))) != request.get("tools"):
            # For the template alone. Calls are still held to the schemas as they were sent.
            options["tools"] = tools
        messages = [self._message(message) for message in request["messages"]]
        return request | {"messages": messages} | ({"chat_template_kwargs": options} if options else {})

    def data(self, value: Any) -> Any:
        """Every string and key in it."""
        return json.loads(self._in_data.marked(_as_text(value)))

    def content(self, message: Json) -> str | list[Json]:
        marker, content = self._in_data if message["role"] == "tool" else self._in_speech, message["content"]
        if isinstance(content, str):
            return marker.marked(content)
        texts = marker.marked_together(_texts(content))
        return [part | {"text": text} if "text" in part else part for part, text in zip(content, texts, strict=True)]

    def _message(self, message: Json) -> Json:
        return dict(self.data(_beside_content(message))) | {"content": self.content(message)}


def tags_in(request: Json) -> set[str]:
    """All that has the shape of a control token."""
    texts = [_as_text([request.get("tools"), request.get("chat_template_kwargs")])]
    for message in request.get("messages", ()):
        texts += [_as_text(_beside_content(message)), joined(_texts(message["content"]))]
    return set(TAG.findall("\n".join(texts)))


def with_invisible_marks(request: Json) -> Json:
    if "messages" not in request:
        return request
    return dict(json.loads(_as_text(request).replace(MARK, INVISIBLE)))


def count_invisible(request: Json) -> int:
    return _as_text(request).count(INVISIBLE)


def _texts(content: str | list[Json]) -> list[str]:
    """An image or a video keeps the texts around it apart."""
    return [content] if isinstance(content, str) else [part.get("text", "<>") for part in content]


def _beside_content(message: Json) -> Json:
    rest = message | {"content": None}
    if calls := message.get("tool_calls"):
        rest["tool_calls"] = [call | {"function": _unescaped(call["function"])} for call in calls]
    return rest


def _unescaped(function: Json) -> Json:
    """vLLM parses the arguments for the template, which turns \\u003c into the start of a token."""
    return function | {"arguments": _as_text(json.loads(function["arguments"]))}


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

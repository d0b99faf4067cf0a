"""Turns a Responses request into a chat request, and chat's names for its fields back into the client's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from app.schemas.chat import ChatBody
from app.schemas.replayed import own_field_warnings
from app.schemas.responses import (
    AllowedTools,
    FunctionCall,
    FunctionOutput,
    Item,
    Media,
    Message,
    NamedTool,
    Reasoning,
    ResponseBody,
    SchemaFormat,
    Text,
)
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.reasoner.interface import Json, text_part

OUR_NAMES = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "response_format": "text.format",
    "response_format.json_schema": "text.format",
    "reasoning_effort": "reasoning.effort",
    "logprobs": "include",
}
# They would give a reply that a response has no place for.
CHAT_ONLY = ("n", "modalities", "return_token_ids", "return_prompt_text", "continue_final_message")
LOGPROBS = "message.output_text.logprobs"
# What else `include` can ask for is either always there, or belongs to a hosted tool.
HARMLESS_INCLUDES = re.compile(r"reasoning\.encrypted_content|message\.input_image\.image_url|\w+_call(_output)?\..+")
EARLIER = "previous_response_id"
PART_TYPES = {"input_image": "image_url", "input_video": "video_url", "input_file": "file"}


def split_fields(fields: Json) -> tuple[ResponseBody, Json]:
    """The request, and those of chat's options that came with it."""
    for name in fields.keys() & OUR_NAMES:
        if fields.pop(name) is not None:
            raise InvalidInput(name, f"this is a field of chat. Here it is {OUR_NAMES[name]}.", "unknown_parameter")
    chats = ChatBody.model_fields.keys() - ResponseBody.model_fields.keys() - set(CHAT_ONLY)
    options = {name: fields.pop(name) for name in fields.keys() & chats}
    return validate(ResponseBody, fields), options


class Translation:
    def __init__(self, body: ResponseBody, chat_options: Json, earlier: list[Item], items: list[Item]) -> None:
        """`items` is the body's input, with its references looked up."""
        self._messages: list[Json] = []
        self._names = dict(OUR_NAMES)
        self._call_ids: set[str] = set()
        self._thought = ""
        if body.instructions:
            self._begin("system", "instructions")["content"] = [text_part(body.instructions)]
        for item in earlier:
            self._add(item, EARLIER)
        for index, item in enumerate(items):
            self._add(item, f"input[{index}]")
        if not self._messages:
            raise InvalidInput("input", "this field is required. Add it.", "missing_required_parameter")
        for message in self._messages:
            if len(parts := message["content"]) <= 1 and all(part["type"] == "text" for part in parts):
                message["content"] = "".join(part["text"] for part in parts)
        self._names |= {f"tools[{index}].function": f"tools[{index}]" for index in range(len(body.tools))}
        with self.naming_fields():
            self.chat = validate(ChatBody, chat_options | _options(body) | _tools(body) | {"messages": self._messages})
        self.warnings = [*_without_effect(body), *own_field_warnings(body)]

    def renamed(self, text: str) -> str:
        """For a param, or a warning that begins with one."""
        param = re.split("[ :]", text, maxsplit=1)[0]
        steps = re.split(r"(?=[.\[])", param)
        for count in range(len(steps), 0, -1):
            if name := self._names.get("".join(steps[:count])):
                # The client has not sent the earlier turns, so a place inside them would tell it nothing.
                within = "" if name == EARLIER else "".join(steps[count:])
                return name + within + text[len(param) :]
        return text

    @contextmanager
    def naming_fields(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            raise InvalidInput(error.param and self.renamed(error.param), error.reason, error.code) from error

    def _add(self, item: Item, place: str) -> None:
        last = self._messages[-1] if self._messages else {}
        match item:
            case Reasoning():
                self._thought += "".join(part.text for part in item.content or item.summary)
            case FunctionCall():
                message = self._go_on() if last.get("role") == "assistant" else self._begin("assistant", place)
                calls = message.setdefault("tool_calls", [])
                self._names[f"{self._last}.tool_calls[{len(calls)}].function"] = place
                calls.append({"id": item.call_id, "function": {"name": item.name, "arguments": item.arguments}})
                self._call_ids.add(item.call_id)
            case FunctionOutput():
                if item.call_id not in self._call_ids:
                    remedy = "Send its function_call before it, or the previous_response_id that has it."
                    raise InvalidInput(f"{place}.call_id", f"no call has this id. {remedy}")
                self._begin("tool", place)["tool_call_id"] = item.call_id
                self._add_parts(item.output, f"{place}.output")
            case Message():
                if item.role == "assistant" and last.get("tool_calls"):
                    self._go_on()  # No other turn may come between a call and its result.
                else:
                    self._begin(item.role, place)
                self._add_parts(item.content, f"{place}.content")

    @property
    def _last(self) -> str:
        return f"messages[{len(self._messages) - 1}]"

    def _begin(self, role: str, place: str) -> Json:
        thought, self._thought = self._thought, ""
        self._messages.append({"role": role, "content": [], "reasoning": (role == "assistant" and thought) or None})
        self._names[self._last] = place
        return self._messages[-1]

    def _go_on(self) -> Json:
        """With the assistant's last message."""
        message = self._messages[-1]
        message["reasoning"], self._thought = (message["reasoning"] or "") + self._thought or None, ""
        return message

    def _add_parts(self, parts: str | list[Text | Media], place: str) -> None:
        content = self._messages[-1]["content"]
        for index, part in enumerate([text_part(parts)] if isinstance(parts, str) else map(_part, parts)):
            chats = f"{self._last}.content[{len(content)}]"
            ours = EARLIER if place.startswith(EARLIER) else f"{place}[{index}]"
            self._names |= {chats: ours, f"{chats}.{part['type']}": ours}
            content.append(part)


def _part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return text_part(part.text)
    if isinstance(part.location, list):
        return (part.model_extra or {}) | {"type": "video_url", "video_url": part.location}
    kind = PART_TYPES[part.type]
    return (part.model_extra or {}) | {"type": kind, kind: {"file_id": part.location, "detail": part.detail}}


def _options(body: ResponseBody) -> Json:
    form, reasoning = body.text.format, body.reasoning
    schema = form.model_dump(exclude={"type"}, by_alias=True) if isinstance(form, SchemaFormat) else None
    has_logprobs = bool(body.top_logprobs) or LOGPROBS in body.include
    wants_a_summary = reasoning and (reasoning.summary or reasoning.generate_summary)
    return {
        "max_tokens": body.max_output_tokens,
        "response_format": None if form.type == "text" else {"type": form.type, "json_schema": schema},
        "reasoning_effort": (reasoning and reasoning.effort) or ("medium" if wants_a_summary else None),
        "logprobs": has_logprobs or None,
        "top_logprobs": body.top_logprobs or None,
        "stream": body.stream or None,
        "stream_options": {"include_usage": True} if body.stream else None,
    }


def _tools(body: ResponseBody) -> Json:
    tools = body.tools
    choice: str | Json
    match body.tool_choice:
        case NamedTool(name=name):
            choice = {"function": {"name": name}}
        case AllowedTools(mode=choice, tools=allowed):
            names = {tool.name for tool in allowed}
            if missing := names - {tool.name for tool in body.tools}:
                raise InvalidInput("tool_choice", f"it allows '{min(missing)}', which is not in tools. Add it there.")
            tools = [tool for tool in tools if tool.name in names]
        case plain:
            choice = plain
    return {"tools": [{"function": tool.model_dump(exclude={"type"})} for tool in tools], "tool_choice": choice}


def _without_effect(body: ResponseBody) -> Iterator[str]:
    if body.text.verbosity in ("low", "high"):
        yield "text.verbosity has no effect. Ask for a short or a long answer in instructions."
    if body.reasoning and (body.reasoning.summary or body.reasoning.generate_summary):
        yield "reasoning.summary: no summary is made. The reasoning item's content has the whole thought."
    if unknown := [name for name in body.include if name != LOGPROBS and not HARMLESS_INCLUDES.fullmatch(name)]:
        yield f"include: {unknown[0][:100]!r} is not known, and has no effect."
    if body.truncation == "auto":
        yield "truncation: images and videos are fitted into the context, but no turn is ever dropped."

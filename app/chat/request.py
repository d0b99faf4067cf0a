"""Turns a client's chat request into one for the engine, with a placeholder for each image or video."""

import json
from collections import Counter
from contextlib import suppress

from pydantic_core import from_json

from app.schemas.chat import ChatBody, ChatDecoding, Decoding, ReasoningOptions
from app.schemas.messages import Message, NamedTool
from app.schemas.replayed import own_field_warnings
from engines.base.errors import InvalidInput
from engines.base.validation import agreed
from engines.reasoner import instructions
from engines.reasoner.family import Family
from engines.reasoner.interface import Abilities, Json, media_part, text_part

# Named like options of the template, but they would reach into how vLLM renders it.
RESERVED_TEMPLATE_OPTIONS = {
    *("chat_template", "tools", "documents", "add_generation_prompt", "continue_final_message"),
    *("tokenize", "tokenizer_kwargs", "truncation", "max_length", "padding"),
    *("return_dict", "return_tensors", "return_assistant_tokens_mask"),
}


def check_decoding(body: Decoding) -> None:
    if body.temperature == 0 and (body.n or 1) > 1:
        raise InvalidInput("n", "at temperature 0 every choice is the same. Raise temperature, or leave n out.")
    if body.structured_outputs and body.response_format and body.response_format.type != "text":
        raise InvalidInput("structured_outputs", "it takes the place of response_format. Send only one.")
    if body.allowed_token_ids and (
        body.structured_outputs or (body.response_format and body.response_format.type != "text")
    ):
        raise InvalidInput("allowed_token_ids", "with a format, it may leave no token to choose. Send only one.")


def engine_request(body: ChatBody, kinds: list[str], family: Family, abilities: Abilities, warnings: list[str]) -> Json:
    """`kinds` has the kind that the model takes each attachment as. Its position is its placeholder's key."""
    for kind, count in Counter(kinds).items():
        if count > (most := abilities.max_items[kind]):
            raise InvalidInput("messages", f"it has {count} {kind} parts, and this model is served for {most}.")
    check_decoding(body)
    if reserved := RESERVED_TEMPLATE_OPTIONS.intersection(body.chat_template_kwargs or ()):
        raise InvalidInput(f"chat_template_kwargs.{min(reserved)}", "this is not an option of the template. Remove it.")
    thinks = asks_to_think(body)
    request = body.model_dump(include=set(ChatDecoding.model_fields), exclude_none=True, by_alias=True)
    if body.max_completion_tokens:
        request["max_tokens"] = body.max_completion_tokens
        if body.max_tokens not in (None, body.max_completion_tokens):
            warnings.append("max_tokens has no effect, because max_completion_tokens is set too.")
    warnings += own_field_warnings(body)
    if body.store:
        warnings.append("store has no effect: chat completions are not kept. /v1/responses keeps its replies.")

    pending = [media_part(kind, str(position)) for position, kind in enumerate(kinds)][::-1]
    request["messages"] = [_message(message, pending) for message in body.messages]
    warnings += _mend_arguments(request["messages"])
    if family.reads_one_system_prompt:
        request["messages"] = instructions.with_one_system_prompt(request["messages"])
    if thinks is not None:
        defaults = family.thinking_sampling if thinks else family.plain_sampling
        for name in defaults.keys() - abilities.operator_sampling:
            request.setdefault(name, defaults[name])
        request["chat_template_kwargs"] = request.get("chat_template_kwargs", {}) | {"enable_thinking": thinks}
    if thinks:
        request["messages"] = instructions.ask_to_think(request["messages"], family)
    _add_tools(body, request, abilities)
    return request


def asks_to_think(body: ChatBody) -> bool | None:
    asked = body.reasoning.effort != "none" if isinstance(body.reasoning, ReasoningOptions) else body.reasoning
    asked = agreed("reasoning", asked, None if body.reasoning_effort is None else body.reasoning_effort != "none")
    by_template = (body.chat_template_kwargs or {}).get("enable_thinking")
    return agreed("reasoning", asked, None if by_template is None else bool(by_template))


def _message(message: Message, pending: list[Json]) -> Json:
    prepared = message.model_dump(exclude={"content"}, exclude_none=True) | {"content": message.content}
    if isinstance(message.content, list):
        prepared["content"] = [pending.pop() if part.text is None else text_part(part.text) for part in message.content]
    if not message.tool_calls:
        prepared.pop("tool_calls", None)
    if message.reasoning_content:
        prepared.setdefault("reasoning", message.reasoning_content)
    return prepared


def _mend_arguments(messages: list[Json]) -> list[str]:
    """A template needs an object. To refuse a call that was cut off would end its conversation for good."""
    warnings = []
    for place, message in enumerate(messages):
        for index, call in enumerate(message.get("tool_calls", ())):
            function = call["function"]
            text = function["arguments"] = function["arguments"].strip() or "{}"
            if _object_in(text) is None:
                function["arguments"] = json.dumps(_object_in(text, partial=True) or {}, ensure_ascii=False)
                param = f"messages[{place}].tool_calls[{index}].function.arguments"
                warnings.append(f"{param}: it is not a whole JSON object. The model sees as much as could be read.")
    return warnings


def _object_in(text: str, *, partial: bool = False) -> Json | None:
    with suppress(ValueError):
        if isinstance(parsed := from_json(text, allow_partial="trailing-strings" if partial else False), dict):
            return parsed
    return None


def _add_tools(body: ChatBody, request: Json, abilities: Abilities) -> None:
    names = [tool.function.name for tool in body.tools]
    choice = body.tool_choice
    if len(set(names)) < len(names):
        raise InvalidInput("tools", "two of them have the same name. Give each its own.")
    if (choice == "required" and not names) or (isinstance(choice, NamedTool) and choice.function.name not in names):
        raise InvalidInput("tool_choice", "it asks for a tool that is not in tools. Add it there.")
    if names and choice != "none" and abilities.tool_parser is None:
        raise InvalidInput("tools", "this model's tool format is not known. Start the server with --tool-call-parser.")
    if names:
        request |= body.model_dump(include={"tools", "tool_choice"}, exclude_none=True)
    else:
        request.pop("parallel_tool_calls", None)
    if not abilities.template_lists_tools:
        offered = request["tools"] if names and choice != "none" else []
        request["messages"] = instructions.spell_out_tools(request["messages"], offered)

"""What the gateway adds to a conversation. Each function returns new messages."""

import json
from collections.abc import Sequence

from engines.reasoner.family import Family
from engines.reasoner.grammar import CALL, END_CALL
from engines.reasoner.interface import Json, text_part
from engines.reasoner.plain_text import END_RESULT, MARKUP, RESULT, PlainText
from engines.reasoner.thinking import THINK

SYSTEM_ROLES = ("system", "developer")
THINK_THEN_TAGGED_ANSWER = (
    "Think before you answer, and reply in this format:\n"
    "<think>\nyour reasoning\n</think>\n\n<answer>\nyour answer\n</answer>"
)
THINK_THEN_ANSWER = (
    "Think before you answer, and reply in this format:\n\n"
    "<think>\nYour reasoning.\n</think>\n\nGive your final answer right after the </think> tag."
)
READ_THE_OVERLAY = "Each video frame shows its time in seconds on the strip at its bottom. Take times from there."
# Once a tool's text is part of a message, the engine cannot tell its tags from ours.
_PLAIN = PlainText(MARKUP)


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def ask_to_think(messages: list[Json], family: Family) -> list[Json]:
    """Leaves a conversation alone that asks for it in its own words."""
    last_user = max((place for place, message in enumerate(messages) if message["role"] == "user"), default=None)
    asking = [each for place, each in enumerate(messages) if each["role"] in SYSTEM_ROLES or place == last_user]
    if any(THINK in text_of(message) for message in asking):
        return messages
    if family.tags_its_answer or last_user is None:
        return add_to_system(messages, THINK_THEN_TAGGED_ANSWER if family.tags_its_answer else THINK_THEN_ANSWER)
    return _appended(messages, last_user, THINK_THEN_ANSWER)


def add_to_system(messages: list[Json], text: str) -> list[Json]:
    if messages[0]["role"] in SYSTEM_ROLES:
        return _appended(messages, 0, text)
    return [{"role": "system", "content": text}, *messages]


def with_one_system_prompt(messages: list[Json]) -> list[Json]:
    if all(message["role"] not in SYSTEM_ROLES for message in messages[1:]):
        return messages
    parts: list[Json] = []
    for content in (message["content"] for message in messages if message["role"] in SYSTEM_ROLES):
        parts += [text_part("\n\n"), *([text_part(content)] if isinstance(content, str) else content)]
    others = (message for message in messages if message["role"] not in SYSTEM_ROLES)
    return [{"role": "system", "content": parts[1:]}, *others]


def spell_out_tools(messages: list[Json], tools: Sequence[Json]) -> list[Json]:
    """Puts tools, calls and results into plain text, for a chat template that would drop them."""
    spelt = []
    for message in messages:
        if message["role"] == "tool":
            content = _PLAIN.content(message)
            parts = [text_part(content)] if isinstance(content, str) else content
            wrapped = [text_part(f"{RESULT}\n"), *parts, text_part(f"\n{END_RESULT}")]
            message = {"role": "user", "content": wrapped}
        elif message.get("tool_calls"):
            calls = [_call_text(_PLAIN.data(call["function"])) for call in message["tool_calls"]]
            message = {"role": "assistant", "content": "\n".join([text_of(message), *calls]).strip()}
        spelt.append(message)
    if not tools:
        return spelt
    listing = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in _PLAIN.data(tools))
    example = _call_text({"name": "NAME", "arguments": "ARGUMENTS_AS_JSON"})
    offer = f"You can call these functions:\n<tools>\n{listing}\n</tools>\nTo call one, write:\n{example}"
    return add_to_system(spelt, offer)


def _call_text(function: Json) -> str:
    name = json.dumps(function["name"], ensure_ascii=False)
    return f'{CALL}\n{{"name": {name}, "arguments": {function["arguments"]}}}\n{END_CALL}'


def _appended(messages: list[Json], place: int, text: str) -> list[Json]:
    content = messages[place]["content"]
    longer = f"{content}\n\n{text}" if isinstance(content, str) else [*content, text_part(f"\n\n{text}")]
    return [*messages[:place], messages[place] | {"content": longer}, *messages[place + 1 :]]

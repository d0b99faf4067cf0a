"""Writes one Lark grammar for a constrained reply that may also think or call tools.

vLLM's own constraints hold from the first token, which leaves no room for a thought.
"""

import json
import re
from collections.abc import Mapping, Sequence

from engines.reasoner.interface import Json
from engines.reasoner.thinking import END_THINK, THINK

CALL, END_CALL = "<tool_call>", "</tool_call>"
TAGS = (THINK, END_THINK, CALL, END_CALL)
ANY_TEXT = "/(?s:.*)/"
# Fixed white space, since a small model that may pad JSON without end often does.
JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Grammar:
    def __init__(self, tag_ids: Mapping[str, int], *, spells_a_token: bool = False) -> None:
        self._tag_ids = tag_ids
        self._rules = [r"GAP: /\n{1,2}/"]
        if spells_a_token:
            # llguidance would tokenize a forced text into the control token, and then fail for having written it.
            self._rules.append('%llguidance {"no_forcing": true}')

    def answer(self, constraint: Json) -> str:
        """Takes one of vLLM's `structured_outputs`, other than a grammar."""
        if "choice" in constraint:
            return f"({' | '.join(map(_literal, constraint['choice']))})"
        if "regex" in constraint:
            escapes = {"/": r"\/", "\n": r"\n"}
            pattern = re.sub(r"(?s)\\.|/|\n", lambda found: escapes.get(found[0], found[0]), constraint["regex"])
            return f"/{pattern}/"
        return self._json(constraint.get("json", {"type": "object"}))

    def text(self) -> str:
        return self._no_thought(self._anything_but(CALL))

    def free_reply(self) -> str:
        """Any text, with calls in any format."""
        tags = " | ".join(self._tag(tag) for tag in (CALL, END_CALL) if tag in self._tag_ids)
        return self._no_thought(ANY_TEXT) + (f" (({tags}) {ANY_TEXT})*" if tags else "")

    def calls(self, functions: Sequence[Json], *, several: bool) -> str:
        """In the Hermes format."""
        choices = []
        for function in functions:
            opening = _literal(f'\n{{"name": {json.dumps(function["name"])}, "arguments": ')
            schema = function.get("parameters") or {"properties": {}, "additionalProperties": False}
            choices.append(f"{opening} {self._json({'type': 'object'} | schema)}")
        closing = _literal("}\n")
        call = self._rule(f"{self._tag(CALL)} ({' | '.join(choices)}) {closing} {self._tag(END_CALL)}")
        return f"{call} (GAP {call})*" if several else call

    def thought(self, *, opened: bool, max_tokens: int | None) -> str:
        limit = f"[max_tokens={max_tokens}]" if max_tokens else ""
        inside = "" if max_tokens == 0 else self._rule(self._anything_but(END_THINK), limit)
        rest = f"{inside} {self._tag(END_THINK)} GAP?"
        return rest if opened else f"({self._tag(THINK)} {rest})?"

    def write(self, reply: str) -> str:
        return "\n".join([f"start: {reply}", *self._rules])

    def _rule(self, body: str, options: str = "") -> str:
        name = f"rule_{len(self._rules)}"
        self._rules.append(f"{name}{options}: {body}")
        return name

    def _no_thought(self, pattern: str) -> str:
        """Or else a thought that is spelt out would pass for the answer, and have no limit."""
        name = f"TEXT_{len(self._rules)}"
        self._rules.append(rf"{name}: {pattern} & ~/\s*{THINK}(?s:.*)/")
        return name

    def _json(self, schema: Json) -> str:
        return self._rule(f"%json {json.dumps({'x-guidance': JSON_STYLE} | schema)}")

    def _tag(self, tag: str) -> str:
        return f"<[{self._tag_ids[tag]}]>" if tag in self._tag_ids else _literal(tag)

    def _anything_but(self, tag: str) -> str:
        # No pattern matches a tag that is a token. One that is spelt out must be told by its first character.
        return ANY_TEXT if tag in self._tag_ids else "/[^<]*/"


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

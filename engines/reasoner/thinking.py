"""Splits a reply into its thinking and its answer, piece by piece as it is generated."""

import re
from typing import Literal

THINK, END_THINK = "<think>", "</think>"
ANSWER, END_ANSWER = "<answer>", "</answer>"

State = Literal["start", "thought", "answer", "verbatim"]


class ThinkingSplitter:
    """However a reply is cut into pieces, the parts come out the same."""

    def __init__(self, *, asked: bool = False, opened: bool = False, constrained: bool = False) -> None:
        """`opened` says that the prompt ends inside a thought. A `constrained` answer may hold tags of its own."""
        self._without_thought: State = "answer" if asked and not constrained else "verbatim"
        self._constrained = constrained
        self._state: State = "thought" if opened else "start"
        self._pending = ""
        self._has_begun = False

    def feed(self, text: str, *, last: bool) -> tuple[str, str]:
        """The thinking and the answer that are now certain."""
        self._pending += text
        if self._state == "start":
            head = self._pending.lstrip()
            if head.startswith(THINK):
                self._state = "thought"
            elif last or not THINK.startswith(head):
                self._state = self._without_thought
        thinking = self._take((END_THINK, ANSWER), (THINK,), last) if self._state == "thought" else ""
        if self._state == "answer":
            tags = () if self._constrained else (ANSWER, END_ANSWER, END_THINK)
            return thinking, self._take((), tags, last)
        if self._state == "verbatim":
            answer, self._pending = self._pending, ""
            return thinking, answer
        return thinking, ""

    def _take(self, closing: tuple[str, ...], dropped: tuple[str, ...], last: bool) -> str:
        """The text up to a closing tag, less the dropped tags and the white space at either end."""
        close = re.search("|".join(closing), self._pending) if closing else None
        held = 0 if last else _unfinished_tag(self._pending, (*closing, *dropped))
        end = close.start() if close else len(self._pending) - held
        taken = re.sub("|".join(dropped), "", self._pending[:end])
        taken = taken if self._has_begun else taken.lstrip()
        text = taken.rstrip()
        if close:
            self._state, self._has_begun, self._pending = "answer", False, self._pending[close.end() :]
        else:
            self._has_begun, self._pending = self._has_begun or bool(text), taken[len(text) :] + self._pending[end:]
        return text


def _unfinished_tag(text: str, tags: tuple[str, ...]) -> int:
    tail = text[text.rfind("<") :] if "<" in text else ""
    return len(tail) if any(tag.startswith(tail) for tag in tags) else 0

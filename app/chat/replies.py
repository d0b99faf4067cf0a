"""Gives the engine's replies their final shape: thinking apart from the answer, and our report on top."""

from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from engines.reasoner.interface import Json
from engines.reasoner.thinking import END_THINK, THINK, ThinkingSplitter


@dataclass(frozen=True)
class ReplyShaper:
    report: Json
    thinks: bool = False
    opened: bool = False
    constrained: bool = False

    def whole(self, reply: Json) -> Json:
        for message in (choice["message"] for choice in reply["choices"] if "message" in choice):
            text = message.get("content") or ""
            # Only a whole reply can show that the model began to think without saying so.
            forgot_to_open = self.thinks and not self.constrained and END_THINK in text and THINK not in text
            thinking, answer = self._splitter(self.opened or forgot_to_open).feed(text, last=True)
            message["reasoning"] = message["reasoning_content"] = message.get("reasoning") or thinking or None
            message["content"] = (answer.strip() or None) if message.get("tool_calls") else answer
        return reply | self.report

    async def stream(self, chunks: AsyncGenerator[Json]) -> AsyncGenerator[Json]:
        splitters: dict[int, ThinkingSplitter] = defaultdict(lambda: self._splitter(self.opened))
        report = self.report
        async with aclosing(chunks):
            async for chunk in chunks:
                for choice in (choice for choice in chunk["choices"] if "delta" in choice):
                    _split_delta(choice, splitters[choice["index"]])
                yield chunk | report
                report = {}

    def _splitter(self, opened: bool) -> ThinkingSplitter:
        return ThinkingSplitter(asked=self.thinks, opened=opened, constrained=self.constrained)


def _split_delta(choice: Json, splitter: ThinkingSplitter) -> None:
    delta = choice["delta"]
    thinking, answer = splitter.feed(delta.get("content") or "", last=bool(choice.get("finish_reason")))
    if thinking := delta.get("reasoning") or thinking:
        delta["reasoning"] = delta["reasoning_content"] = thinking
    if answer or delta.get("content"):
        delta["content"] = answer

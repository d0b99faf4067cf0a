"""Gets the engine's reply and gives it its final shape: thinking apart from the answer, and our report on top."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field

from engines.base.control_tokens import MARK
from engines.base.errors import InvalidInput
from engines.reasoner.interface import Json, Media, Reasoner
from engines.reasoner.thinking import END_THINK, THINK, ThinkingSplitter


@dataclass(frozen=True)
class Reply:
    """To a request that is ready for the engine. It is generated when it is read, whole or as a stream."""

    reasoner: Reasoner
    request: Json
    media: Media
    report: Json
    thinks: bool = False
    opened: bool = False
    constrained: bool = False
    constraint_param: str = "structured_outputs"
    shows_thinking: bool = True

    async def whole(self) -> Json:
        with self._naming_the_constraint():
            reply = await self.reasoner.complete(self.request, self.media)
        for message in (choice["message"] for choice in reply["choices"] if "message" in choice):
            text = message.get("content") or ""
            # Only a whole reply can show that the model began to think without saying so.
            forgot_to_open = self.thinks and not self.constrained and END_THINK in text and THINK not in text
            thinking, answer = self._splitter(self.opened or forgot_to_open).feed(text, last=True)
            thought = (message.get("reasoning") or thinking) if self.shows_thinking else None
            message["reasoning"] = message["reasoning_content"] = thought or None
            message["content"] = (answer.strip() or None) if message.get("tool_calls") else answer
        return _unmarked(reply) | self.report

    async def stream(self) -> tuple[Json, AsyncGenerator[Json]]:
        """The first chunk and the rest. Some mistakes surface only with the first, and deserve an HTTP status."""
        chunks = self._chunks()
        with self._naming_the_constraint():
            return await anext(chunks), chunks

    async def _chunks(self) -> AsyncGenerator[Json]:
        splitters: dict[int, ThinkingSplitter] = defaultdict(lambda: self._splitter(self.opened))
        report = self.report
        async with aclosing(self.reasoner.stream(self.request, self.media)) as chunks:
            async for chunk in chunks:
                for choice in (choice for choice in chunk["choices"] if "delta" in choice):
                    _split_delta(choice, splitters[choice["index"]], self.shows_thinking)
                yield _unmarked(chunk) | report
                report = {}

    def _splitter(self, opened: bool) -> ThinkingSplitter:
        return ThinkingSplitter(asked=self.thinks, opened=opened, constrained=self.constrained)

    @contextmanager
    def _naming_the_constraint(self) -> Iterator[None]:
        """As the client sent it."""
        try:
            yield
        except InvalidInput as error:
            param = self.constraint_param if error.param == "structured_outputs" else error.param
            raise InvalidInput(param, error.reason, error.code) from error


@dataclass
class Transcript:
    """A streamed reply, put together again."""

    answer: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    media: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, chunk: Json) -> None:
        self.media += chunk.get("media", [])
        self.warnings += chunk.get("warnings", [])
        for choice in chunk["choices"]:
            self.reasoning += choice["delta"].get("reasoning") or ""
            self.answer += choice["delta"].get("content") or ""
            self.finish_reason = choice.get("finish_reason")


def _unmarked(reply: Json) -> Json:
    return reply | {"prompt_text": text.replace(MARK, "")} if (text := reply.get("prompt_text")) else reply


def _split_delta(choice: Json, splitter: ThinkingSplitter, shows_thinking: bool) -> None:
    delta = choice["delta"]
    thinking, answer = splitter.feed(delta.get("content") or "", last=bool(choice.get("finish_reason")))
    if (thinking := delta.pop("reasoning", None) or thinking) and shows_thinking:
        delta["reasoning"] = delta["reasoning_content"] = thinking
    if answer or delta.get("content"):
        delta["content"] = answer

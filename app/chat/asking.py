"""A job's questions to a reasoner. They go the way of any chat, and outlast an engine that restarts."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from app.chat.service import ChatService
from app.schemas.chat import ChatBody
from engines.base.errors import EngineLost
from engines.base.validation import validate
from engines.reasoner.interface import Json, Reasoner

Result = TypeVar("Result")
BLOB = "blob:"
# The question may be what kills the engine.
TRIES = 3
POLL_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 15


class NoAnswer(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The reasoner failed: {cause}.")


def stored(kind: str, key: str, **options: Any) -> Json:
    return {"type": f"{kind}_url", f"{kind}_url": {"url": BLOB + key}, **options}


def plain_question(content: Sequence[Json], **fields: Any) -> ChatBody:
    return validate(ChatBody, {"messages": [{"role": "user", "content": content}], "reasoning": False, **fields})


class Supervised(Protocol):
    loaded_once: asyncio.Event
    down_since: float | None

    @property
    def engine(self) -> Reasoner | None: ...


@dataclass(frozen=True)
class Asker:
    supervisor: Supervised | None
    chat_with: Callable[[Reasoner], ChatService]
    timeout: float
    waits_from: float = 0
    """An engine's time down counts from then at the earliest, by the monotonic clock."""

    async def ask(self, content: Sequence[Json], **fields: Any) -> Json:
        """The reply's choice."""
        body = plain_question(content, **fields)

        async def choice_from(chat: ChatService) -> Json:
            return dict((await (await chat.chat(body)).whole())["choices"][0])

        return await self.run(choice_from)

    async def run(self, work: Callable[[ChatService], Awaitable[Result]]) -> Result:
        """Again if the engine is lost."""
        deaths, waited = 0, 0.0
        while deaths < TRIES:
            engine = await self._engine()
            try:
                async with asyncio.timeout(self.timeout):
                    return await work(self.chat_with(engine))
            except EngineLost as error:
                if waited > self.timeout:
                    raise NoAnswer(f"it has refused the question for {self.timeout:g} s") from error
                await asyncio.sleep(pause := min(2 * POLL_SECONDS + waited, LONGEST_PAUSE_SECONDS))
                waited += pause
                # A remote one may only be too busy, and its death shows only after some checks.
                deaths += not engine.is_alive()
            except TimeoutError as error:
                raise NoAnswer(f"it gave no answer in {self.timeout:g} s") from error
        raise NoAnswer(f"it stopped {TRIES} times over this question")

    async def _engine(self) -> Reasoner:
        """A first start has no limit, since it may download the weights."""
        if self.supervisor is None:
            raise NoAnswer("this server no longer has it")
        await self.supervisor.loaded_once.wait()
        while (engine := self.supervisor.engine) is None:
            if time.monotonic() > max(self.supervisor.down_since or math.inf, self.waits_from) + self.timeout:
                raise NoAnswer(f"it has been down for {self.timeout:g} s")
            await asyncio.sleep(POLL_SECONDS)
        return engine

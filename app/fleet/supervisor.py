"""Starts an engine, and starts it again when it dies."""

import asyncio
import logging
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from app.core.errors import not_ready
from app.planning.catalog import ServedModel
from engines.base.errors import DiedLoading, OutOfMemory, StartFailed

logger = logging.getLogger(__name__)

CHECK_SECONDS = 0.25
FIRST_START_RETRIES = 3
FIRST_BACKOFF_SECONDS = 1
LONGEST_BACKOFF_SECONDS = 60
# An engine that dies sooner than this after its start waits longer each time.
STEADY_SECONDS = 5


class Process(Protocol):
    def is_alive(self) -> bool: ...

    def shutdown(self) -> None: ...


Engine = TypeVar("Engine", bound=Process)
Spec = TypeVar("Spec")


class Supervisor(Generic[Engine]):
    def __init__(self, model: ServedModel, start: Callable[[], Awaitable[Engine]], which: str = "") -> None:
        """`which` tells the workers of one model apart in the log."""
        self.model = model
        self._label = f"{model.role} {model.name}{which}"
        self.loaded_once = asyncio.Event()
        self.restarts = 0
        self.down_since: float | None = None
        self._start = start
        self._engine: Engine | None = None

    @property
    def engine(self) -> Engine | None:
        return self._engine if self._engine is not None and self._engine.is_alive() else None

    @property
    def state(self) -> Literal["loading", "ready", "restarting"]:
        if self.engine is not None:
            return "ready"
        return "restarting" if self.loaded_once.is_set() else "loading"

    def require(self) -> Engine:
        if (engine := self.engine) is None:
            raise not_ready(f"{self.model.name} is {self.state}. Try again once /v1/health/ready answers 200.")
        return engine

    async def start_once(self) -> Engine:
        """With no restarts. The caller shuts the engine down."""
        try:
            return await self._start()
        except Exception as error:
            raise StartFailed(f"The {self._label} did not start: {error}") from error

    async def run(self, stopping: asyncio.Event) -> None:
        """Raises StartFailed if the first start fails, which is a matter of set-up that retries won't mend."""
        backoff = FIRST_BACKOFF_SECONDS
        while not stopping.is_set():
            logger.info("Starting the %s", self._label)
            try:
                self._engine = await self._start()
            except Exception as error:
                if not isinstance(error, StartFailed):
                    traceback.print_exception(error)  # Among the engines' own output.
                may_try_again = isinstance(error, DiedLoading) and self.restarts < FIRST_START_RETRIES
                if not (self.loaded_once.is_set() or may_try_again):
                    raise StartFailed(f"The {self._label} did not start: {error}") from error
                logger.error("The %s did not start: %s", self._label, error)
                backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)
            else:
                logger.info("The %s is ready", self._label)
                self.loaded_once.set()
                ready_at, self.down_since = time.monotonic(), None
                await self._hold(self._engine)
                self.down_since = time.monotonic()
                was_steady = self.down_since - ready_at > STEADY_SECONDS or not self.restarts
                backoff = FIRST_BACKOFF_SECONDS if was_steady else min(2 * backoff, LONGEST_BACKOFF_SECONDS)
            if not stopping.is_set():
                self.restarts += 1
                logger.error("The %s is down. Restarting it in %d s", self._label, backoff)
            await asyncio.sleep(backoff)

    async def _hold(self, engine: Engine) -> None:
        try:
            while engine.is_alive():  # noqa: ASYNC110  The engines offer no event for this.
                await asyncio.sleep(CHECK_SECONDS)
        finally:
            self._engine = None
            try:
                await asyncio.to_thread(engine.shutdown)
            except Exception:
                logger.exception("%s did not shut down cleanly", self.model.name)


@dataclass
class StartWithFallback(Generic[Spec, Engine]):
    """Gives an engine that ran out of memory at start one more try, with smaller values for what was left unset."""

    name: str
    start: Callable[[Spec], Awaitable[Engine]]
    spec: Spec
    fallback: Callable[[OutOfMemory], tuple[Spec, str]]

    async def __call__(self) -> Engine:
        try:
            return await self.start(self.spec)
        except OutOfMemory as error:
            smaller, flags = self.fallback(error)
            if smaller == self.spec:
                raise StartFailed(f"it ran out of memory, and nothing unset is left to lower. {error}") from error
            logger.warning("%s ran out of memory (%s). Trying once more with: %s", self.name, error, flags)
        try:
            engine = await self.start(smaller)
        except OutOfMemory as error:
            raise StartFailed(f"it ran out of memory again with {flags}. Choose a smaller model. {error}") from error
        logger.warning("%s started with: %s. Pass these flags to skip the first try.", self.name, flags)
        self.spec = smaller
        return engine

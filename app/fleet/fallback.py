"""Gives an engine that ran out of memory at start one more try, with smaller values for the unset knobs."""

import logging
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from engines.base.errors import OutOfMemory, StartFailed

logger = logging.getLogger(__name__)

Spec = TypeVar("Spec")
Engine = TypeVar("Engine")


class StartWithFallback(Generic[Spec, Engine]):
    def __init__(
        self,
        name: str,
        start: Callable[[Spec], Awaitable[Engine]],
        spec: Spec,
        fallback: Callable[[OutOfMemory], tuple[Spec, str]],
    ) -> None:
        self._name = name
        self._start = start
        self._spec = spec
        self._fallback = fallback

    async def __call__(self) -> Engine:
        try:
            return await self._start(self._spec)
        except OutOfMemory as error:
            smaller, flags = self._fallback(error)
            if smaller == self._spec:
                raise StartFailed(f"it ran out of memory, and nothing unset is left to lower. {error}") from error
            logger.warning("%s ran out of memory (%s). Trying once more with: %s", self._name, error, flags)
        try:
            engine = await self._start(smaller)
        except OutOfMemory as error:
            raise StartFailed(f"it ran out of memory again with {flags}. Choose a smaller model. {error}") from error
        logger.warning("%s started with: %s. Pass these flags to skip the first try.", self._name, flags)
        self._spec = smaller
        return engine

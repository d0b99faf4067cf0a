"""Quiets vLLM-Omni's two loops that poll every millisecond. They take the GIL from the thread that runs the model."""

import asyncio
from typing import Any

from vllm_omni.engine import orchestrator

IDLE_SECONDS = 0.01


class _Unhurried:
    """Stands in for asyncio in the orchestrator's module, where the pause is a literal."""

    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio, name)

    @staticmethod
    async def sleep(seconds: float) -> None:
        await asyncio.sleep(seconds and max(seconds, IDLE_SECONDS))


def poll_less(omni: Any) -> None:
    """Call before the first request, which starts the loop that reads results."""
    orchestrator.asyncio = _Unhurried()
    # That loop can block on its queue. The orchestrator has read this already, and keeps its own.
    omni.engine._event_driven_orch_default = True

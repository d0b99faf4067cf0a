"""Quiets vLLM-Omni's two loops that poll every millisecond. They take the GIL from the thread that runs the model."""

import asyncio
from contextlib import suppress
from typing import Any

# The orchestrator also finds a dead engine by looking.
LONGEST_SECONDS = 0.25


class Unhurried:
    """Stands in for asyncio in the orchestrator's module, where the pause is a literal. An output ends it."""

    def __init__(self, outputs: asyncio.Queue[Any]) -> None:
        self._outputs = outputs

    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio, name)

    async def sleep(self, seconds: float) -> None:
        if not seconds or not self._outputs.empty():
            return await asyncio.sleep(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_SECONDS):
                # A queue cannot be peeked at. What came with the first goes back too, to keep the order.
                arrived = [await self._outputs.get()]
                arrived += [self._outputs.get_nowait() for _ in range(self._outputs.qsize())]
                for output in arrived:
                    self._outputs.put_nowait(output)


def poll_less(omni: Any) -> None:
    """Call before the first request, which starts the loop that reads results."""
    from vllm_omni.diffusion.inline_stage_diffusion_client import InlineStageDiffusionClient
    from vllm_omni.engine import orchestrator

    (client,) = omni.engine.stage_clients
    # Any other client has its model in a process of its own, with its own GIL.
    if isinstance(client, InlineStageDiffusionClient):
        orchestrator.asyncio = Unhurried(client._output_queue)
    # That loop can block on its queue. The orchestrator has read this already, and keeps its own.
    omni.engine._event_driven_orch_default = True

"""Decides which card each engine gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from engines.hardware import Gpu

# Meant for Cosmos-Reason2-2B: its weights, vLLM's profile run and a KV cache.
SHARED_REASONER_BYTES = 14 * 2**30
LARGEST_SHARE = 0.5


@dataclass(frozen=True)
class Placement:
    """None leaves the choice to the engine, which takes the first visible card."""

    generator_gpu: str | None = None
    reasoner_memory_share: float | None = None

    @property
    def shares_a_card(self) -> bool:
        return self.reasoner_memory_share is not None


def place(gpus: Sequence[Gpu], *, both_engines: bool) -> Placement:
    if not gpus or not both_engines:
        return Placement()
    if len(gpus) > 1:
        return Placement(generator_gpu=gpus[1].uuid)
    share = SHARED_REASONER_BYTES / max(gpus[0].total_bytes, 1)
    return Placement(reasoner_memory_share=round(min(share, LARGEST_SHARE), 2))

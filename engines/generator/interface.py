from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines.generator.request import GenerationRequest


@dataclass(frozen=True)
class GeneratorSpec:
    source: str
    on_gpu: bool
    guardrails: bool
    is_demo_checkpoint: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)
    """vLLM-Omni's own, by their snake-case names: the operator's on top of the plan's."""


@dataclass(frozen=True)
class RenderedImage:
    picture: Image.Image


@dataclass(frozen=True)
class RenderedVideo:
    frames: NDArray[np.floating]
    """Shaped (time, height, width, RGB), from 0 to 1."""


Rendered = RenderedImage | RenderedVideo


class Generator(Protocol):
    async def render(self, request: GenerationRequest, seed: int, reference: Image.Image | None) -> Rendered:
        """Render one output. Cancelling stops the computation. Raises RenderFailed or EngineLost."""

    async def is_alive(self) -> bool: ...

    def shutdown(self) -> None: ...

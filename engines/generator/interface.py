from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines.generator.events import Event
from engines.generator.request import GenerationRequest
from engines.generator.room import RenderRoom
from engines.media.sound import Sound

Guardrails = Literal["on", "required", "off"]


@dataclass(frozen=True)
class GeneratorSpec:
    source: str
    on_gpu: bool
    guardrails: Guardrails
    is_demo_checkpoint: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)
    """vLLM-Omni's own, by their snake-case names: the operator's on top of the plan's."""
    loras: dict[str, str] = field(default_factory=dict)
    """A folder or hub id for each name."""
    stored_format: str | None = None
    """Set for a checkpoint that is quantised already."""
    untiled_room: RenderRoom | None = None
    """Set where tiling is left to the plan."""

    def must_tile(self, request: GenerationRequest) -> bool:
        return self.untiled_room is not None and not self.untiled_room.holds(request)

    def runs_guardrails(self, asked: bool | None) -> bool:
        return self.guardrails == "required" or (self.guardrails == "on" and asked is not False)


@dataclass(frozen=True)
class Inputs:
    image: Image.Image | None = None
    videos: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)
    """By the request's names for them, and shaped (time, height, width, RGB)."""


@dataclass(frozen=True)
class RenderedImage:
    image: Image.Image


@dataclass(frozen=True)
class RenderedVideo:
    frames: NDArray[np.floating]
    """Shaped (time, height, width, RGB), from 0 to 1."""
    sound: Sound | None = None
    action: NDArray[np.float32] | None = None
    """Shaped (time, width)."""


Rendered = RenderedImage | RenderedVideo


class Generator(Protocol):
    @property
    def revision(self) -> str:
        """Of the checkpoint that is loaded."""

    async def render(
        self, request: GenerationRequest, seed: int, inputs: Inputs, note: Callable[[Event], None]
    ) -> Rendered:
        """Render one output. Cancelling stops the computation. Raises RenderFailed or EngineLost.

        The guardrails count as not run unless it notes that they did.
        """

    async def is_alive(self) -> bool: ...

    def shutdown(self) -> None: ...

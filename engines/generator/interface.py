"""What the gateway asks of a generator, and what it gets back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines.generator.channel import Channel
from engines.generator.engine_args import GeneratorArgs, methods_in
from engines.generator.request import GenerationRequest, Shape
from engines.media.sound import Sound

Guardrails = Literal["on", "required", "off"]
# The VAE takes a frame up to this size whole.
TILE_SIDE = 256
LOSSY_ATTENTION = ("SAGE_ATTN", "FASTVIDEO_VSA", "RAINFUSION_ATTN")
# Of host memory for each rank, for encoded prompts, references and controls.
CACHE_BYTES = 2**30
# The untiled VAE, for each pixel of one frame. A lone frame has no neighbours in time, and takes a quarter.
DECODER_BYTES_PER_PIXEL = 14_000


@dataclass(frozen=True)
class RenderBudget:
    """What is left of a GPU for one render, and what a render takes of it."""

    size: float
    per_pixel: float
    is_tiled: bool
    unsplit_per_pixel: float
    """Where sequence parallelism does not apply."""

    def for_request(self, request: GenerationRequest) -> "RenderBudget":
        return replace(self, per_pixel=self.unsplit_per_pixel) if len(request.controls) > 1 else self

    def holds(self, request: GenerationRequest) -> bool:
        return self.for_request(request).need(request.shape_on_gpu) <= self.size

    def need(self, render: Shape) -> float:
        decoder = 0 if self.is_tiled else DECODER_BYTES_PER_PIXEL / (4 if render.num_frames == 1 else 1)
        return render.width * render.height * (decoder + render.num_frames * self.per_pixel)

    def most_frames(self, width: int, height: int) -> int:
        left = self.size - self.need(Shape(width, height, 0))
        return max(0, int(left / (width * height * self.per_pixel)))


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
    untiled_budget: RenderBudget | None = None
    """Set where tiling is left to the plan."""

    def must_tile(self, request: GenerationRequest) -> bool:
        return self.untiled_budget is not None and not self.untiled_budget.holds(request)

    def runs_guardrails(self, asked: bool | None) -> bool:
        return self.guardrails == "required" or (self.guardrails == "on" and asked is not False)


@dataclass(frozen=True)
class Inputs:
    image: Image.Image | None = None
    videos: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)
    """By the request's names for them, and shaped (time, height, width, RGB)."""


@dataclass(frozen=True)
class RenderedVideo:
    frames: NDArray[np.floating]
    """Shaped (time, height, width, RGB), from 0 to 1."""
    sound: Sound | None = None
    action: NDArray[np.float32] | None = None
    """Shaped (time, width)."""


Rendered = Image.Image | RenderedVideo


class Generator(Protocol):
    revision: str
    """Of the checkpoint that is loaded."""
    adapter_revisions: dict[str, str]
    version: str
    """Of the engine."""

    async def render(self, request: GenerationRequest, seed: int, inputs: Inputs, channel: Channel) -> Rendered:
        """Render one output. Cancelling stops the computation. Raises RenderFailed or EngineLost.

        The guardrails count as not run unless an event says that they did.
        """

    async def act(self, request: GenerationRequest, inputs: Inputs, channel: Channel) -> NDArray[np.float32]:
        """The actions that `render` would give, with no video decoded."""

    def guard(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
        """Blocks. The frame as the guardrails let it be seen, if they do."""

    async def is_alive(self) -> bool: ...

    def shutdown(self) -> None: ...


def approximations(spec: GeneratorSpec, request: GenerationRequest | None = None) -> list[str]:
    """With no request, those that are on for every render."""
    args = GeneratorArgs.of(spec.arguments)
    formats = [spec.stored_format] if spec.stored_format else methods_in(args.quantization)
    has_tiles = request is None or max(request.width, request.height) > TILE_SIDE
    is_tiled = args.tiles or (request is not None and spec.must_tile(request))
    return [
        *["step_caching"] * args.caches_steps,
        *formats,
        *["approximate_attention"] * _approximates_attention(spec),
        *["vae_tiling"] * bool(is_tiled and has_tiles),
    ]


def _approximates_attention(spec: GeneratorSpec) -> bool:
    given = [spec.arguments.get(f"diffusion_attention_{name}") for name in ("backend", "config")]
    chosen = str(given if any(given) else os.environ.get("DIFFUSION_ATTENTION_BACKEND")).upper()
    # The CPU platform has one backend, whatever is asked for.
    return spec.on_gpu and any(name in chosen for name in LOSSY_ATTENTION)

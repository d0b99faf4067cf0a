"""How much of a card a generator needs, and the largest render that fits what it is given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from engines.hardware import Gpu
from engines.memory.activations import activations, step_cache
from engines.memory.footprints import GIB, GeneratorFootprint
from engines.memory.knobs import GeneratorKnobs
from engines.memory.reasoner import gib

PROCESS_BYTES = int(1.5 * GIB)
# The untiled VAE, for each pixel of one frame. A lone frame has no neighbours in time, and takes a quarter.
DECODER_BYTES_PER_PIXEL = 14_000
CLIP_BYTES_PER_PIXEL = 8
GUARDRAIL_WEIGHTS = int(2.2 * GIB)
# The face filter holds two float32 copies of the clip.
GUARDRAIL_BYTES_PER_PIXEL = 24


class Render(NamedTuple):
    width: int
    height: int
    frames: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height} x {self.frames} frames"


@dataclass(frozen=True)
class RenderRoom:
    """What is left of a card for one render, and what a render takes of it."""

    size: float
    per_pixel: float
    is_tiled: bool
    unsplit_per_pixel: float
    """Where sequence parallelism does not apply."""

    def need(self, render: Render) -> float:
        decoder = 0 if self.is_tiled else DECODER_BYTES_PER_PIXEL / (4 if render.frames == 1 else 1)
        return render.width * render.height * (decoder + render.frames * self.per_pixel)

    def most_frames(self, width: int, height: int) -> int:
        left = self.size - self.need(Render(width, height, 0))
        return max(0, int(left / (width * height * self.per_pixel)))


@dataclass(frozen=True)
class GeneratorFit:
    workers: list[tuple[int, ...]]
    """The devices of each."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Only those that the operator left unset."""
    room: RenderRoom | None = None
    reasons: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GeneratorAsk:
    name: str
    footprint: GeneratorFootprint
    renders: tuple[Render, ...]
    """Each of these must fit. The first is a video."""
    guardrails: bool
    arguments: Mapping[str, Any] = field(default_factory=dict)
    devices: tuple[int, ...] = ()
    replicas: int | None = None
    needs_comfort: bool = False

    @cached_property
    def knobs(self) -> GeneratorKnobs:
        return GeneratorKnobs.of(self.arguments)

    def least(self, _card: Gpu) -> float:
        return self._need(self._tiles(if_unset=not self.needs_comfort))

    def describe_least(self) -> str:
        is_tiled = self._tiles(if_unset=not self.needs_comfort)
        return f"about {gib(self._need(is_tiled))} ({self._parts(is_tiled)})"

    def fit(self, workers: list[tuple[int, ...]], allowance: float) -> GeneratorFit:
        is_tiled = self._tiles(if_unset=self._need(is_tiled=False) > allowance)
        room = self._room(allowance - self._resident, is_tiled)
        width, height, _ = self.renders[0]
        reasons = [
            f"It needs about {gib(self._need(is_tiled))} of its {gib(allowance)}: {self._parts(is_tiled)}.",
            f"At {width}x{height} there is room for {room.most_frames(width, height):,} frames.",
        ]
        if self.knobs.card_count > 1:
            reasons.append(f"That is on each of a worker's {self.knobs.card_count} cards.")
        if cache := step_cache(self.footprint, self.knobs, self.knobs.sequence_degree) * math.prod(self.renders[0]):
            reasons.append(f"The step cache takes {gib(cache)} of it.")
        if is_tiled == self._tiles(if_unset=False):
            return GeneratorFit(workers, {}, room, reasons)
        reasons.append(f"The VAE decodes in tiles, since it would need {gib(self._need(is_tiled=False))} otherwise.")
        return GeneratorFit(workers, {"vae_use_tiling": True}, room, reasons)

    def _tiles(self, *, if_unset: bool) -> bool:
        return if_unset if self.knobs.tiles is None else self.knobs.tiles

    def _need(self, is_tiled: bool) -> float:
        return self._resident + max(map(self._room(0, is_tiled).need, self.renders))

    def _room(self, size: float, is_tiled: bool) -> RenderRoom:
        return RenderRoom(size, self._per_pixel(self.knobs.sequence_degree), is_tiled, self._per_pixel(1))

    @property
    def _weights(self) -> float:
        scale = self.knobs.weight_scale(is_quantised=self.footprint.is_quantised)
        repeated = self.footprint.embedding * (self.knobs.tensor_parallel_size - 1)
        on_all_cards = self.footprint.transformer * scale + repeated
        return on_all_cards * self.knobs.resident_share + self.footprint.other_weights

    @property
    def _resident(self) -> float:
        return PROCESS_BYTES + self._weights + GUARDRAIL_WEIGHTS * self.guardrails

    def _per_pixel(self, sequence_degree: int) -> float:
        denoising = sum(part(self.footprint, self.knobs, sequence_degree) for part in (activations, step_cache))
        return denoising + CLIP_BYTES_PER_PIXEL + GUARDRAIL_BYTES_PER_PIXEL * self.guardrails

    def _parts(self, is_tiled: bool) -> str:
        guardrails = " with its guardrails" if self.guardrails else ""
        working = self._need(is_tiled) - self._weights
        return f"{gib(self._weights)} of weights, and {gib(working)} to render {self.renders[0]}{guardrails}"

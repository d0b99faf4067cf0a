"""How much of a GPU and of the host a generator needs, and the largest render that fits what it is given."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from engines.base.gpus import BFLOAT16_CAPABILITY, Gpu
from engines.generator.budget import RenderBudget, RenderSize
from engines.generator.engine_args import GeneratorArgs, methods_in
from engines.memory.activations import activations, step_cache
from engines.memory.footprints import GIB, GeneratorFootprint, gib
from engines.memory.host import HostNeed, worker_need
from engines.memory.savings import NO_SAVING, OFFLOAD_ARGUMENTS, Saving, cost_of, sets_offload

PROCESS_BYTES = int(1.5 * GIB)
VIDEO_BYTES_PER_PIXEL = 8
# Qwen3Guard in 16 bits, and the face detector with one frame's activations.
GUARDRAIL_WEIGHTS = int(1.75 * GIB)
# The face filter holds two float32 copies of the video, once the transformer has let go of its activations.
GUARDRAIL_BYTES_PER_PIXEL = 24


@dataclass(frozen=True)
class GeneratorFit:
    workers: list[tuple[int, ...]]
    """The devices of each."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Only those that the operator left unset."""
    budget: RenderBudget | None = None
    reasons: list[str] = field(default_factory=list)
    saving: Saving = NO_SAVING
    untiled_budget: RenderBudget | None = None
    """Set where tiling is left to the plan: only a render that this does not hold is tiled."""
    host: HostNeed = field(default_factory=HostNeed)
    """Of each worker."""


@dataclass(frozen=True)
class GeneratorAsk:
    name: str
    footprint: GeneratorFootprint
    renders: tuple[RenderSize, ...]
    """Each of these must fit. The first is a video."""
    guardrails: bool
    arguments: Mapping[str, Any] = field(default_factory=dict)
    devices: tuple[int, ...] = ()
    replicas: int | None = None
    most_saving: Saving = NO_SAVING

    @cached_property
    def knobs(self) -> GeneratorArgs:
        return GeneratorArgs.of(self.arguments)

    def unsupported_by(self, gpu: Gpu) -> str | None:
        if gpu.is_older_than(BFLOAT16_CAPABILITY) and "dtype" not in self.arguments:
            return "a GPU with bfloat16 (Ampere or newer)"
        return None

    def least(self, gpu: Gpu) -> float:
        return min(sizing.need for sizing in self._sizings(gpu))

    def describe_least(self, gpu: Gpu) -> str:
        sizing = min(self._sizings(gpu), key=lambda sizing: sizing.need)
        even = " even with offload" * bool(sizing.saving.offload)
        return f"about {gib(sizing.need)}{even} ({sizing.parts})"

    def fit(self, workers: list[tuple[int, ...]], gpu: Gpu, allowance: float) -> GeneratorFit:
        sizings = self._sizings(gpu)
        smallest = min(sizings, key=lambda sizing: sizing.need)
        sizing = next((sizing for sizing in sizings if sizing.need <= allowance), smallest)
        budget = sizing.budget(allowance, is_tiled=self.knobs.tiles is not False)
        untiled = sizing.budget(allowance, is_tiled=False) if self.knobs.tiles is None else None
        offloaded = sizing.transformer if sizing.knobs.offload else 0
        return GeneratorFit(
            workers,
            sizing.saving.arguments,
            budget,
            list(self._reasons(sizing, allowance, budget, untiled)),
            sizing.saving,
            untiled,
            worker_need(self.knobs, self.renders[0], offloaded, guardrails=self.guardrails),
        )

    def _reasons(
        self, sizing: "_Sizing", size: float, budget: RenderBudget, untiled: RenderBudget | None
    ) -> Iterator[str]:
        width, height, _ = video = self.renders[0]
        yield f"It needs about {gib(sizing.need)} of its {gib(size)}: {sizing.parts}."
        most, whole = budget.most_frames(width, height), untiled.most_frames(width, height) if untiled else None
        if whole is None:
            yield f"At {width}x{height} there is room for {most:,} frames."
        elif whole:
            yield f"At {width}x{height} there is room for {whole:,} frames, and for {most:,} with lossy VAE tiling."
        else:
            yield f"At {width}x{height} there is room for {most:,} frames, all with lossy VAE tiling."
        if self.knobs.gpu_count > 1:
            yield f"That is on each of a worker's {self.knobs.gpu_count} GPUs."
        if cache := step_cache(self.footprint, self.knobs, self.knobs.sequence_degree) * math.prod(video):
            yield f"The step cache takes {gib(cache)} of it."
        if sizing.knobs.offload:
            yield cost_of(sizing.knobs.offload, sizing.transformer)

    def _sizings(self, gpu: Gpu) -> list["_Sizing"]:
        return [_Sizing(self, saving) for saving in self.most_saving.with_cheaper() if self._allows(saving, gpu)]

    def _allows(self, saving: Saving, gpu: Gpu) -> bool:
        if saving.offload is None:
            return True
        knobs = self.knobs
        # No run of offload beside these accelerators is published, so that is left to the operator.
        is_plain = knobs.gpu_count == 1 and not (knobs.caches_steps or methods_in(knobs.quantization))
        is_unset = not sets_offload(self.arguments) and self.arguments.get(OFFLOAD_ARGUMENTS[saving.offload]) is None
        return is_plain and is_unset and not self.footprint.is_quantised and not gpu.shares_host_memory


class _Sizing:
    """A generator under one saving."""

    def __init__(self, ask: GeneratorAsk, saving: Saving) -> None:
        self._ask = ask
        self.saving = saving = saving._replace(tiles=saving.tiles and ask.knobs.tiles is None)
        self.knobs = knobs = ask.knobs.model_copy(update=saving.arguments)
        footprint = ask.footprint
        self.transformer = footprint.transformer * knobs.weight_scale(is_quantised=footprint.is_quantised)
        on_all_gpus = self.transformer + footprint.embedding * (knobs.tensor_parallel_size - 1)
        self._weights = on_all_gpus * knobs.resident_share + footprint.other_weights
        self._resident = PROCESS_BYTES + self._weights + GUARDRAIL_WEIGHTS * ask.guardrails
        self.need = self._resident + max(
            map(self.budget(0, is_tiled=saving.tiles or bool(knobs.tiles)).need, ask.renders)
        )

    def budget(self, allowance: float, *, is_tiled: bool) -> RenderBudget:
        per_pixel = self._per_pixel(self.knobs.sequence_degree)
        return RenderBudget(allowance - self._resident, per_pixel, is_tiled, self._per_pixel(1))

    @property
    def parts(self) -> str:
        guardrails = " with its guardrails" if self._ask.guardrails else ""
        working = self.need - self._weights
        return f"{gib(self._weights)} of weights, and {gib(working)} to render {self._ask.renders[0]}{guardrails}"

    def _per_pixel(self, sequence_degree: int) -> float:
        denoising = sum(part(self._ask.footprint, self.knobs, sequence_degree) for part in (activations, step_cache))
        return VIDEO_BYTES_PER_PIXEL + max(denoising, GUARDRAIL_BYTES_PER_PIXEL * self._ask.guardrails)

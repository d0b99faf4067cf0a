"""How much of a GPU and of the host a generator needs, and the largest render that fits what it is given."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from engines.base.hardware import BFLOAT16_CAPABILITY, Gpu
from engines.generator.engine_args import CacheArgs, GeneratorArgs, methods_in
from engines.generator.interface import CACHE_BYTES, RenderBudget
from engines.generator.request import Shape
from engines.memory.footprints import BF16, GIB, GeneratorFootprint, HostNeed, engine_need, gib

PROCESS_BYTES = int(1.5 * GIB)
VIDEO_BYTES_PER_PIXEL = 8
# For each number in a latent token, which stands for 32 x 32 pixels of 4 frames.
LATENT_BYTES_PER_PIXEL = BF16 / 4096
# Qwen3Guard in 16 bits, and the face detector with one frame's activations.
GUARDRAIL_WEIGHTS = int(1.75 * GIB)
# The face filter holds two float32 copies of the video, once the transformer has let go of its activations.
GUARDRAIL_BYTES_PER_PIXEL = 24
GUIDED_PASSES = 2
# On the host, the face filter's way to and from the GPU makes several float32 copies of the video.
GUARDRAIL_HOST_BYTES, GUARDRAIL_HOST_VIDEOS = 6 * GIB, 4
FLOAT_BYTES_PER_PIXEL = 12
# torch rounds each pinned block up to a power of two, which for a layer of Edge or Nano adds up to this much.
PINNED_OVERHEAD = 1.4

Offload = Literal["towers", "layers"]
OFFLOAD_ARGUMENTS: dict[Offload, str] = {"towers": "enable_cpu_offload", "layers": "enable_layerwise_offload"}
# About what PCIe 4.0 x16 carries from pinned memory.
COPY_BYTES_PER_SECOND = 20e9


class Saving(NamedTuple):
    """A way to make a generator smaller."""

    offload: Offload | None = None
    tiles: bool = False
    """Whether even the default video is decoded in tiles, which is lossy."""

    @property
    def arguments(self) -> dict[str, Any]:
        return {OFFLOAD_ARGUMENTS[self.offload]: True} if self.offload else {}


NO_SAVING = Saving()
LOSSLESS_SAVINGS = (NO_SAVING, Saving("towers"), Saving("layers"))
# The first leaves the most room. The second is for a host that has no memory to offload into.
LAST_SAVINGS = (Saving("layers", tiles=True), Saving(tiles=True))
SAVINGS = (*LOSSLESS_SAVINGS, *LAST_SAVINGS)


@dataclass(frozen=True)
class GeneratorFit:
    workers: list[tuple[int, ...]]
    """The devices of each."""
    budget: RenderBudget | None = None
    reasons: list[str] = field(default_factory=list)
    saving: Saving = NO_SAVING
    untiled_budget: RenderBudget | None = None
    """Set where tiling is left to the plan: only a render that this does not hold is tiled."""
    host: HostNeed = field(default_factory=HostNeed)
    """Of each worker."""

    def smaller(self, given: Mapping[str, Any], *, on_gpu: bool) -> dict[str, Any]:
        """The arguments for one more try after the engine ran out of memory at start."""
        tiling = {"vae_use_tiling": True} if given.get("vae_use_tiling") is None else {}
        return tiling | (Saving("layers") if on_gpu and _may_offload(given, "layers") else self.saving).arguments


@dataclass(frozen=True)
class GeneratorDemand:
    """A model and what the operator has set for it."""

    role = "generator"
    name: str
    footprint: GeneratorFootprint
    renders: tuple[Shape, ...]
    """Each of these must fit. The first is a video."""
    guardrails: bool
    given: Mapping[str, Any]
    """The engine's arguments, as written. `args` has them parsed."""
    devices: tuple[int, ...] = ()
    replicas: int | None = None
    max_saving: Saving = NO_SAVING

    @cached_property
    def args(self) -> GeneratorArgs:
        return GeneratorArgs.of(self.given)

    def unsupported_by(self, gpu: Gpu) -> str | None:
        is_too_old = gpu.is_older_than(BFLOAT16_CAPABILITY) and "dtype" not in self.given
        return "a GPU with bfloat16 (Ampere or newer)" if is_too_old else None

    def minimum(self, gpu: Gpu) -> float:
        return min(sizing.need for sizing in self._sizings(gpu))

    def describe_minimum(self, gpu: Gpu) -> str:
        sizing = min(self._sizings(gpu), key=lambda sizing: sizing.need)
        even = " even with offload" * bool(sizing.saving.offload)
        return f"about {gib(sizing.need)}{even} ({sizing.parts})"

    def fit(self, workers: list[tuple[int, ...]], gpu: Gpu, allowance: float) -> GeneratorFit:
        sizings = self._sizings(gpu)
        smallest = min(sizings, key=lambda sizing: sizing.need)
        sizing = next((sizing for sizing in sizings if sizing.need <= allowance), smallest)
        budget = sizing.budget(allowance, is_tiled=self.args.tiles is not False)
        untiled = sizing.budget(allowance, is_tiled=False) if self.args.tiles is None else None
        reasons = [f"It needs about {gib(sizing.need)} of its {gib(allowance)}: {sizing.parts}."]
        reasons += self._reasons(sizing, budget, untiled)
        return GeneratorFit(workers, budget, reasons, sizing.saving, untiled, sizing.host)

    def _reasons(self, sizing: "_Sizing", budget: RenderBudget, untiled: RenderBudget | None) -> Iterator[str]:
        width, height, _ = video = self.renders[0]
        most, whole = budget.most_frames(width, height), untiled.most_frames(width, height) if untiled else None
        if whole is None:
            yield f"At {width}x{height} there is room for {most:,} frames."
        elif whole:
            yield f"At {width}x{height} there is room for {whole:,} frames, and for {most:,} with lossy VAE tiling."
        else:
            yield f"At {width}x{height} there is room for {most:,} frames, all with lossy VAE tiling."
        if self.args.gpu_count > 1:
            yield f"That is on each of a worker's {self.args.gpu_count} GPUs."
        if cache := sizing.step_cache(self.args.sequence_degree) * math.prod(video):
            yield f"The step cache takes {gib(cache)} of it."
        tower = sizing.transformer / 2
        seconds = tower / COPY_BYTES_PER_SECOND
        if sizing.args.offload == "towers":
            yield (
                f"It swaps its two towers of {gib(tower)} through host memory, which is lossless. "
                f"That adds about {4 * seconds:.1f} s to a render on PCIe 4.0."
            )
        elif sizing.args.offload:
            yield (
                f"Its layers wait in host memory, which is lossless. Copying takes {2 * seconds:.1f} s "
                "a step on PCIe 4.0: a long video's computation hides that, and an image's does not."
            )

    def _sizings(self, gpu: Gpu) -> list["_Sizing"]:
        """Cheapest first."""
        savings = SAVINGS[: SAVINGS.index(self.max_saving) + 1]
        return [_Sizing(self, saving) for saving in savings if not saving.offload or self._may_use(saving.offload, gpu)]

    def _may_use(self, offload: Offload, gpu: Gpu) -> bool:
        # No run of offload beside these accelerators is published, so that is left to the operator.
        is_plain = self.args.gpu_count == 1 and not (self.args.caches_steps or methods_in(self.args.quantization))
        is_possible = bool(self.max_saving.offload) and not (self.footprint.stored_format or gpu.shares_host_memory)
        return is_plain and is_possible and _may_offload(self.given, offload)


class _Sizing:
    """A generator under one saving."""

    def __init__(self, demand: GeneratorDemand, saving: Saving) -> None:
        self._demand = demand
        self.saving = saving = saving._replace(tiles=saving.tiles and demand.args.tiles is None)
        self.args = args = demand.args.model_copy(update=saving.arguments)
        footprint = demand.footprint
        self.transformer = footprint.transformer * args.weight_scale(is_quantised=bool(footprint.stored_format))
        on_all_gpus = self.transformer + footprint.embedding * (args.tensor_parallel_size - 1)
        self._weights = on_all_gpus * args.resident_share + footprint.other_weights
        self._resident = PROCESS_BYTES + self._weights + GUARDRAIL_WEIGHTS * demand.guardrails
        budget = self.budget(0, is_tiled=saving.tiles or bool(args.tiles))
        self.need = self._resident + max(map(budget.need, demand.renders))

    def budget(self, allowance: float, *, is_tiled: bool) -> RenderBudget:
        per_pixel = self._per_pixel(self.args.sequence_degree)
        return RenderBudget(allowance - self._resident, per_pixel, is_tiled, self._per_pixel(1))

    @property
    def host(self) -> HostNeed:
        args, video = self.args, FLOAT_BYTES_PER_PIXEL * math.prod(self._demand.renders[0])
        is_sharded = args.use_hsdp or args.enable_distributed_layerwise_offload
        copies = 1 if is_sharded else args.gpu_count // args.tensor_parallel_size
        offloaded = PINNED_OVERHEAD * self.transformer * copies if args.offload else 0
        guardrails = max(GUARDRAIL_HOST_BYTES, GUARDRAIL_HOST_VIDEOS * video) * self._demand.guardrails
        need = engine_need(1, args.gpu_count, offloaded=offloaded, video=video)
        return need._replace(guardrails=guardrails, caches=CACHE_BYTES * args.gpu_count)

    @property
    def parts(self) -> str:
        guardrails = " with its guardrails" if self._demand.guardrails else ""
        working = self.need - self._weights
        return f"{gib(self._weights)} of weights, and {gib(working)} to render {self._demand.renders[0]}{guardrails}"

    def step_cache(self, sequence_degree: int) -> float:
        """Copies of the hidden states: some for each pass that runs on the GPU, and one in the making."""
        if not self.args.caches_steps:
            return 0
        config, passes = self.args.cache_config or CacheArgs(), math.ceil(GUIDED_PASSES / self.args.cfg_parallel_size)
        one_copy = LATENT_BYTES_PER_PIXEL * self._demand.footprint.hidden
        if self.args.cache_backend == "sea_cache":
            # It stands outside the layers, where the sequence is whole.
            return one_copy * (1 + passes * (config.sea_residual_order + 1))
        copies = 2 + 2 * (config.taylorseer_order + 1) * config.enable_taylorseer
        return one_copy * (1 + passes * copies) / sequence_degree

    def _per_pixel(self, sequence_degree: int) -> float:
        """The bytes on one GPU for each pixel of each frame."""
        model = self._demand.footprint
        # Every GPU has the whole sequence before and after the layers, and all the width between two of them.
        inside_a_layer = (4 * model.hidden + 3 * model.intermediate) / self.args.tensor_parallel_size
        activations = 2 * model.hidden + (2 * model.hidden + inside_a_layer) / sequence_degree
        denoising = LATENT_BYTES_PER_PIXEL * activations + self.step_cache(sequence_degree)
        return VIDEO_BYTES_PER_PIXEL + max(denoising, GUARDRAIL_BYTES_PER_PIXEL * self._demand.guardrails)


def _may_offload(given: Mapping[str, Any], offload: Offload) -> bool:
    """Not if the operator has chosen an offload, or has ruled this one out."""
    is_chosen = any("offload" in name and value for name, value in given.items())
    return not is_chosen and given.get(OFFLOAD_ARGUMENTS[offload]) is None

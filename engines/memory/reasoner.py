"""How much of a GPU a reasoner needs, and the arguments that make it fit what it is given."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from engines.base.arguments import Amount, ContextLength, EngineArgs
from engines.base.hardware import OLDEST_CAPABILITY, Gpu
from engines.memory.footprints import GIB, HostNeed, ReasonerFootprint, engine_need, gib


class Tier(NamedTuple):
    """The limits that a reasoner runs with. A smaller GPU gets a lower tier."""

    context: int
    vision_tokens: int
    sequences: int


ShareOf = Callable[[Tier], float]
TIERS = (Tier(32768, 8192, 32), Tier(16384, 8192, 32), Tier(8192, 8192, 32), Tier(4096, 4096, 16), Tier(2048, 2048, 16))
# What vLLM counts against its share besides tensors, and what it takes beyond its share: the CUDA context and graphs.
INSIDE_SHARE = int(0.4 * GIB)
OUTSIDE_SHARE = GIB
# vLLM holds one block of the cache back, and rounds to blocks.
SPARE_TOKENS = 64
VLLM_SHARE = 0.92
LARGEST_SHARE = 0.90
# Shares are rounded down to three decimals, which must not cost a tier.
ROUNDING_SHARE = 0.001
# On GPUs below these sizes, these shares are reported to leave room for what the profile run misses.
CAUTIOUS_SHARES = ((20 * GIB, 0.72), (30 * GIB, 0.70))
# For a second try after the GPU was full.
LOWER_SHARE = 0.9


class ReasonerArgs(EngineArgs):
    """vLLM's arguments that bear on memory."""

    quantization: str | None = None
    gpu_memory_utilization: float | None = None
    max_model_len: ContextLength | None = None
    max_num_seqs: Amount | None = None
    max_num_batched_tokens: Amount | None = None
    kv_cache_dtype: str = "auto"
    kv_cache_memory_bytes: Amount | None = None
    cpu_offload_gb: Annotated[float, Field(ge=0)] = 0

    @property
    def gpu_count(self) -> int:
        return self.tensor_parallel_size * self.pipeline_parallel_size * self.data_parallel_size

    def weight_scale(self, *, is_quantised: bool) -> float:
        return 1 if is_quantised else self._scale_as(self.quantization)


@dataclass(frozen=True)
class ReasonerFit:
    arguments: dict[str, Any] = field(default_factory=dict)
    """Only those that the operator left unset."""
    vision_tokens: int | None = None
    size: int = 0
    """On each of its GPUs."""
    reasons: list[str] = field(default_factory=list)
    devices: tuple[int, ...] = ()
    host: HostNeed = field(default_factory=HostNeed)

    def smaller(
        self, given: Mapping[str, Any], context: int | None, min_share: ShareOf | None, *, keeps_vision: bool
    ) -> "ReasonerFit":
        """For one more try after vLLM ran out of memory at start.

        `context` is the model's own. `min_share` is given where the GPU, and not the share, was full.
        """
        # The tier stands in for vLLM's own defaults, which are not known before it has started.
        planned, usual = self.arguments, TIERS[1]
        length = planned.get("max_model_len")
        length = (length if isinstance(length, int) else min(usual.context, context or 4096)) // 2
        smaller = {"max_model_len": length, "max_num_seqs": max(1, planned.get("max_num_seqs", usual.sequences) // 2)}
        if "kv_cache_memory_bytes" in planned and "max_model_len" not in given:
            smaller["kv_cache_memory_bytes"] = int(planned["kv_cache_memory_bytes"] * 0.6)
        vision_tokens = self.vision_tokens if keeps_vision else (self.vision_tokens or usual.vision_tokens) // 2
        if min_share:
            share = planned.get("gpu_memory_utilization", VLLM_SHARE)
            needed = min_share(Tier(length, vision_tokens or length, smaller["max_num_seqs"]))
            smaller["gpu_memory_utilization"] = min(share, max(round(share * LOWER_SHARE, 3), needed))
        return ReasonerFit(planned | _unset(smaller, given), vision_tokens, devices=self.devices)


@dataclass(frozen=True)
class ReasonerDemand:
    """A model and what the operator has set for it."""

    role = "reasoner"
    name: str
    footprint: ReasonerFootprint
    given: Mapping[str, Any]
    """The engine's arguments, as written. `args` has them parsed."""
    vision_tokens: int | None = None
    devices: tuple[int, ...] = ()
    needs_margin: bool = False
    """It must have the longest context, with the margin of a cautious share. For choosing among default models."""
    min_tier: Tier = TIERS[-1]

    @cached_property
    def args(self) -> ReasonerArgs:
        return ReasonerArgs.of(self.given)

    def keeping_context(self, gpu: Gpu, size: float) -> "ReasonerDemand":
        """It gives up nothing that it would have alone in this much of the GPU."""
        share = self.args.gpu_memory_utilization
        return replace(self, min_tier=self._best_tier(share * gpu.total_bytes if share else size - OUTSIDE_SHARE))

    def unsupported_by(self, gpu: Gpu) -> str | None:
        return "a GPU that CUDA 13 supports (Turing or newer)" if gpu.is_older_than(OLDEST_CAPABILITY) else None

    def minimum(self, gpu: Gpu) -> float:
        tier = TIERS[0] if self.needs_margin else self.min_tier
        if share := self.args.gpu_memory_utilization:
            # The operator's share stands unless it is certain to fail.
            needed = self._need(tier) if self.needs_margin else self._weights + self._cache(tier)
            return share * gpu.total_bytes if needed <= share * gpu.total_bytes else math.inf
        if self.needs_margin and self._need(tier) > (_cautious_share(gpu) or 1) * gpu.total_bytes:
            return math.inf
        return self._need(tier) + OUTSIDE_SHARE

    def describe_minimum(self, _gpu: Gpu) -> str:
        tier, share = self._own(self.min_tier), self.args.gpu_memory_utilization
        limit = f", and has {share:g} of a GPU" if share else ""
        return f"about {gib(self._need(tier) + OUTSIDE_SHARE)} ({self._parts(tier)}){limit}"

    def fit(self, gpu: Gpu, allowance: float, *, is_alone: bool, beside_generator: bool) -> ReasonerFit:
        # Its processes are the front end and the core.
        host = engine_need(2, self.args.gpu_count, offloaded=self.args.cpu_offload_gb * GIB * self.args.gpu_count)
        fit = replace(self._fit(gpu, allowance, is_alone, beside_generator), host=host)
        if self._would_need_nvcc(gpu):
            fit.arguments["attention_backend"] = "TRITON_ATTN"
            fit.reasons.append("vLLM's own choice of attention for this GPU compiles with nvcc, and Triton's does not.")
        return fit

    def _would_need_nvcc(self, gpu: Gpu) -> bool:
        """vLLM takes FlashInfer on data-centre Blackwell, and for an FP8 cache on Ada and the other Blackwells."""
        table = self.given.get("attention_config")
        is_chosen = self.given.get("attention_backend") or (isinstance(table, dict) and "backend" in table)
        if is_chosen or not gpu.capability:
            return False
        has_fp8_cache = self.args.kv_cache_dtype.startswith("fp8")
        return gpu.capability[0] == 10 or (has_fp8_cache and gpu.capability >= (8, 9) and gpu.capability[0] != 9)

    def _fit(self, gpu: Gpu, allowance: float, is_alone: bool, beside_generator: bool) -> ReasonerFit:
        given = self.args.gpu_memory_utilization
        if is_alone and self._holds_vllm_defaults(gpu):
            reason = f"The GPU is roomy for {gib(self._weights)} of weights, so vLLM keeps its defaults."
            return ReasonerFit({}, self.vision_tokens, int((given or VLLM_SHARE) * gpu.total_bytes), [reason])
        share, reasons = (given, []) if given else self._share(gpu, allowance, is_alone, beside_generator)
        size = share * gpu.total_bytes
        unrounded = size + ROUNDING_SHARE * gpu.total_bytes
        tier = self._best_tier(unrounded)
        need = self._need(tier)
        arguments: dict[str, Any] = {
            "gpu_memory_utilization": share,
            "max_model_len": tier.context if tier.context < self.footprint.context else "auto",
            "max_num_seqs": min(tier.sequences, self.args.max_num_batched_tokens or tier.sequences),
        }
        if beside_generator and not given:
            # On a restart, vLLM's profile run would count a running render's memory as its own.
            arguments["kv_cache_memory_bytes"] = int(self._cache(tier) + max(0, size - need))
        shown = need if size < need <= unrounded else size
        reasons.insert(0, f"It needs about {gib(need)} of its {gib(shown)}: {self._parts(tier)}.")
        return ReasonerFit(_unset(arguments, self.given), tier.vision_tokens, int(size + OUTSIDE_SHARE), reasons)

    def _share(self, gpu: Gpu, allowance: float, is_alone: bool, beside_generator: bool) -> tuple[float, list[str]]:
        size = min(allowance - OUTSIDE_SHARE, LARGEST_SHARE * gpu.total_bytes)
        if beside_generator:
            size = min(size, self._need(TIERS[0]) + self._cache(TIERS[0]))
        share = max(math.floor(1000 * size / gpu.total_bytes), 1) / 1000
        cautious = _cautious_share(gpu)
        if is_alone and cautious and cautious < share and self._need(TIERS[-1]) <= cautious * gpu.total_bytes:
            reason = f"A share of {cautious:g} is reported to work on a GPU of this size."
            context, longer = (self._best_tier(part * gpu.total_bytes).context for part in (cautious, share))
            if longer > context:
                reason += f" --gpu-memory-utilization {share:g} would hold {longer:,} tokens, with less margin."
            return cautious, [reason]
        return share, []

    def _holds_vllm_defaults(self, gpu: Gpu) -> bool:
        share = self.args.gpu_memory_utilization or VLLM_SHARE
        is_large = gpu.total_bytes >= 70 * GIB
        defaults = Tier(TIERS[0].context, self.footprint.unbounded_vision_tokens, 1024 if is_large else 256)
        needed = self._weights + self._cache(defaults) + self._working(defaults, 8192 if is_large else 2048)
        return not _cautious_share(gpu) and needed <= share * gpu.total_bytes <= gpu.free_bytes - OUTSIDE_SHARE

    def min_share(self, gpu: Gpu, tier: Tier) -> float:
        return math.ceil(1000 * self._need(tier) / gpu.total_bytes) / 1000

    def _best_tier(self, size: float) -> Tier:
        return self._own(next((tier for tier in TIERS if self._need(tier) <= size), TIERS[-1]))

    def _own(self, tier: Tier) -> Tier:
        """With what the operator has set in place of the tier's values."""
        given, cache = self.args.max_model_len, self.args.kv_cache_memory_bytes
        cached = max(1, int(cache / self._cache_per_token) - SPARE_TOKENS) if cache else tier.context
        context = given if isinstance(given, int) else min(tier.context, self.footprint.context, cached)
        vision_tokens = self.vision_tokens or min(tier.vision_tokens, context)
        return Tier(context, vision_tokens, self.args.max_num_seqs or tier.sequences)

    def _need(self, tier: Tier) -> float:
        return self._weights + self._cache(tier) + self._working(self._own(tier))

    @property
    def _weights(self) -> float:
        args = self.args
        whole = self.footprint.weights * args.weight_scale(is_quantised=self.footprint.is_quantised)
        return max(0, whole / (args.tensor_parallel_size * args.pipeline_parallel_size) - args.cpu_offload_gb * GIB)

    @property
    def _cache_per_token(self) -> float:
        args = self.args
        shards = min(args.tensor_parallel_size, self.footprint.kv_heads) * args.pipeline_parallel_size
        scale = 0.5 if "8" in args.kv_cache_dtype else 2 if args.dtype in ("float32", "float") else 1
        return self.footprint.kv_per_token * scale / shards

    def _cache(self, tier: Tier) -> float:
        return self.args.kv_cache_memory_bytes or (self._own(tier).context + SPARE_TOKENS) * self._cache_per_token

    def _working(self, tier: Tier, batch_tokens: int = 2048) -> float:
        batch_tokens = self.args.max_num_batched_tokens or batch_tokens
        return (
            INSIDE_SHARE
            + max(self.vision_tokens or tier.vision_tokens, batch_tokens) * self.footprint.per_vision_token
            + batch_tokens * self.footprint.per_batch_token
            + (self.args.max_num_seqs or tier.sequences) * self.footprint.per_sequence
        )

    def _parts(self, tier: Tier) -> str:
        cache = f"{gib(self._cache(tier))} of KV cache for {tier.context:,} tokens"
        return f"{gib(self._weights)} of weights, {cache}, and {gib(self._working(tier))} to work in"


def _unset(arguments: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if given.get(name) is None}


def _cautious_share(gpu: Gpu) -> float | None:
    return next((share for below, share in CAUTIOUS_SHARES if gpu.total_bytes < below), None)

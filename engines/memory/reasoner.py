"""How much of a GPU a reasoner needs, and the arguments that make it fit what it is given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from engines.base.gpus import OLDEST_CAPABILITY, Gpu
from engines.memory.footprints import GIB, ReasonerFootprint, gib
from engines.memory.host import HostNeed, reasoner_need
from engines.reasoner.engine_args import ReasonerArgs


class Rung(NamedTuple):
    context: int
    vision_tokens: int
    sequences: int


RUNGS = (Rung(32768, 8192, 32), Rung(16384, 8192, 32), Rung(8192, 8192, 32), Rung(4096, 4096, 16), Rung(2048, 2048, 16))
# What vLLM counts against its share besides tensors, and what it takes beyond its share: the CUDA context and graphs.
INSIDE_SHARE = int(0.4 * GIB)
OUTSIDE_SHARE = GIB
# vLLM holds one block of the cache back, and rounds to blocks.
SPARE_TOKENS = 64
VLLM_SHARE = 0.92
LARGEST_SHARE = 0.90
# Shares are rounded down to three decimals, which must not cost a rung.
ROUNDING_SHARE = 0.001
# On GPUs below these sizes, these shares are reported to leave room for what the profile run misses.
CAUTIOUS_SHARES = ((20 * GIB, 0.72), (30 * GIB, 0.70))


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


@dataclass(frozen=True)
class ReasonerAsk:
    name: str
    footprint: ReasonerFootprint
    arguments: Mapping[str, Any] = field(default_factory=dict)
    vision_tokens: int | None = None
    devices: tuple[int, ...] = ()
    needs_comfort: bool = False
    """It must have the longest context, with the margin of a cautious share. For choosing among default models."""
    least_rung: Rung = RUNGS[-1]

    @cached_property
    def knobs(self) -> ReasonerArgs:
        return ReasonerArgs.of(self.arguments)

    def keeping_context(self, gpu: Gpu, room: float) -> "ReasonerAsk":
        """It gives up nothing that it would have alone in this much of the GPU."""
        share = self.knobs.gpu_memory_utilization
        return replace(self, least_rung=self._best_rung(share * gpu.total_bytes if share else room - OUTSIDE_SHARE))

    def unsupported_by(self, gpu: Gpu) -> str | None:
        return "a GPU that CUDA 13 supports (Turing or newer)" if gpu.is_older_than(OLDEST_CAPABILITY) else None

    def least(self, gpu: Gpu) -> float:
        rung = RUNGS[0] if self.needs_comfort else self.least_rung
        if share := self.knobs.gpu_memory_utilization:
            # The operator's share stands unless it is certain to fail.
            needed = self._need(rung) if self.needs_comfort else self._weights + self._cache(rung)
            return share * gpu.total_bytes if needed <= share * gpu.total_bytes else math.inf
        if self.needs_comfort and self._need(rung) > (_cautious_share(gpu) or 1) * gpu.total_bytes:
            return math.inf
        return self._need(rung) + OUTSIDE_SHARE

    def describe_least(self, _gpu: Gpu) -> str:
        rung = self._own(self.least_rung)
        limit = self.knobs.gpu_memory_utilization
        return f"about {gib(self._need(rung) + OUTSIDE_SHARE)} ({self._parts(rung)})" + (
            f", and has {limit:g} of a GPU" if limit else ""
        )

    def fit(self, gpu: Gpu, allowance: float, *, is_alone: bool, beside_generator: bool) -> ReasonerFit:
        fit = replace(self._fit(gpu, allowance, is_alone, beside_generator), host=reasoner_need(self.knobs))
        if not self._would_need_nvcc(gpu):
            return fit
        reason = "vLLM's own choice of attention for this GPU compiles with nvcc, and Triton's does not."
        return replace(
            fit, arguments=fit.arguments | {"attention_backend": "TRITON_ATTN"}, reasons=[*fit.reasons, reason]
        )

    def _would_need_nvcc(self, gpu: Gpu) -> bool:
        """vLLM takes FlashInfer on data-centre Blackwell, and for an FP8 cache on Ada and the other Blackwells."""
        table = self.arguments.get("attention_config")
        if (
            not gpu.capability
            or self.arguments.get("attention_backend")
            or (isinstance(table, dict) and "backend" in table)
        ):
            return False
        has_fp8_cache = self.knobs.kv_cache_dtype.startswith("fp8")
        return gpu.capability[0] == 10 or (has_fp8_cache and gpu.capability >= (8, 9) and gpu.capability[0] != 9)

    def _fit(self, gpu: Gpu, allowance: float, is_alone: bool, beside_generator: bool) -> ReasonerFit:
        given = self.knobs.gpu_memory_utilization
        if is_alone and self._is_roomy(gpu):
            reason = f"The GPU is roomy for {gib(self._weights)} of weights, so vLLM keeps its defaults."
            return ReasonerFit({}, self.vision_tokens, int((given or VLLM_SHARE) * gpu.total_bytes), [reason])
        share, reason = (given, "") if given else self._share(gpu, allowance, is_alone, beside_generator)
        size = share * gpu.total_bytes
        unrounded = size + ROUNDING_SHARE * gpu.total_bytes
        rung = self._best_rung(unrounded)
        need = self._need(rung)
        arguments: dict[str, Any] = {
            "gpu_memory_utilization": share,
            "max_model_len": rung.context if rung.context < self.footprint.context else "auto",
            "max_num_seqs": min(rung.sequences, self.knobs.max_num_batched_tokens or rung.sequences),
        }
        if beside_generator and not given:
            # On a restart, vLLM's profile run would count a running render's memory as its own.
            arguments["kv_cache_memory_bytes"] = int(self._cache(rung) + max(0, size - need))
        shown = need if size < need <= unrounded else size
        reasons = [f"It needs about {gib(need)} of its {gib(shown)}: {self._parts(rung)}.", reason]
        unset = {name: value for name, value in arguments.items() if self.arguments.get(name) is None}
        return ReasonerFit(unset, rung.vision_tokens, int(size + OUTSIDE_SHARE), list(filter(None, reasons)))

    def _share(self, gpu: Gpu, allowance: float, is_alone: bool, beside_generator: bool) -> tuple[float, str]:
        size = min(allowance - OUTSIDE_SHARE, LARGEST_SHARE * gpu.total_bytes)
        if beside_generator:
            size = min(size, self._need(RUNGS[0]) + self._cache(RUNGS[0]))
        share = max(math.floor(1000 * size / gpu.total_bytes), 1) / 1000
        cautious = _cautious_share(gpu)
        if is_alone and cautious and cautious < share and self._need(RUNGS[-1]) <= cautious * gpu.total_bytes:
            reason = f"A share of {cautious:g} is reported to work on a GPU of this size."
            context, longer = (self._best_rung(part * gpu.total_bytes).context for part in (cautious, share))
            if longer > context:
                reason += f" --gpu-memory-utilization {share:g} would hold {longer:,} tokens, with less margin."
            return cautious, reason
        return share, ""

    def _is_roomy(self, gpu: Gpu) -> bool:
        share = self.knobs.gpu_memory_utilization or VLLM_SHARE
        is_large = gpu.total_bytes >= 70 * GIB
        defaults = Rung(RUNGS[0].context, self.footprint.unbounded_vision_tokens, 1024 if is_large else 256)
        needed = self._weights + self._cache(defaults) + self._working(defaults, 8192 if is_large else 2048)
        return not _cautious_share(gpu) and needed <= share * gpu.total_bytes <= gpu.free_bytes - OUTSIDE_SHARE

    def least_share(self, gpu: Gpu, rung: Rung) -> float:
        return math.ceil(1000 * self._need(rung) / gpu.total_bytes) / 1000

    def _best_rung(self, size: float) -> Rung:
        return self._own(next((rung for rung in RUNGS if self._need(rung) <= size), RUNGS[-1]))

    def _own(self, rung: Rung) -> Rung:
        """With what the operator has set in place of the rung's values."""
        given = self.knobs.max_model_len
        context = given if isinstance(given, int) else min(rung.context, self.footprint.context, self._cached_tokens)
        vision_tokens = self.vision_tokens or min(rung.vision_tokens, context)
        return Rung(context, vision_tokens, self.knobs.max_num_seqs or rung.sequences)

    def _need(self, rung: Rung) -> float:
        return self._weights + self._cache(rung) + self._working(self._own(rung))

    @property
    def _weights(self) -> float:
        knobs = self.knobs
        whole = self.footprint.weights * knobs.weight_scale(is_quantised=self.footprint.is_quantised)
        return max(0, whole / (knobs.tensor_parallel_size * knobs.pipeline_parallel_size) - knobs.cpu_offload_gb * GIB)

    @property
    def _cache_per_token(self) -> float:
        knobs = self.knobs
        shards = min(knobs.tensor_parallel_size, self.footprint.kv_heads) * knobs.pipeline_parallel_size
        scale = 0.5 if "8" in knobs.kv_cache_dtype else 2 if knobs.dtype in ("float32", "float") else 1
        return self.footprint.kv_per_token * scale / shards

    @property
    def _cached_tokens(self) -> int:
        """The most that a cache of the operator's size holds."""
        given = self.knobs.kv_cache_memory_bytes
        return max(1, int(given / self._cache_per_token) - SPARE_TOKENS) if given else self.footprint.context

    def _cache(self, rung: Rung) -> float:
        return self.knobs.kv_cache_memory_bytes or (self._own(rung).context + SPARE_TOKENS) * self._cache_per_token

    def _working(self, rung: Rung, batch_tokens: int = 2048) -> float:
        batch_tokens = self.knobs.max_num_batched_tokens or batch_tokens
        return (
            INSIDE_SHARE
            + max(self.vision_tokens or rung.vision_tokens, batch_tokens) * self.footprint.per_vision_token
            + batch_tokens * self.footprint.per_batch_token
            + (self.knobs.max_num_seqs or rung.sequences) * self.footprint.per_sequence
        )

    def _parts(self, rung: Rung) -> str:
        return (
            f"{gib(self._weights)} of weights, {gib(self._cache(rung))} of KV cache for {rung.context:,} tokens, "
            f"and {gib(self._working(rung))} to work in"
        )


def _cautious_share(gpu: Gpu) -> float | None:
    return next((share for below, share in CAUTIOUS_SHARES if gpu.total_bytes < below), None)

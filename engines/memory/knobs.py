"""The engine arguments that bear on memory, read from all that an operator has set."""

import re
from collections.abc import Mapping
from decimal import Decimal
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engines.errors import InvalidInput
from engines.generator.quantisation import by_tower
from engines.validation import validate


def _with_suffix(value: Any) -> Any:
    """As vLLM reads them: 8k is 8,000 and 8K is 8,192."""
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgKMG])", value.strip())):
        return int(Decimal(found[1]) * (1000 if found[2].islower() else 1024) ** ("kmg".index(found[2].lower()) + 1))
    return value


def _auto(value: Any) -> Any:
    return "auto" if str(value).strip().lower() in ("auto", "-1") else value


Amount = Annotated[int, Field(ge=1, le=2**50), BeforeValidator(_with_suffix)]
ContextLength = Annotated[Amount | Literal["auto"], BeforeValidator(_auto)]
Degree = Annotated[int, Field(ge=1, le=1024)]
# What loading in this format leaves of 16-bit weights. Embeddings and norms stay as they are.
QUANTISED_SHARE = {"bitsandbytes": 0.35}
EIGHT_BIT_SHARE = 0.55
# What each kind of offload leaves of the transformer on the card, fitted to the peaks in docs/memory.md.
RESIDENT_SHARE = {"layers": 0.15, "towers": 0.6, None: 1}
GENERATOR_SYNONYMS = {
    "usp": "ulysses_degree",
    "ring": "ring_degree",
    "quantization_config": "quantization",
    "diffusion_quantization_config": "quantization",
}


class _Knobs(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())

    dtype: str = "auto"
    tensor_parallel_size: Degree = 1
    pipeline_parallel_size: Degree = 1
    data_parallel_size: Degree = 1

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return validate(cls, {name: value for name, value in arguments.items() if value is not None})

    def _scale_as(self, method: str | None) -> float:
        if method:
            return QUANTISED_SHARE.get(method, EIGHT_BIT_SHARE)
        return 2 if self.dtype in ("float32", "float") else 1


class ReasonerKnobs(_Knobs):
    quantization: str | None = None
    gpu_memory_utilization: float | None = None
    max_model_len: ContextLength | None = None
    max_num_seqs: Amount | None = None
    max_num_batched_tokens: Amount | None = None
    kv_cache_dtype: str = "auto"
    kv_cache_memory_bytes: Amount | None = None
    cpu_offload_gb: Annotated[float, Field(ge=0)] = 0

    @property
    def card_count(self) -> int:
        return self.tensor_parallel_size * self.pipeline_parallel_size * self.data_parallel_size

    def weight_scale(self, *, is_quantised: bool) -> float:
        return 1 if is_quantised else self._scale_as(self.quantization)


class CacheKnobs(BaseModel):
    sea_residual_order: Annotated[int, Field(ge=0)] = 1
    enable_taylorseer: bool = False
    taylorseer_order: Annotated[int, Field(ge=0)] = 1


class GeneratorKnobs(_Knobs):
    quantization: str | dict[str, Any] | None = None
    cache_backend: str = "none"
    cache_config: CacheKnobs | None = None
    diffusion_kv_cache_dtype: str | None = None
    num_gpus: Degree = 1
    ulysses_degree: Degree = 1
    ulysses_mode: str = "strict"
    ring_degree: Degree = 1
    allgather_degree: Degree = 1
    cfg_parallel_size: Degree = 1
    use_hsdp: bool = False
    hsdp_shard_size: int = -1
    hsdp_replicate_size: Degree = 1
    enable_cpu_offload: bool | None = None
    enable_layerwise_offload: bool | None = None
    enable_distributed_layerwise_offload: bool = False
    diffusion_offload_config: dict[str, Any] = {}
    vae_use_tiling: bool | None = None
    vae_patch_parallel_size: Degree = 1

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        named: dict[str, Any] = {}
        for spelling, value in arguments.items():
            name = GENERATOR_SYNONYMS.get(spelling, spelling)
            if value is not None and named.setdefault(name, value) != value:
                raise InvalidInput(spelling, f"it is another name for {name}, which is set too. Remove one.")
        return super().of(named)

    @property
    def caches_steps(self) -> bool:
        return self.cache_backend != "none"

    @property
    def tiles(self) -> bool | None:
        """None where it is left to the plan."""
        return self.vae_patch_parallel_size > 1 or self.vae_use_tiling

    @property
    def offload(self) -> Literal["layers", "towers"] | None:
        by_layer = self.enable_layerwise_offload or self.enable_distributed_layerwise_offload
        if by_layer or self.diffusion_offload_config.get("mode") == "layer":
            return "layers"
        return "towers" if self.enable_cpu_offload else None

    @property
    def sequence_degree(self) -> int:
        return max(self.ulysses_degree * self.ring_degree, self.allgather_degree)

    @property
    def cards_at_work(self) -> int:
        """Those that share the computation of one render."""
        return self.tensor_parallel_size * self.sequence_degree * self.cfg_parallel_size

    @property
    def card_count(self) -> int:
        sharded = self.hsdp_shard_size * self.hsdp_replicate_size if self.use_hsdp else 1
        return max(self.cards_at_work * self.pipeline_parallel_size * self.data_parallel_size, sharded, self.num_gpus)

    @property
    def resident_share(self) -> float:
        """How much of the transformer lies on one card at a time."""
        shards = max(1, self.card_count // self.hsdp_replicate_size) if self.use_hsdp else self.tensor_parallel_size
        return RESIDENT_SHARE[self.offload] / shards

    def weight_scale(self, *, is_quantised: bool) -> float:
        """The two towers are of one size."""
        return 1 if is_quantised else fmean(map(self._scale_as, by_tower(self.quantization)))

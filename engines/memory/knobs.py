"""The engine arguments that bear on memory, read from all that an operator has set."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engines.validation import validate


def _with_suffix(value: Any) -> Any:
    """As vLLM reads them: 8k is 8,000 and 8K is 8,192."""
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgKMG])", value.strip())):
        return int(float(found[1]) * (1000 if found[2].islower() else 1024) ** ("kmg".index(found[2].lower()) + 1))
    return value


def _auto(value: Any) -> Any:
    return "auto" if str(value).strip().lower() in ("auto", "-1") else value


Amount = Annotated[int, Field(ge=1, le=2**50), BeforeValidator(_with_suffix)]
ContextLength = Annotated[Amount | Literal["auto"], BeforeValidator(_auto)]
Degree = Annotated[int, Field(ge=1, le=1024)]
# What loading in this format leaves of 16-bit weights. Embeddings and norms stay as they are.
QUANTISED_SHARE = {"bitsandbytes": 0.35}
EIGHT_BIT_SHARE = 0.55


class _Knobs(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())

    dtype: str = "auto"
    quantization: str | None = None
    tensor_parallel_size: Degree = 1
    pipeline_parallel_size: Degree = 1
    data_parallel_size: Degree = 1

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return validate(cls, {name: value for name, value in arguments.items() if value is not None})

    def weight_scale(self, *, is_quantised: bool) -> float:
        if is_quantised:
            return 1
        if self.quantization:
            return QUANTISED_SHARE.get(self.quantization, EIGHT_BIT_SHARE)
        return 2 if self.dtype in ("float32", "float") else 1


class ReasonerKnobs(_Knobs):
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


class GeneratorKnobs(_Knobs):
    num_gpus: Degree = 1
    ulysses_degree: Degree = 1
    ring_degree: Degree = 1
    allgather_degree: Degree = 1
    cfg_parallel_size: Degree = 1
    use_hsdp: bool = False
    hsdp_shard_size: int = -1
    hsdp_replicate_size: Degree = 1
    enable_cpu_offload: bool | None = None
    enable_layerwise_offload: bool | None = None
    enable_distributed_layerwise_offload: bool = False
    vae_use_tiling: bool | None = None
    vae_patch_parallel_size: Degree = 1

    @property
    def card_count(self) -> int:
        sequence = max(self.ulysses_degree * self.ring_degree, self.allgather_degree)
        split = self.tensor_parallel_size * self.pipeline_parallel_size * self.data_parallel_size
        sharded = self.hsdp_shard_size * self.hsdp_replicate_size if self.use_hsdp else 1
        return max(split * sequence * self.cfg_parallel_size, sharded, self.num_gpus)

    @property
    def resident_share(self) -> float:
        """How much of the transformer lies on one card at a time."""
        shards = self.card_count // self.hsdp_replicate_size if self.use_hsdp else self.tensor_parallel_size
        if self.enable_layerwise_offload or self.enable_distributed_layerwise_offload:
            return 0.35 / shards
        return (0.55 if self.enable_cpu_offload else 1) / shards

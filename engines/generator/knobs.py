"""vLLM-Omni's arguments that bear on memory."""

from collections.abc import Mapping
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from engines.base.errors import InvalidInput
from engines.base.knobs import Degree, Knobs
from engines.generator.quantisation import by_tower

# What each kind of offload leaves of the transformer on the GPU, fitted to the peaks in docs/memory.md.
RESIDENT_SHARE = {"layers": 0.15, "towers": 0.6, None: 1}
GENERATOR_SYNONYMS = {
    "usp": "ulysses_degree",
    "ring": "ring_degree",
    "quantization_config": "quantization",
    "diffusion_quantization_config": "quantization",
}


class CacheKnobs(BaseModel):
    sea_residual_order: Annotated[int, Field(ge=0)] = 1
    enable_taylorseer: bool = False
    taylorseer_order: Annotated[int, Field(ge=0)] = 1


class GeneratorKnobs(Knobs):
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
    def gpus_at_work(self) -> int:
        """Those that share the computation of one render."""
        return self.tensor_parallel_size * self.sequence_degree * self.cfg_parallel_size

    @property
    def gpu_count(self) -> int:
        sharded = self.hsdp_shard_size * self.hsdp_replicate_size if self.use_hsdp else 1
        return max(self.gpus_at_work * self.pipeline_parallel_size * self.data_parallel_size, sharded, self.num_gpus)

    @property
    def resident_share(self) -> float:
        """How much of the transformer lies on one GPU at a time."""
        shards = max(1, self.gpu_count // self.hsdp_replicate_size) if self.use_hsdp else self.tensor_parallel_size
        return RESIDENT_SHARE[self.offload] / shards

    def weight_scale(self, *, is_quantised: bool) -> float:
        """The two towers are of one size."""
        return 1 if is_quantised else fmean(map(self._scale_as, by_tower(self.quantization)))

"""vLLM-Omni's arguments that bear on memory. A quantisation is a method, a table with one, or a table of components."""

from collections.abc import Mapping
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from engines.base.arguments import Degree, EngineArgs
from engines.base.errors import InvalidInput

# What each kind of offload leaves of the transformer on the GPU, fitted to the peaks in docs/memory.md.
RESIDENT_SHARE = {"layers": 0.15, "towers": 0.6, None: 1}
GENERATOR_SYNONYMS = {
    "usp": "ulysses_degree",
    "ring": "ring_degree",
    "quantization_config": "quantization",
    "diffusion_quantization_config": "quantization",
}
# The tower that reads the prompt, and the one that renders.
TOWERS = ("language_model", "gen_layers")
WHOLE_MODEL = ("transformer", "default")
# The others read a checkpoint that is quantised already, or need other hardware than NVIDIA's.
WHILE_LOADING = ("fp8", "int8", "bitsandbytes", "torchao")


class CacheArgs(BaseModel):
    sea_residual_order: Annotated[int, Field(ge=0)] = 1
    enable_taylorseer: bool = False
    taylorseer_order: Annotated[int, Field(ge=0)] = 1


class GeneratorArgs(EngineArgs):
    quantization: str | dict[str, Any] | None = None
    cache_backend: str = "none"
    cache_config: CacheArgs | None = None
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


def method_of(setting: Any) -> str | None:
    """Of one component. ModelOpt's checkpoints go by their number format."""
    if isinstance(setting, Mapping):
        algorithm = setting.get("quant_algo")
        setting = algorithm or setting.get("method") or setting.get("quant_method") or setting.get("quantization")
        return "fp8" if str(algorithm).startswith("FP8") else method_of(setting)
    name = str(setting).lower().replace("-", "_")
    return None if name == "none" else name


def by_component(setting: Any) -> dict[str, str | None]:
    if isinstance(setting, Mapping) and method_of(setting) is None:
        return {name: method_of(part) for name, part in setting.items()}
    return {"default": method_of(setting)}


def by_tower(setting: Any) -> list[str | None]:
    """A tower's own entry goes before the whole model's."""
    methods = by_component(setting)
    return [next((methods[name] for name in (tower, *WHOLE_MODEL) if name in methods), None) for tower in TOWERS]


def methods_in(setting: Any) -> list[str]:
    """All that reach some layer."""
    layers = [method for name, method in by_component(setting).items() if name.partition(".")[0] in TOWERS]
    return sorted({method for method in (*by_tower(setting), *layers) if method})


def stray_components(setting: Any) -> list[str]:
    return [name for name in by_component(setting) if name not in WHOLE_MODEL and name.partition(".")[0] not in TOWERS]

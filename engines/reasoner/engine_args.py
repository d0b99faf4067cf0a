"""vLLM's arguments that bear on memory."""

from typing import Annotated

from pydantic import Field

from engines.base.arguments import Amount, ContextLength, EngineArgs


class ReasonerArgs(EngineArgs):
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

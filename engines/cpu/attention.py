from typing import Any

from vllm_omni.diffusion.attention.backends.sdpa import SDPABackend, SDPAImpl


class CpuAttention(SDPAImpl):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # The stock dispatch has no CPU branch, but its CUDA branch is plain torch.
        return self.forward_cuda(*args, **kwargs)


class CpuAttentionBackend(SDPABackend):
    @staticmethod
    def get_impl_cls() -> type[CpuAttention]:
        return CpuAttention

import psutil
import torch
from vllm.platforms.cpu import CpuPlatform
from vllm_omni.platforms.interface import OmniPlatform, OmniPlatformEnum


class CpuOmniPlatform(OmniPlatform, CpuPlatform):
    _omni_enum = OmniPlatformEnum.OOT

    @classmethod
    def init_diffusion_worker_vllm_config(cls, vllm_config: object) -> None:
        from engines.cpu.ranks import join_ranks, send_outputs_without_a_stream

        join_ranks()
        send_outputs_without_a_stream()

    @classmethod
    def get_diffusion_attn_backend_cls(cls, *args: object, **kwargs: object) -> str:
        return "engines.cpu.ranks.CpuAttentionBackend"

    @classmethod
    def get_torch_device(cls, local_rank: int | None = None) -> torch.device:
        return torch.device("cpu")

    @classmethod
    def get_device_count(cls) -> int:
        """Ranks share the cores, which is of use only to try a set-up for several GPUs."""
        return max(2, psutil.cpu_count() or 1)

    @classmethod
    def get_free_memory(cls, device: torch.device | None = None) -> int:
        return psutil.virtual_memory().available

    @classmethod
    def supports_torch_inductor(cls) -> bool:
        return False

    # The engine calls the rest on every platform. A CPU has no stream to wait for or allocator to ask.
    synchronize = record_device_event = empty_cache = reset_peak_memory_stats = staticmethod(lambda: None)
    max_memory_reserved = max_memory_allocated = staticmethod(lambda: 0)

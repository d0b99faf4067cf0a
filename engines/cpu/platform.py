import os

import psutil
import torch
from vllm.platforms.cpu import CpuPlatform
from vllm_omni.platforms.interface import OmniPlatform, OmniPlatformEnum


class CpuOmniPlatform(OmniPlatform, CpuPlatform):
    _omni_enum = OmniPlatformEnum.OOT

    @classmethod
    def init_diffusion_worker_vllm_config(cls, vllm_config: object) -> None:
        # Left to itself, the engine opens a rendezvous port on every interface, even for one process.
        if os.environ.get("WORLD_SIZE") == "1" and not torch.distributed.is_initialized():
            store = torch.distributed.HashStore()
            torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)

    @classmethod
    def get_diffusion_attn_backend_cls(cls, *args: object, **kwargs: object) -> str:
        return "engines.cpu.attention.CpuAttentionBackend"

    @classmethod
    def get_torch_device(cls, local_rank: int | None = None) -> torch.device:
        return torch.device("cpu")

    @classmethod
    def get_device_count(cls) -> int:
        return 1

    @classmethod
    def get_free_memory(cls, device: torch.device | None = None) -> int:
        return psutil.virtual_memory().available

    @classmethod
    def supports_torch_inductor(cls) -> bool:
        return False

    # The engine calls the rest on every platform. A CPU has no stream to wait for or allocator to ask.

    @classmethod
    def synchronize(cls) -> None:
        pass

    @classmethod
    def empty_cache(cls) -> None:
        pass

    @classmethod
    def reset_peak_memory_stats(cls) -> None:
        pass

    @classmethod
    def max_memory_reserved(cls) -> int:
        return 0

    @classmethod
    def max_memory_allocated(cls) -> int:
        return 0

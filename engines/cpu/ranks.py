"""What a rank, which runs the model, needs on a CPU. There may be several, as there are on several GPUs."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from vllm_omni.diffusion import ipc
from vllm_omni.diffusion.attention.backends.sdpa import SDPABackend, SDPAImpl
from vllm_omni.diffusion.worker import diffusion_worker


class CpuAttention(SDPAImpl):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # The stock dispatch has no CPU branch, but its CUDA branch is plain torch.
        return self.forward_cuda(*args, **kwargs)


class CpuAttentionBackend(SDPABackend):
    @staticmethod
    def get_impl_cls() -> type[CpuAttention]:
        return CpuAttention


def join_ranks() -> None:
    """Left to itself, the engine opens a rendezvous port on every interface, even for one process."""
    if torch.distributed.is_initialized():
        return
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    meeting = Path(tempfile.gettempdir(), f"cosmos-gateway-ranks-{os.getppid()}-{os.environ['MASTER_PORT']}")
    store = torch.distributed.HashStore() if count == 1 else torch.distributed.FileStore(str(meeting), count)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=count)


def send_outputs_without_a_stream() -> None:
    """A rank's output thread makes a stream on torch's accelerator, and copies its tensors to the host on that."""

    class TorchOnCpu:
        accelerator = SimpleNamespace(current_accelerator=lambda: torch.device("cpu"))

        def __getattr__(self, name: str) -> Any:
            return getattr(torch, name)

    diffusion_worker.torch = TorchOnCpu()
    diffusion_worker.pack_diffusion_output_shm = lambda output, **_: ipc.pack_diffusion_output_shm(output)

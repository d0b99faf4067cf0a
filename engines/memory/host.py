"""What the engines take of the host's memory, and of its shared memory. These are estimates."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from engines.generator.engine_args import GeneratorArgs
from engines.generator.request import Shape
from engines.memory.footprints import GIB
from engines.reasoner.engine_args import ReasonerArgs

# One that has imported an engine.
PROCESS_BYTES = 2 * GIB
# The face filter's way to and from the GPU makes several float32 copies of the video.
GUARDRAIL_BYTES, GUARDRAIL_VIDEOS = 6 * GIB, 4
FLOAT_BYTES_PER_PIXEL = 12
# torch rounds each pinned block up to a power of two, which for a layer of Edge or Nano adds up to this much.
PINNED_OVERHEAD = 1.4
# One of vLLM's message queues between processes. It refuses to start if they do not fit.
QUEUE_BYTES = 240 * 2**20


@dataclass(frozen=True)
class HostNeed:
    engines: float = 0
    guardrails: float = 0
    offloaded: float = 0
    shared: float = 0
    """In /dev/shm."""

    @classmethod
    def sum(cls, needs: Iterable["HostNeed"]) -> "HostNeed":
        return cls(*map(sum, zip(*map(astuple, needs), strict=True)))

    @property
    def total(self) -> float:
        return sum(astuple(self))

    def __str__(self) -> str:
        names = ("the engines", "the guardrails", "offloaded weights", "shared memory")
        parts = [f"{size / GIB:.1f} for {name}" for name, size in zip(names, astuple(self), strict=True) if size]
        return f"{self.total / GIB:.1f} GiB" + f" ({', '.join(parts)})" * (len(parts) > 1)


def reasoner_need(args: ReasonerArgs) -> HostNeed:
    """Its front end, its core, and a process for each GPU if it has several."""
    ranks = _ranks(args.gpu_count)
    return HostNeed(
        engines=(2 + ranks) * PROCESS_BYTES,
        offloaded=args.cpu_offload_gb * GIB * args.gpu_count,
        shared=ranks and (2 + ranks) * QUEUE_BYTES,
    )


def worker_need(args: GeneratorArgs, video: Shape, offloaded: float, *, guardrails: bool) -> HostNeed:
    """It holds one video that is being encoded, and the next. Ranks hand theirs over in shared memory."""
    ranks, pixels = _ranks(args.gpu_count), FLOAT_BYTES_PER_PIXEL * math.prod(video)
    is_sharded = args.use_hsdp or args.enable_distributed_layerwise_offload
    copies = 1 if is_sharded else args.gpu_count // args.tensor_parallel_size
    return HostNeed(
        engines=(1 + ranks) * PROCESS_BYTES + 2 * pixels,
        guardrails=max(GUARDRAIL_BYTES, GUARDRAIL_VIDEOS * pixels) * guardrails,
        offloaded=PINNED_OVERHEAD * offloaded * copies,
        shared=ranks and (1 + ranks) * QUEUE_BYTES + pixels,
    )


def _ranks(gpu_count: int) -> int:
    return gpu_count if gpu_count > 1 else 0

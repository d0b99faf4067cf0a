"""What a checkpoint takes on a GPU, by its config and the size of its weights, and what an engine takes of the host.

These are estimates. docs/memory.md has the published figures that the constants were fitted to.
"""

from dataclasses import dataclass
from typing import NamedTuple

from engines.base.checkpoints import Checkpoint, Config
from engines.generator.engine_args import method_of
from engines.generator.profile import EDGE_BACKBONE, read_profile
from engines.reasoner.family import family_of, text_config

GIB = 2**30
BF16 = 2
DIFFUSERS_WEIGHTS = "diffusion_pytorch_model.safetensors"
VAE_BYTES = int(1.31 * GIB)
# For a checkpoint whose weights have not been listed.
USUAL_VISION_BYTES = int(1.1 * GIB)
# Of the host's memory, for a process that has imported an engine.
HOST_PROCESS_BYTES = 2 * GIB
# One of vLLM's message queues between processes. It refuses to start if they do not fit.
QUEUE_BYTES = 240 * 2**20


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


class _Tower:
    """A stack of transformer layers. Values that a config leaves out are Transformers' defaults for such models."""

    def __init__(self, config: Config) -> None:
        self.hidden: int = config.get("hidden_size") or 4096
        self.intermediate: int = config.get("intermediate_size") or 3 * self.hidden
        self.vocabulary: int = config.get("vocab_size") or 151936
        layers, heads = config.get("num_hidden_layers") or 32, config.get("num_attention_heads") or 32
        self.kv_heads: int = config.get("num_key_value_heads") or heads
        head_size = config.get("head_dim") or self.hidden // heads
        # Edge's MLP has no gate.
        is_edge = config.get("backbone_type") == EDGE_BACKBONE or config.get("hidden_act") == "relu2"
        attention, mlp = 2 * (heads + self.kv_heads) * head_size, (2 if is_edge else 3) * self.intermediate
        self.layer_bytes: int = BF16 * layers * self.hidden * (attention + mlp)
        self.embedding_bytes = BF16 * self.vocabulary * self.hidden
        self.kv_per_token: int = 2 * BF16 * layers * self.kv_heads * head_size


class ReasonerFootprint(_Tower):
    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        text, vision = text_config(config), config.get("vision_config") or {}
        super().__init__(text)
        self.is_quantised = "quantization_config" in text
        # A Cosmos3 checkpoint's files hold the generator too, which vLLM skips.
        is_shared = str(config.get("model_type")).startswith("cosmos3")
        stored = None if is_shared else checkpoint.weight_bytes("model.safetensors")
        if stored and "float32" in (text.get("dtype"), text.get("torch_dtype")) and not self.is_quantised:
            stored //= 2  # vLLM loads them as 16-bit numbers.
        computed = self.layer_bytes + self.embedding_bytes * (1 if text.get("tie_word_embeddings") else 2)
        self.weights = stored or computed + USUAL_VISION_BYTES
        self.context: int = text.get("max_position_embeddings") or 32768
        self.per_batch_token = BF16 * (4 * self.hidden + 3 * self.intermediate)
        vision_width: int = 6 * (vision.get("hidden_size") or 1152) + 2 * (vision.get("intermediate_size") or 4304)
        self.per_vision_token = 4 * BF16 * vision_width  # Four patches make a token.
        self.per_sequence = 8 * 4 * self.vocabulary  # Sampling sorts several float32 copies of the logits.
        # The size of the profile run's dummy video when nothing bounds it.
        dummy_video = 16384 * (7 if family_of(config).tells_time_by == "positions" else 1)
        self.unbounded_vision_tokens = min(self.context, dummy_video)


@dataclass(frozen=True)
class GeneratorFootprint:
    transformer: int
    hidden: int
    intermediate: int
    kv_heads: int
    other_weights: int = VAE_BYTES
    embedding: int = 0
    """The part of the transformer that tensor parallelism leaves whole on each GPU."""
    stored_format: str | None = None
    """Set for a checkpoint that is quantised already."""
    is_distilled: bool = False


def generator_footprint(checkpoint: Checkpoint) -> GeneratorFootprint:
    config = checkpoint.config("transformer/config.json") or {}
    # Cosmos3's transformer has a default of its own.
    tower, quantised = _Tower({"num_key_value_heads": 8} | config), config.get("quantization_config")
    # The files of a 16-bit checkpoint hold more than is loaded, and its config tells its size alike wherever it lies.
    stored = checkpoint.weight_bytes(f"transformer/{DIFFUSERS_WEIGHTS}") if quantised else None
    return GeneratorFootprint(
        # One tower reads the prompt and another renders.
        transformer=stored or 2 * tower.layer_bytes + tower.embedding_bytes,
        hidden=tower.hidden,
        intermediate=tower.intermediate,
        kv_heads=tower.kv_heads,
        embedding=tower.embedding_bytes,
        stored_format=(method_of(quantised) or "quantization") if quantised else None,
        is_distilled=read_profile(checkpoint).distilled_steps is not None,
    )


class HostNeed(NamedTuple):
    engines: float = 0
    guardrails: float = 0
    offloaded: float = 0
    shared: float = 0
    """In /dev/shm."""
    caches: float = 0

    @property
    def total(self) -> float:
        return sum(self)

    def __str__(self) -> str:
        names = ("the engines", "the guardrails", "offloaded weights", "shared memory", "caches")
        parts = [f"{size / GIB:.1f} for {name}" for name, size in zip(names, self, strict=True) if size]
        return gib(self.total) + f" ({', '.join(parts)})" * (len(parts) > 1)


def engine_need(processes: int, gpu_count: int, *, offloaded: float, video: float = 0) -> HostNeed:
    """On several GPUs each has a further process, which hands its video over in shared memory."""
    ranks = gpu_count if gpu_count > 1 else 0
    engines = (processes + ranks) * HOST_PROCESS_BYTES + 2 * video  # One video is being encoded, and there is the next.
    return HostNeed(engines, offloaded=offloaded, shared=ranks and (processes + ranks) * QUEUE_BYTES + video)

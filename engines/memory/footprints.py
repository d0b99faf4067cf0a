"""What a checkpoint takes on a GPU, worked out from its config and the size of its weights.

These are estimates. docs/memory.md has the published figures that the constants were fitted to.
"""

from dataclasses import dataclass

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
# A latent token stands for 32 x 32 pixels of 4 frames.
PIXELS_PER_LATENT_TOKEN = 4096


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


@dataclass(frozen=True)
class ReasonerFootprint:
    weights: int
    """As 16-bit numbers, unless the checkpoint is quantised."""
    is_quantised: bool
    context: int
    kv_heads: int
    kv_per_token: int
    per_batch_token: int
    per_vision_token: int
    per_sequence: int
    unbounded_vision_tokens: int
    """The size of the profile run's dummy video when nothing bounds it."""


@dataclass(frozen=True)
class GeneratorFootprint:
    transformer: int
    other_weights: int
    hidden: int
    intermediate: int
    kv_heads: int
    embedding: int = 0
    """The part of the transformer that tensor parallelism leaves whole on each GPU."""
    stored_format: str | None = None
    """Set for a checkpoint that is quantised already."""
    is_distilled: bool = False

    @property
    def is_quantised(self) -> bool:
        return self.stored_format is not None


@dataclass(frozen=True)
class _Tower:
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    is_gated: bool

    @classmethod
    def of(cls, config: Config) -> "_Tower":
        """Values that a config leaves out are Transformers' defaults for such models."""
        hidden, heads = config.get("hidden_size") or 4096, config.get("num_attention_heads") or 32
        is_edge = config.get("backbone_type") == EDGE_BACKBONE or config.get("hidden_act") == "relu2"
        return cls(
            hidden=hidden,
            intermediate=config.get("intermediate_size") or 3 * hidden,
            layers=config.get("num_hidden_layers") or 32,
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=config.get("head_dim") or hidden // heads,
            vocabulary=config.get("vocab_size") or 151936,
            is_gated=not is_edge,
        )

    @property
    def layer_bytes(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return BF16 * self.layers * self.hidden * (attention + (3 if self.is_gated else 2) * self.intermediate)

    @property
    def embedding_bytes(self) -> int:
        return BF16 * self.vocabulary * self.hidden


def reasoner_footprint(checkpoint: Checkpoint, config: Config) -> ReasonerFootprint:
    text, vision = text_config(config), config.get("vision_config") or {}
    tower = _Tower.of(text)
    context = text.get("max_position_embeddings") or 32768
    computed = tower.layer_bytes + tower.embedding_bytes * (1 if text.get("tie_word_embeddings") else 2)
    # A Cosmos3 checkpoint's files hold the generator too, which vLLM skips.
    is_shared = str(config.get("model_type")).startswith("cosmos3")
    stored = None if is_shared else checkpoint.weight_bytes("model.safetensors")
    vision_width = 6 * (vision.get("hidden_size") or 1152) + 2 * (vision.get("intermediate_size") or 4304)
    return ReasonerFootprint(
        weights=_as_loaded(stored, text) or computed + USUAL_VISION_BYTES,
        is_quantised="quantization_config" in text,
        context=context,
        kv_heads=tower.kv_heads,
        kv_per_token=2 * BF16 * tower.layers * tower.kv_heads * tower.head_size,
        per_batch_token=BF16 * (4 * tower.hidden + 3 * tower.intermediate),
        # Four patches make a token.
        per_vision_token=4 * BF16 * vision_width,
        # FrameSelection sorts several float32 copies of the logits.
        per_sequence=8 * 4 * tower.vocabulary,
        unbounded_vision_tokens=min(context, 16384 * (7 if family_of(config).tells_time_by == "positions" else 1)),
    )


def generator_footprint(checkpoint: Checkpoint) -> GeneratorFootprint:
    config = checkpoint.config("transformer/config.json") or {}
    # Cosmos3's transformer has a default of its own.
    tower, quantised = _Tower.of({"num_key_value_heads": 8} | config), config.get("quantization_config")
    # The files of a 16-bit checkpoint hold more than is loaded, and its config tells its size alike wherever it lies.
    stored = checkpoint.weight_bytes(f"transformer/{DIFFUSERS_WEIGHTS}") if quantised else None
    return GeneratorFootprint(
        # One tower reads the prompt and another renders.
        transformer=stored or 2 * tower.layer_bytes + tower.embedding_bytes,
        other_weights=VAE_BYTES,
        hidden=tower.hidden,
        intermediate=tower.intermediate,
        kv_heads=tower.kv_heads,
        embedding=tower.embedding_bytes,
        stored_format=(method_of(quantised) or "quantization") if quantised else None,
        is_distilled=read_profile(checkpoint).distilled_steps is not None,
    )


def _as_loaded(stored: int | None, config: Config) -> int | None:
    """Both engines load float32 weights as 16-bit ones."""
    is_float32 = "float32" in (config.get("dtype"), config.get("torch_dtype")) and "quantization_config" not in config
    return stored and stored // (2 if is_float32 else 1)

"""The published shapes of NVIDIA's checkpoints.

They choose the default models, and let `plan` work without access to the hub. A model that is named is always
served by its own config.
"""

from dataclasses import dataclass

from engines.base.checkpoints import Config
from engines.generator.profile import EDGE_BACKBONE

# Largest first.
DEFAULT_REASONERS = ("nvidia/Cosmos-Reason2-32B", "nvidia/Cosmos-Reason2-8B", "nvidia/Cosmos-Reason2-2B")
DEFAULT_GENERATORS = ("nvidia/Cosmos3-Super", "nvidia/Cosmos3-Nano", "nvidia/Cosmos3-Edge")


@dataclass(frozen=True)
class PublishedCheckpoint:
    source: str
    files: dict[str, Config]
    parameters: int | None = None
    download_bytes: int = 0
    """Roughly, for when the hub does not say: 16-bit weights, and for Cosmos3 its VAE and encoders too."""

    def config(self, filename: str) -> Config | None:
        return self.files.get(filename)

    def weight_bytes(self, filename: str) -> int | None:
        return 2 * self.parameters if self.parameters and filename == "model.safetensors" else None


def _tower(hidden: int, intermediate: int, layers: int, heads: int, **others: object) -> Config:
    return {
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 262144,
        **others,
    }


def _reasoner(
    name: str, model_type: str, tower: Config, parameters: int, download_bytes: int = 0, **vision: int
) -> PublishedCheckpoint:
    config = {"model_type": model_type, "text_config": tower, "vision_config": vision}
    return PublishedCheckpoint(f"nvidia/Cosmos-{name}", {"config.json": config}, parameters, download_bytes)


def _cosmos3(name: str, model_type: str, tower: Config, download_bytes: int) -> PublishedCheckpoint:
    files: dict[str, Config] = {
        "config.json": {"model_type": model_type, "text_config": tower, "vision_config": {}},
        "model_index.json": {"_class_name": "Cosmos3OmniDiffusersPipeline"},
        "transformer/config.json": tower,
    }
    return PublishedCheckpoint(f"nvidia/Cosmos3-{name}", files, download_bytes=download_bytes)


_2B, _8B, _32B = _tower(2048, 6144, 28, 16), _tower(4096, 12288, 36, 32), _tower(5120, 25600, 64, 64)
_7B = _tower(3584, 18944, 28, 28, num_key_value_heads=4, max_position_embeddings=128000)
_EDGE = _tower(2048, 9216, 28, 16, vocab_size=131072, max_position_embeddings=131072, backbone_type=EDGE_BACKBONE)
_7B_VISION = {"hidden_size": 1280, "intermediate_size": 3420, "tokens_per_second": 2}

_CHECKPOINTS = (
    _reasoner("Reason1-7B", "qwen2_5_vl", _7B, 8_292_166_656, **_7B_VISION),
    _reasoner("Reason2-2B", "qwen3_vl", _2B, 2_438_696_960, 4_900_000_000, hidden_size=1024, intermediate_size=4096),
    _reasoner("Reason2-8B", "qwen3_vl", _8B, 8_767_123_696, 17_500_000_000),
    _reasoner("Reason2-32B", "qwen3_vl", _32B, 33_357_390_064, 66_700_000_000),
    _cosmos3("Edge", "cosmos3_edge", _EDGE, 9_000_000_000),
    _cosmos3("Nano", "cosmos3_omni", _8B, 33_000_000_000),
    _cosmos3("Edge-Policy-DROID", "cosmos3_edge", _EDGE, 9_000_000_000),
    _cosmos3("Nano-Policy-DROID", "cosmos3_omni", _8B, 33_000_000_000),
    _cosmos3("Super", "cosmos3_omni", _32B, 130_000_000_000),
)
PUBLISHED = {checkpoint.source: checkpoint for checkpoint in _CHECKPOINTS}

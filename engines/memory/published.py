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


def _reasoner(model_type: str, tower: Config, **vision: int) -> dict[str, Config]:
    return {"config.json": {"model_type": model_type, "text_config": tower, "vision_config": vision}}


def _cosmos3(model_type: str, tower: Config) -> dict[str, Config]:
    pipeline = {"model_index.json": {"_class_name": "Cosmos3OmniDiffusersPipeline"}, "transformer/config.json": tower}
    return _reasoner(model_type, tower) | pipeline


# Roughly, for when the hub does not say: 16-bit weights, and for Cosmos3 its VAE and encoders too.
DOWNLOAD_BYTES = {
    "nvidia/Cosmos-Reason2-2B": 4_900_000_000,
    "nvidia/Cosmos-Reason2-8B": 17_500_000_000,
    "nvidia/Cosmos-Reason2-32B": 66_700_000_000,
    "nvidia/Cosmos3-Edge": 9_000_000_000,
    "nvidia/Cosmos3-Nano": 33_000_000_000,
    "nvidia/Cosmos3-Super": 130_000_000_000,
}

_2B, _8B, _32B = _tower(2048, 6144, 28, 16), _tower(4096, 12288, 36, 32), _tower(5120, 25600, 64, 64)
_7B = _tower(3584, 18944, 28, 28, num_key_value_heads=4, max_position_embeddings=128000)
_EDGE = _tower(2048, 9216, 28, 16, vocab_size=131072, max_position_embeddings=131072, backbone_type=EDGE_BACKBONE)

PUBLISHED = {
    checkpoint.source: checkpoint
    for checkpoint in (
        PublishedCheckpoint(
            "nvidia/Cosmos-Reason1-7B",
            _reasoner("qwen2_5_vl", _7B, hidden_size=1280, intermediate_size=3420, tokens_per_second=2),
            8_292_166_656,
        ),
        PublishedCheckpoint(
            "nvidia/Cosmos-Reason2-2B",
            _reasoner("qwen3_vl", _2B, hidden_size=1024, intermediate_size=4096),
            2_438_696_960,
        ),
        PublishedCheckpoint("nvidia/Cosmos-Reason2-8B", _reasoner("qwen3_vl", _8B), 8_767_123_696),
        PublishedCheckpoint("nvidia/Cosmos-Reason2-32B", _reasoner("qwen3_vl", _32B), 33_357_390_064),
        PublishedCheckpoint("nvidia/Cosmos3-Edge", _cosmos3("cosmos3_edge", _EDGE)),
        PublishedCheckpoint("nvidia/Cosmos3-Nano", _cosmos3("cosmos3_omni", _8B)),
        PublishedCheckpoint("nvidia/Cosmos3-Super", _cosmos3("cosmos3_omni", _32B)),
    )
}

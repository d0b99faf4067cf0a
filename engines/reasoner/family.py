"""How a reasoner takes pictures and clips, told from its own config."""

from dataclasses import dataclass

from engines.checkpoints import read_config
from engines.errors import StartFailed


@dataclass(frozen=True)
class Family:
    takes_video: bool
    """If not, it is shown frames as images."""
    token_side: int
    """One vision token covers a square of this many pixels a side. An estimate for unknown models."""
    tile_side: int | None = None
    """For SmolVLM, which would otherwise enlarge every picture to 17 tiles."""


QWEN3_VL = Family(takes_video=True, token_side=32)
OTHER = Family(takes_video=False, token_side=28)


def read_family(model: str) -> Family:
    config = read_config(model, "config.json")
    if config is None:
        raise StartFailed(
            f"{model} cannot be the reasoner: it has no config.json. "
            "Pass a vision-language checkpoint to --reasoner, or `none`."
        )
    model_type = config.get("model_type")
    if model_type in ("qwen3_vl", "qwen3_vl_moe", "cosmos3_omni"):
        return QWEN3_VL
    if model_type in ("smolvlm", "idefics3"):
        tile_side = (config.get("vision_config") or {}).get("image_size", 512)
        return Family(takes_video=False, token_side=OTHER.token_side, tile_side=tile_side)
    return OTHER

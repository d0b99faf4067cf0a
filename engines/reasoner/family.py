"""How a reasoner takes images and videos and is asked to think, told from its own config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Family:
    name: str
    tells_time_by: Literal["markers", "positions", "labels"]
    """Markers are text between frames. Positions need evenly spaced frames. Labels go with frames sent as images."""
    token_side: int
    """One vision token covers a square of this many pixels a side. With labels, only the grid that sizes are on."""
    group_frames: int
    """How many frames of a video share their tokens."""
    usual_tokens: int = 16384
    """The most for one image or video, unless total_pixels says otherwise."""
    tile_side: int | None = None
    """For SmolVLM, which would otherwise enlarge every image to 17 tiles."""
    longest_seconds: float | None = None
    """How much time the position encoding can hold."""
    tags_its_answer: bool = False
    """Reason1 is asked to think in the system prompt, and wraps what follows in <answer>."""
    reads_one_system_prompt: bool = False
    """Its template drops a system message that is not the first message."""
    thinking_sampling: Mapping[str, float] = field(default_factory=dict)
    plain_sampling: Mapping[str, float] = field(default_factory=dict)

    @property
    def takes_video(self) -> bool:
        return self.tells_time_by != "labels"

    def in_groups(self, timestamps: Sequence[float]) -> list[float]:
        """A last group that is short repeats its last frame."""
        return [*timestamps, *[timestamps[-1]] * (-len(timestamps) % self.group_frames)]


QWEN3_VL = Family(
    "Qwen3-VL",
    "markers",
    token_side=32,
    group_frames=2,
    reads_one_system_prompt=True,
    thinking_sampling={"temperature": 0.6, "top_p": 0.95, "top_k": 20},
    plain_sampling={"temperature": 0.7, "top_p": 0.8, "top_k": 20, "presence_penalty": 1.5},
)
QWEN2_5_VL = Family(
    "Qwen2.5-VL",
    "positions",
    token_side=28,
    group_frames=2,
    usual_tokens=8192,
    tags_its_answer=True,
    thinking_sampling={"temperature": 0.01},
    plain_sampling={"temperature": 0.01},
)
COSMOS3_EDGE = replace(QWEN3_VL, name="Cosmos3-Edge", group_frames=1)
OTHER = Family("another family", "labels", token_side=28, group_frames=1)


def text_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Older checkpoints keep the language model's values at the top."""
    return {**config, **(config.get("text_config") or config.get("llm_config") or {})}


def family_of(config: Mapping[str, Any]) -> Family:
    vision = config.get("vision_config") or {}
    grid = {"token_side": vision["patch_size"] * vision.get("spatial_merge_size", 2)} if "patch_size" in vision else {}
    match config.get("model_type"):
        case "qwen3_vl" | "qwen3_vl_moe" | "cosmos3_omni":
            return replace(QWEN3_VL, **grid)
        case "cosmos3_edge":
            return replace(COSMOS3_EDGE, **grid)
        case "qwen2_5_vl":
            # vLLM has four times as many positions as the context, and dies of one past them.
            spare_positions = 3 * text_config(config).get("max_position_embeddings", 32768)
            seconds = spare_positions / vision.get("tokens_per_second", 4)
            return replace(QWEN2_5_VL, **grid, longest_seconds=seconds)
        case "smolvlm" | "idefics3":
            return replace(OTHER, name="SmolVLM", tile_side=vision.get("image_size", 512))
    return OTHER

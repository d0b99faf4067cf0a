"""Chooses frames and resolution before anything is decoded."""

import math
from dataclasses import dataclass

from engines.media.clips import ClipInfo
from engines.reasoner.family import Family

# Below Qwen3-VL's encoder cache, which refuses any larger item.
MAX_VISION_TOKENS = 8192
# Frames are dropped before they are shrunk below this.
MIN_FRAME_TOKENS = 64
# The time marker and separators that go with each frame or pair of frames.
MARKER_TOKENS = 20


@dataclass(frozen=True)
class Sampling:
    fps: float = 4.0
    num_frames: int | None = None
    """Takes the place of `fps`."""
    max_frames: int | None = None
    max_pixels: int | None = None
    """For one picture or frame."""


@dataclass(frozen=True)
class ClipPlan:
    moments: list[float]
    size: tuple[int, int]


def tokens_per_item(max_model_len: int, item_count: int) -> int:
    """Media shares half of the context. The rest is for the text and the answer."""
    return min(max_model_len // 2, MAX_VISION_TOKENS) // item_count


def fit_size(size: tuple[int, int], tokens: int, family: Family, max_pixels: int | None) -> tuple[int, int]:
    """The largest size on the model's grid within both limits. It enlarges only to reach the grid."""
    side = family.token_side
    cells = max(1, tokens if max_pixels is None else min(tokens, max_pixels // side**2))
    columns, rows = (max(1, round(length / side)) for length in size)
    if columns * rows > cells:
        scale = math.sqrt(cells / (size[0] * size[1]))
        rows = min(cells, max(1, math.floor(size[1] * scale)))
        columns = min(cells // rows, max(1, round(size[0] * scale)))
    return columns * side, rows * side


def plan_clip(info: ClipInfo, tokens: int, family: Family, sampling: Sampling) -> ClipPlan:
    frames_per_group = 2 if family.takes_video else 1
    affordable = max(1, tokens // (MIN_FRAME_TOKENS + MARKER_TOKENS)) * frames_per_group
    wanted = sampling.num_frames or max(2, round(info.seconds * sampling.fps))
    count = min(wanted, info.frame_count, affordable, sampling.max_frames or affordable)
    groups = math.ceil(count / frames_per_group)
    size = fit_size((info.width, info.height), tokens // groups - MARKER_TOKENS, family, sampling.max_pixels)
    return ClipPlan([(index + 0.5) * info.seconds / count for index in range(count)], size)

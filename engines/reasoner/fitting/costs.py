"""What frames cost in a model's prompt."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Protocol

from engines.media.items import Kind, Size
from engines.reasoner.family import Family

# A template may put a line break on either side of a part.
SEPARATOR_TOKENS = 2
# <|vision_start|> and <|vision_end|>, around each group of frames.
DELIMITER_TOKENS = 2


class Meter(Protocol):
    """Both calls block."""

    def text_tokens(self, text: str) -> int: ...

    def image_tokens(self, size: Size) -> int:
        """By how much one more image lengthens a prompt. Asked only of a model that takes no video."""


def frame_label(seconds: float) -> str:
    return f"Video frame at {seconds:.2f}s:"


def start_label(seconds: float) -> str:
    return f"This clip begins at {seconds:.2f}s of the video."


class Costs:
    def __init__(self, family: Family, meter: Meter, kind: Kind) -> None:
        self._family = family
        self._meter = meter
        self._is_video = kind == "video"
        self._image_tokens = cache(meter.image_tokens)

    def groups(self, count: int) -> int:
        return math.ceil(count / self._family.group_frames)

    def per_group(self, size: Size) -> int:
        if self._family.takes_video:
            return size[0] * size[1] // self._family.token_side**2
        return self._image_tokens(size)

    def time_bound(self, start: float, end: float) -> tuple[int, int]:
        """The most that telling the time can cost: once, and for each group."""
        # Tokenizers differ in how many digits make a token, so each further digit is charged one.
        digits = len(f"{end:.0f}") - 1
        opening, stamp = self._opening(start), self._stamp(0)
        return opening and opening + digits, stamp and stamp + digits

    def exact(self, timestamps: Sequence[float], size: Size) -> int:
        padded, step = self._family.in_groups(timestamps), self._family.group_frames
        middles = [(padded[first] + padded[first + step - 1]) / 2 for first in range(0, len(padded), step)]
        return self._opening(timestamps[0]) + sum(self.per_group(size) + self._stamp(time) for time in middles)

    def _opening(self, start: float) -> int:
        if self._family.tells_time_by != "positions" or not start:
            return 0
        return self._meter.text_tokens(start_label(start)) + SEPARATOR_TOKENS

    def _stamp(self, seconds: float) -> int:
        match self._is_video and self._family.tells_time_by:
            case "markers":
                return self._meter.text_tokens(f"<{seconds:.1f} seconds>") + DELIMITER_TOKENS
            case "labels":
                return self._meter.text_tokens(frame_label(seconds)) + SEPARATOR_TOKENS
        return 0

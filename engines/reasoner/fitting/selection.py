"""What may be asked of an image or video."""

from dataclasses import dataclass, fields, replace
from typing import Any

DEFAULT_FPS = 4.0
# What an operator sets here, a request can only lower.
CEILINGS = ("max_frames", "max_pixels", "total_pixels", "max_summed_pixels")


@dataclass(frozen=True)
class FrameSelection:
    fps: float | None = None
    num_frames: int | None = None
    min_frames: int | None = None
    max_frames: int | None = None
    start: float | None = None
    end: float | None = None

    size: tuple[int, int] | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None
    """Like min_pixels, for one image or frame."""
    total_pixels: int | None = None
    """For a whole video, where frames that share their tokens count once."""
    min_summed_pixels: int | None = None
    max_summed_pixels: int | None = None
    """Like min_summed_pixels, for a whole video, where every frame counts."""

    def given(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def overridden_by(self, other: "FrameSelection") -> "FrameSelection":
        chooses_frames = other.fps is not None or other.num_frames is not None
        base = replace(self, num_frames=None) if chooses_frames else self
        return replace(base, **other.given())

    def within(self, limits: "FrameSelection") -> "FrameSelection":
        lowest = {
            name: min(filter(None, (getattr(self, name), getattr(limits, name))), default=None) for name in CEILINGS
        }
        return replace(self, **lowest)

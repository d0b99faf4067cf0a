"""What is left of a GPU for one render, and what a render takes of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from engines.generator.request import GenerationRequest

# The untiled VAE, for each pixel of one frame. A lone frame has no neighbours in time, and takes a quarter.
DECODER_BYTES_PER_PIXEL = 14_000


class RenderSize(NamedTuple):
    width: int
    height: int
    frames: int

    @classmethod
    def of(cls, request: GenerationRequest) -> "RenderSize":
        """The chunks that transfer has finished stay on the GPU, but no longer pass through the model."""
        at_once = request.frames_at_once
        return cls(request.width, request.height, at_once + max(0, request.num_frames - at_once) // 2)

    def __str__(self) -> str:
        return f"{self.width}x{self.height} x {self.frames} frames"


@dataclass(frozen=True)
class RenderBudget:
    size: float
    per_pixel: float
    is_tiled: bool
    unsplit_per_pixel: float
    """Where sequence parallelism does not apply."""

    def for_request(self, request: GenerationRequest) -> "RenderBudget":
        return replace(self, per_pixel=self.unsplit_per_pixel) if len(request.controls) > 1 else self

    def holds(self, request: GenerationRequest) -> bool:
        return self.for_request(request).need(RenderSize.of(request)) <= self.size

    def need(self, render: RenderSize) -> float:
        decoder = 0 if self.is_tiled else DECODER_BYTES_PER_PIXEL / (4 if render.frames == 1 else 1)
        return render.width * render.height * (decoder + render.frames * self.per_pixel)

    def most_frames(self, width: int, height: int) -> int:
        left = self.size - self.need(RenderSize(width, height, 0))
        return max(0, int(left / (width * height * self.per_pixel)))

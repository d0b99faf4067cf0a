"""What is left of a GPU for one render, and what a render takes of it."""

from dataclasses import dataclass, replace

from engines.generator.request import GenerationRequest, Shape

# The untiled VAE, for each pixel of one frame. A lone frame has no neighbours in time, and takes a quarter.
DECODER_BYTES_PER_PIXEL = 14_000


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
        return self.for_request(request).need(request.shape_on_gpu) <= self.size

    def need(self, render: Shape) -> float:
        decoder = 0 if self.is_tiled else DECODER_BYTES_PER_PIXEL / (4 if render.num_frames == 1 else 1)
        return render.width * render.height * (decoder + render.num_frames * self.per_pixel)

    def most_frames(self, width: int, height: int) -> int:
        left = self.size - self.need(Shape(width, height, 0))
        return max(0, int(left / (width * height * self.per_pixel)))

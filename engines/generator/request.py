"""The fully resolved request that a job stores and a generator renders."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

Modality = Literal["image", "video"]
ImageFormat = Literal["png", "jpeg", "webp"]


class GenerationRequest(BaseModel):
    """A stored format: add fields with defaults, and migrate before changing what one means."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    modality: Modality
    prompt: str
    negative_prompt: str
    width: int
    height: int
    num_inference_steps: int
    guidance_scale: float
    flow_shift: float
    seed: int
    extra_params: dict[str, JsonValue] = {}

    # Video only.
    num_frames: int = 1
    fps: float = 24.0
    has_reference: bool = False

    # Image only.
    n: int = 1
    output_format: ImageFormat = "png"
    output_compression: int = 100

    @property
    def size(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def seeds(self) -> range:
        """One for each output, so that any picture of a set can be made again alone."""
        return range(self.seed, self.seed + self.n)

"""The fully resolved request that a job stores and a generator renders."""

import math
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from engines.generator.grid import frames_rounded_down

Modality = Literal["image", "video"]
Quality = Literal["standard", "draft"]
ImageFormat = Literal["png", "jpeg", "webp"]
ActionMode = Literal["policy", "forward_dynamics", "inverse_dynamics"]
Mode = Literal["text_to_image", "text_to_video", "image_to_video", "video_to_video", "transfer"] | ActionMode
ControlType = Literal["edge", "blur", "depth", "seg", "wsm"]
CONTROL_TYPES: tuple[ControlType, ...] = ("edge", "blur", "depth", "seg", "wsm")
REFERENCE = "reference"
# Latent frames, which stand for a video's first five.
USUAL_CONDITION = [0, 1]


class Shape(NamedTuple):
    width: int
    height: int
    num_frames: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height} x {self.num_frames} frames"


class _Stored(BaseModel):
    """A stored format: add fields with defaults, and migrate before changing what one means."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)


class Lora(_Stored):
    name: str
    scale: float


class Extension(_Stored):
    source_frames: int
    overlap: int
    """How many of the source's last frames the render begins with."""
    # Left out where it is not given, so that an older worker can still take the job.
    source_fps: float | None = Field(None, exclude_if=lambda fps: fps is None)


class Params(_Stored):
    """Options of the pipeline, by its own names. One that is None is left out, and so left to the pipeline."""

    # A worker passes on what a newer gateway has stored.
    model_config = ConfigDict(extra="allow")

    @model_serializer(mode="wrap")
    def _without_none(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}


class PromptParams(Params):
    max_sequence_length: int | None = None
    use_resolution_template: bool | None = None
    use_duration_template: bool | None = None
    negative_metadata_mode: str | None = None
    use_system_prompt: bool | None = None
    system_prompt: str | None = None
    guidance_interval: tuple[float, float] | None = None
    guardrails: bool | None = None
    resolution: str | None = None
    aspect_ratio: str | None = None


class ContinuationParams(Params):
    condition_frame_indexes_vision: list[int] | None = None
    condition_video_keep: str | None = None
    generate_sound: bool | None = None
    sound_duration: float | None = None


class ActionParams(Params):
    action_mode: ActionMode | None = None
    action: list[list[float]] | None = None
    domain_name: str | None = None
    domain_id: int | None = None
    raw_action_dim: int | None = None
    action_chunk_size: int | None = None
    action_fps: float | None = None
    rollout: bool | None = None
    view_point: str | None = None
    framing: str | None = None
    # The rest are for a policy that is given the robot's state.
    joint_position: list[float] | None = None
    gripper_position: float | None = None
    image_width: int | None = None
    image_height: int | None = None
    canvas: tuple[int, int] | None = None
    """The view is padded to this size for the VAE, and its latents are then cut back to the request's."""
    format_prompt_as_json: bool | None = None


class ControlParams(Params):
    control_weight: float | None = None
    preset_edge_threshold: str | None = None
    preset_blur_strength: str | None = None


class TransferParams(Params):
    edge: ControlParams | None = None
    blur: ControlParams | None = None
    depth: ControlParams | None = None
    seg: ControlParams | None = None
    wsm: ControlParams | None = None
    control_guidance: float | None = None
    control_guidance_interval: tuple[float, float] | None = None
    num_video_frames_per_chunk: int | None = None
    num_conditional_frames: int | None = None
    num_first_chunk_conditional_frames: int | None = None
    show_control_condition: bool | None = None
    show_input: bool | None = None
    share_vision_temporal_positions: bool | None = None
    emphasize_control_in_prompt: bool | None = None


class ExtraParams(PromptParams, ContinuationParams, ActionParams, TransferParams):
    """Flat, as the pipeline takes them."""


class GenerationRequest(_Stored):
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
    extra_params: ExtraParams = ExtraParams()
    lora: Lora | None = None
    guardrails: bool | None = None
    """Whether they were going to run when the job was accepted."""
    quality: Quality = "standard"
    full_steps: int | None = None
    """What the steps would be, where a draft has lowered them."""

    # Video only.
    num_frames: int = 1
    fps: float = 24.0
    has_reference: bool = False
    """An image."""
    videos: tuple[str, ...] = Field((), alias="clips")
    """Which of the reference and the controls are stored as videos."""
    extension: Extension | None = None

    # Image only.
    n: int = 1
    output_format: ImageFormat = "png"
    output_compression: int = 100
    partial_images: int = 0

    @property
    def size(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def seeds(self) -> range:
        """One for each output, so that any image of a set can be made again alone."""
        return range(self.seed, self.seed + self.n)

    @property
    def controls(self) -> list[ControlType]:
        return [name for name in CONTROL_TYPES if getattr(self.extra_params, name) is not None]

    @property
    def mode(self) -> Mode:
        if self.extra_params.action_mode or self.controls:
            return self.extra_params.action_mode or "transfer"
        if self.modality == "image":
            return "text_to_image"
        return "video_to_video" if self.videos else "image_to_video" if self.has_reference else "text_to_video"

    @property
    def effective_options(self) -> dict[str, Any]:
        """With the values that the pipeline takes for those that are left out."""
        is_transfer = self.mode == "transfer"
        defaults: dict[str, Any] = {
            "max_sequence_length": 4096,
            "use_resolution_template": is_transfer,
            "use_duration_template": is_transfer,
            "negative_metadata_mode": "same" if is_transfer else "inverse",
            "use_system_prompt": is_transfer or self.mode == "video_to_video",
            "generate_sound": False,
        }
        if self.extra_params.generate_sound:
            defaults["sound_duration"] = round(self.num_frames / self.fps, 6)
        if self.mode == "video_to_video":
            defaults |= {"condition_frame_indexes_vision": USUAL_CONDITION, "condition_video_keep": "first"}
        options = defaults | self.extra_params.model_dump(mode="json")
        if self.extension:
            options["condition_video_keep"] = "last"
            if "sound_duration" in options:
                options["sound_duration"] = round(options["sound_duration"] - self.extension.overlap / self.fps, 3)
        return options

    @property
    def shape(self) -> Shape:
        """Of the file that it gives."""
        options = self.extra_params
        frames = (
            frames_rounded_down(self.num_frames) if options.action_mode and not options.rollout else self.num_frames
        )
        if self.extension:
            frames += self.extension.source_frames - self.extension.overlap
        panels = 1 + len(self.controls) * bool(options.show_control_condition) + bool(options.show_input)
        return Shape(self.width * panels, self.height, frames)

    @property
    def shape_on_gpu(self) -> Shape:
        """The chunks that transfer has finished stay on the GPU, but no longer pass through the model."""
        at_once = self.frames_at_once
        finished = 0 if self.extra_params.rollout else max(0, self.num_frames - at_once)
        return Shape(self.width, self.height, at_once + finished // 2)

    @property
    def frames_at_once(self) -> int:
        """Transfer and rollouts render chunks of a fixed length, and pad a video that is shorter."""
        options = self.extra_params
        if options.rollout and options.action_chunk_size:
            return options.action_chunk_size + 1
        return 1 if self.num_frames == 1 else options.num_video_frames_per_chunk or self.num_frames

    @property
    def chunks(self) -> int:
        if self.num_frames <= self.frames_at_once:
            return 1
        stride = self.frames_at_once - (
            1 if self.extra_params.rollout else self.extra_params.num_conditional_frames or 0
        )
        return 1 + math.ceil((self.num_frames - self.frames_at_once) / stride)

    @property
    def total_steps(self) -> int:
        return self.num_inference_steps * self.chunks * self.n

    @property
    def preview_steps(self) -> tuple[int, ...]:
        """After which the partial images are made: evenly spaced, and none twice."""
        parts, steps = self.partial_images + 1, self.num_inference_steps
        return tuple(sorted({math.ceil(part * steps / parts) for part in range(1, parts)} - {steps}))

    @property
    def step_work(self) -> int:
        """In pixels, for each pass of the model that a step takes."""
        passes = 1 + (self.guidance_scale > 1) + (self.extra_params.control_guidance not in (None, 1))
        return int(self.width * self.height * self.frames_at_once * (1 + len(self.controls)) * passes)

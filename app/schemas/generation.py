"""What the video and image routes accept."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from app.schemas.fields import (
    Boolean,
    Count,
    Fps,
    JsonText,
    LowerCase,
    Numeric,
    Seconds,
    Seed,
    Side,
    Size,
    Steps,
    refused,
)
from app.schemas.options import Guidance, Prompt, PromptOptions, VideoOptions
from app.schemas.references import Adapter, Reference
from engines.base.validation import StrictModel, agreed
from engines.generator.request import CONTROL_TYPES, ControlType, ImageFormat, Quality

REFERENCES = ("input_reference", "input_references", "image_reference", "video_reference")
# These can hold a data URL or rows of actions.
LONG_FIELDS = {
    *REFERENCES,
    *CONTROL_TYPES,
    *("video", "control_reference", "action", "action_path", "extra_params", "extra_args"),
}
MAX_TAKES = 16


def _image_format(value: Any) -> Any:
    return "jpeg" if value == "jpg" else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank. Ask a question, or leave it out.")
    return text.strip()


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


Label = Annotated[str, Field(max_length=512), BeforeValidator(_as_text)]
Metadata = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00]*$")], Label],
    Field(max_length=16),
    JsonText,
]
Length = Annotated[Seconds, Field(gt=0)]
OnlyOne = Annotated[Literal[1, "1"], Field(description="For several takes, send best_of, or a request for each.")]
ForOtherModels = Annotated[Any, refused("Cosmos3 cannot take this input. Remove it.")]


class OtherModelsKnobs(StrictModel):
    """vLLM-Omni's and OpenAI's routes take these, and Cosmos3 has no use for them. Each earns a warning."""

    quality: Any = Field(None, description="`draft` lowers the steps and size that are left unset.")
    true_cfg_scale: Any = None
    style: Any = None
    moderation: Any = None
    partial_images: Any = None
    bot_task: Any = None
    layers: Any = None
    generator_device: Any = None
    vae_use_slicing: Any = None
    vae_use_tiling: Any = None
    guidance_scale_2: Any = None
    boundary_ratio: Any = None
    short_edge: Any = None
    start_time_seconds: Any = None
    enable_frame_interpolation: Any = None
    frame_interpolation_exp: Any = None
    frame_interpolation_scale: Any = None
    frame_interpolation_model_path: Any = None


class Tracking(StrictModel):
    metadata: Metadata = {}
    callback_url: Annotated[str, Field(max_length=2048)] | None = None
    user: str | None = Field(None, description="The caller's own label. Not stored.")


class LoopFields(StrictModel):
    enhance_prompt: Boolean | None = Field(None, description="The reasoner expands the prompt into a structured one.")
    best_of: Annotated[int, Field(ge=1, le=MAX_TAKES), Numeric] | None = Field(None, description="Takes to judge.")
    min_score: Annotated[float, Field(ge=0, le=1), Numeric] | None = Field(None, description="Stop at such a take.")
    criteria: Annotated[str, Field(max_length=2000), AfterValidator(_not_blank)] | None = Field(
        None, description="Your own question about each take, to which Yes is the good answer."
    )
    reasoner: str | None = Field(None, description="The one that enhances and judges. Default: the first.")


class GenerationBody(PromptOptions, OtherModelsKnobs, LoopFields):
    prompt: Annotated[Prompt, Field(min_length=1)]
    model: str | None = None
    size: Size = None
    width: Side | None = None
    height: Side | None = None
    num_inference_steps: Steps | None = None
    guidance_scale: Guidance | None = None
    seed: Seed | None = None
    lora: Adapter | None = None
    extra_params: Annotated[PromptOptions | None, JsonText] = None
    extra_args: Annotated[PromptOptions | None, JsonText] = Field(None, description="Same as extra_params.")
    user: str | None = Field(None, description="The caller's own label. Not stored.")
    return_stage_metrics: Boolean | None = Field(None, description="The timings are always returned.")


class VideoParams(StrictModel):
    width: Side | None = None
    height: Side | None = None
    num_frames: Count | None = None
    fps: Fps | None = None


class VideoBody(GenerationBody, VideoOptions, VideoParams, Tracking):
    seconds: Length | None = None
    extra_params: Annotated[VideoOptions | None, JsonText] = None
    extra_args: Annotated[VideoOptions | None, JsonText] = Field(None, description="Same as extra_params.")
    video_params: Annotated[VideoParams | None, JsonText] = None
    num_outputs_per_prompt: OnlyOne | None = None

    input_reference: Reference | None = Field(None, description="An image or video: an upload, a URL or an id.")
    input_references: Reference | None = None
    image_reference: Reference | None = None
    video_reference: Reference | None = None
    control_reference: Reference | None = None
    control_type: Annotated[ControlType, LowerCase] | None = None
    audio_reference: ForOtherModels = None
    source_video: ForOtherModels = None
    source_audio: ForOtherModels = None
    video_noise_mask: ForOtherModels = None
    audio_noise_mask: ForOtherModels = None

    def with_video_params(self) -> "VideoBody":
        nested = self.video_params.model_dump(exclude_none=True) if self.video_params else {}
        return self.model_copy(
            update={name: agreed(name, getattr(self, name), value) for name, value in nested.items()}
        )


class DerivedBody(VideoBody):
    """For an edit or an extension."""

    video: Reference | None = Field(None, description="The source: an upload, a URL or a stored video's id. Required.")


class RemixBody(Tracking, LoopFields):
    prompt: Annotated[Prompt, Field(min_length=1)]
    seed: Seed | None = None
    best_of: Annotated[int, Field(ge=0, le=MAX_TAKES), Numeric] | None = Field(None, description="0 turns it off.")
    quality: Annotated[Quality, LowerCase] | None = Field(None, description="Changes the steps. Default: the source's.")


class ImageBody(GenerationBody):
    n: Annotated[int, Field(ge=1, le=10), Numeric] = 1
    response_format: Annotated[Literal["b64_json", "url", "file"], LowerCase] = "b64_json"
    output_format: Annotated[ImageFormat, BeforeValidator(_image_format), LowerCase] = "png"
    output_compression: Annotated[int, Field(ge=0, le=100), Numeric] | None = None
    stream: Boolean = False
    background: Literal["auto", "opaque"] | None = None

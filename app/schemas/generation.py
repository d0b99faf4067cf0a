"""What the video and image routes accept."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Self

from pydantic import AfterValidator, BeforeValidator, Field

from app.schemas.fields import (
    Boolean,
    Count,
    Fps,
    JsonText,
    LowerCase,
    Numeric,
    Priority,
    Prompt,
    Seconds,
    Seed,
    Side,
    Size,
    Steps,
    refused,
)
from app.schemas.options import Control, Guidance, PromptOptions, VideoOptions
from app.schemas.references import Adapter, Location, Reference, as_url
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel, agreed, given_twice
from engines.generator.request import CONTROL_TYPES, REFERENCE, ControlType, ImageFormat, Quality

REFERENCES = ("input_reference", "input_references", "image_reference", "video_reference")
# These can hold a data URL or rows of actions.
LONG_FIELDS = {
    *REFERENCES,
    *CONTROL_TYPES,
    *("video", "control_reference", "action", "action_path", "extra_params", "extra_args"),
}
MAX_TAKES = 16
SYNONYMS = {
    "image_size": "resolution",
    "sound_gen": "generate_sound",
    "audio_duration": "sound_duration",
    "action_view_point": "view_point",
    "action_cinematography_framing": "framing",
}
# What clients send for an option that they leave alone.
NEUTRAL = (None, False, "auto", "false", "False", "0")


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
AskedPriority = Annotated[
    Priority | None,
    Field(description="A higher job pauses a lower one. Default: normal for a video, and high for images."),
]
AskedSeed = Annotated[Seed | None, Field(description="-1 draws one, which the reply reports.")]
Criteria = Annotated[str, Field(max_length=2000), AfterValidator(_not_blank)]
Length = Annotated[Seconds, Field(gt=0)]
OnlyOne = Annotated[Literal[1, "1"], Field(description="For several takes, send best_of, or a request for each.")]
ForOtherModels = Annotated[Any, refused("Cosmos3 cannot take this input. Remove it.")]


class OtherModelsFields(StrictModel):
    """vLLM-Omni's and OpenAI's routes take these, and Cosmos3 has no use for them. Each earns a warning."""

    quality: Any = Field(None, description="`draft` lowers the steps and size that are left unset.")
    true_cfg_scale: Any = None
    style: Any = None
    moderation: Any = None
    partial_images: Any = Field(None, description="In a stream of images, up to 3 previews of the first.")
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


class RefinementFields(StrictModel):
    enhance_prompt: Boolean | None = Field(None, description="The reasoner expands the prompt into a structured one.")
    best_of: Annotated[int, Field(ge=1, le=MAX_TAKES), Numeric] | None = Field(None, description="Takes to judge.")
    min_score: Annotated[float, Field(ge=0, le=1), Numeric] | None = Field(None, description="Stop at such a take.")
    criteria: Criteria | None = Field(
        None, description="Your own question about each take, to which Yes is the good answer."
    )
    reasoner: str | None = Field(None, description="The one that enhances and judges. Default: the first.")


class GenerationBody(PromptOptions, OtherModelsFields, RefinementFields):
    prompt: Annotated[Prompt, Field(min_length=1)]
    model: str | None = None
    size: Size = None
    width: Side | None = None
    height: Side | None = None
    num_inference_steps: Steps | None = None
    guidance_scale: Guidance | None = None
    seed: AskedSeed = None
    lora: Adapter | None = None
    priority: AskedPriority = None
    extra_params: Annotated[PromptOptions | None, JsonText] = None
    extra_args: Annotated[PromptOptions | None, JsonText] = Field(None, description="Same as extra_params.")
    user: str | None = Field(None, description="The caller's own label. Not stored.")
    return_stage_metrics: Boolean | None = Field(None, description="The timings are always returned.")
    _at_top_level: frozenset[str] = frozenset()

    def merged(self) -> Self:
        """With each option at the top level and under its main name, wherever and however it was sent."""
        fields: dict[str, Any] = {}
        for place in (self.extra_params, self.extra_args, getattr(self, "video_params", None), self):
            prefix = "" if isinstance(place, GenerationBody | VideoParams) else "extra_params."
            for spelling, value in place or ():
                name = SYNONYMS.get(spelling, spelling)
                fields[name] = agreed(prefix + spelling, fields.get(name), value)
        merged = self.model_copy(update=fields)
        merged._at_top_level = frozenset(self.given(self.model_fields_set))
        return merged

    def param_of(self, option: str) -> str:
        """For a merged body: the option as the client wrote it, or where it would go."""
        return option if option in self._at_top_level else f"extra_params.{option}"

    def refuse(self, option: str, reason: str) -> NoReturn:
        raise InvalidInput(self.param_of(option), reason)

    def given(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(self, name, None) is not None]

    @property
    def asked_quality(self) -> Quality | None:
        """OpenAI's values, such as `hd`, all stand for the usual quality."""
        if self.quality in NEUTRAL:
            return None
        return "draft" if str(self.quality).strip().lower() == "draft" else "standard"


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

    def merged(self) -> Self:
        merged = super().merged()
        for state in (merged.observation, merged.robot_obs):
            nested = {name: agreed(name, getattr(merged, name), value) for name, value in state or ()}
            merged = merged.model_copy(update=nested)
        return merged

    @property
    def controls(self) -> dict[str, Control]:
        given = self.given(CONTROL_TYPES)
        return {name: getattr(self, name) or Control() for name in CONTROL_TYPES if name in (*given, self.control_type)}

    def media(self, uploads: Mapping[str, Path]) -> dict[str, tuple[str, Path | str]]:
        """The reference and the controls, each with its field and its upload or location."""
        sent: dict[str, Path | str] = dict(uploads)
        sent |= {name: value.location for name, value in self if isinstance(value, Location)}
        if "control_reference" in sent and self.control_type is None:
            raise InvalidInput("control_type", f"say what control_reference is: {', '.join(CONTROL_TYPES)}.")
        names = [name for name in ("video", *REFERENCES) if name in sent]
        if len(names) > 1:
            raise InvalidInput(names[1], f"Cosmos3 starts from one reference, and {names[0]} is given too. Send one.")
        media = {REFERENCE: (names[0], sent[names[0]])} if names else {}
        for name, control in self.controls.items():
            if name == self.control_type and "control_reference" in sent:
                if control.control_path is not None:
                    raise given_twice("control_reference")
                media[name] = "control_reference", sent["control_reference"]
            elif control.control_path is not None:
                media[name] = self.param_of(name), as_url(control.control_path)
        return media


class DerivedBody(VideoBody):
    """For an edit or an extension."""

    video: Reference | None = Field(None, description="The source: an upload, a URL or a stored video's id. Required.")

    def media(self, uploads: Mapping[str, Path]) -> dict[str, tuple[str, Path | str]]:
        if self.video is None and "video" not in uploads:
            raise InvalidInput("video", "send the source, as a file or as its id.", "missing_required_parameter")
        return super().media(uploads)


class RemixBody(Tracking, RefinementFields):
    prompt: Annotated[Prompt, Field(min_length=1)]
    seed: AskedSeed = None
    priority: AskedPriority = None
    best_of: Annotated[int, Field(ge=0, le=MAX_TAKES), Numeric] | None = Field(None, description="0 turns it off.")
    quality: Annotated[Quality, LowerCase] | None = Field(None, description="Changes the steps. Default: the source's.")


class ImageBody(GenerationBody):
    n: Annotated[int, Field(ge=1, le=10), Numeric] = 1
    response_format: Annotated[Literal["b64_json", "url", "file"], LowerCase] = "b64_json"
    output_format: Annotated[ImageFormat, BeforeValidator(_image_format), LowerCase] = "png"
    output_compression: Annotated[int, Field(ge=0, le=100), Numeric] | None = None
    stream: Boolean = False
    background: Literal["auto", "opaque"] | None = None

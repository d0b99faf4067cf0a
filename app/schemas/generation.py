"""What the video and image routes accept."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from app.schemas.fields import Count, JsonText, LowerCase, Numeric, Positive, Seed, Side, Size, Steps, text_as
from engines.generator.request import ImageFormat
from engines.validation import StrictModel

MAX_PROMPT_CHARACTERS = 200_000


def _structured_prompt(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict) else value


def _image_format(value: Any) -> Any:
    return "jpeg" if value == "jpg" else value


Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS), BeforeValidator(_structured_prompt)]
FlowShift = Annotated[float, Field(ge=0.01, le=100), Numeric]
Timestep = Annotated[float, Field(ge=0, le=1000), Numeric]


class ExtraParams(StrictModel):
    """The Cosmos3 pipeline's own options, for the modes that are served."""

    flow_shift: FlowShift | None = None
    negative_prompt: Prompt | None = None
    max_sequence_length: Annotated[int, Field(ge=1, le=32768), Numeric] | None = None
    use_resolution_template: bool | None = None
    use_duration_template: bool | None = None
    negative_metadata_mode: Annotated[Literal["none", "same", "inverse"], LowerCase] | None = None
    use_system_prompt: bool | None = None
    system_prompt: Prompt | None = None
    guidance_interval: tuple[Timestep, Timestep] | None = None
    guardrails: bool | None = None


class GenerationBody(StrictModel):
    prompt: Annotated[Prompt, Field(min_length=1)]
    model: str | None = None
    negative_prompt: Prompt | None = None
    size: Size = None
    width: Side | None = None
    height: Side | None = None
    num_inference_steps: Steps | None = None
    guidance_scale: Annotated[float, Field(ge=0, le=20), Numeric] | None = None
    flow_shift: FlowShift | None = None
    seed: Seed | None = None
    extra_params: Annotated[ExtraParams | None, JsonText] = None
    extra_args: Annotated[ExtraParams | None, JsonText] = Field(None, description="Same as extra_params.")
    user: str | None = Field(None, description="The caller's own label. Not stored.")


class ImageReference(StrictModel):
    image_url: str | None = None
    file_id: str | None = None

    @model_validator(mode="after")
    def _names_its_picture_once(self) -> "ImageReference":
        if (self.image_url is None) == (self.file_id is None):
            raise ValueError("give either 'image_url' or 'file_id'.")
        return self

    @property
    def location(self) -> str:
        return self.image_url or self.file_id or ""


class VideoBody(GenerationBody):
    seconds: Positive | None = None
    num_frames: Count | None = None
    fps: Annotated[float, Field(ge=1, le=240), Numeric] | None = None
    input_reference: Annotated[ImageReference, text_as("image_url")] | None = Field(
        None, description="The first frame: a URL, a file's id, or in a form an uploaded picture."
    )


class ImageBody(GenerationBody):
    n: Annotated[int, Field(ge=1, le=10), Numeric] = 1
    response_format: Annotated[Literal["b64_json", "url"], LowerCase] = "b64_json"
    output_format: Annotated[ImageFormat, BeforeValidator(_image_format), LowerCase] = "png"
    output_compression: Annotated[int, Field(ge=0, le=100), Numeric] | None = None
    stream: Literal[False] = False
    # Hints for OpenAI's models. Each earns a warning.
    quality: str | None = None
    style: str | None = None
    moderation: str | None = None
    background: Literal["auto", "opaque"] | None = None

"""What every mode does alike in resolving a request: quality, size, length and the sampler's settings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from app.generation.references import Excerpt, Reference
from app.generation.source import at_quality, draft_steps, inherited_fields
from app.schemas.fields import MAX_SIDE, drawn
from app.schemas.generation import NEUTRAL, GenerationBody, OtherModelsFields, VideoBody
from app.schemas.options import MAX_FRAMES, UnusedOptions
from engines.base.errors import InvalidInput
from engines.generator.grid import SIDE_STEP, Size, bucket_for, frames_rounded_up, resolution_near
from engines.generator.profile import Defaults, Profile
from engines.generator.request import CONTROL_TYPES, REFERENCE, ExtraParams, GenerationRequest, Params, Quality
from engines.media.conditioning import covering_size, frame_rate, is_steady

Body = TypeVar("Body", bound=GenerationBody)
Value = TypeVar("Value")
# A reference is scaled to cover the frame before it is cropped, which a sliver must not turn into gigabytes.
MOST_COVERING_PIXELS = 2**27
DRAFT_RESOLUTIONS = {"720": "480", "704": "480", "480": "256"}


class Mode(ABC, Generic[Body]):
    """Resolves one merged body, and adds a warning for each difference between that and what will be rendered."""

    shrinks_drafts = True
    """Whether `quality=draft` lowers the default size too, and not only the steps."""

    def __init__(
        self, body: Body, profile: Profile, warnings: list[str], source: GenerationRequest | None = None
    ) -> None:
        """`source` is how the reference was made, where an edit or an extension starts from a stored video."""
        if body.seed is not None:  # Before a source's is inherited, which must stay as it is.
            body = body.model_copy(update={"seed": drawn(body.seed)})
        self.body, self.profile, self.warnings, self.source = body, profile, warnings, source
        asked, inherited = body.asked_quality, source.quality if source else "standard"
        self.quality: Quality = asked or inherited
        if "draft" in (asked, inherited):  # So that it does not earn the warning of an unused field.
            self.body = body.model_copy(update={"quality": None})
        if self.quality == "draft" and self.shrinks_drafts:
            self.profile = replace(profile, video=_draft_sized(profile.video), image=_draft_sized(profile.image))
        has_steps = body.num_inference_steps is not None or profile.distilled_steps is not None
        if asked == "draft" and has_steps and (not self.shrinks_drafts or self.given_size() or body.resolution):
            warnings.append("quality has no effect: neither the steps nor the size is left to it.")
        self.full_steps: int | None = None

    @abstractmethod
    def resolve(self) -> GenerationRequest: ...

    def default(self, **fields: Any) -> None:
        """Sets those that the client left out."""
        unset = {name: value for name, value in fields.items() if getattr(self.body, name) is None}
        self.body = self.body.model_copy(update=unset)

    def ignore(self, options: Iterable[str], when: str) -> None:
        """Takes them off the body, with a warning for each that was sent."""
        given = self.body.given(options)
        self.body = self.body.model_copy(update=dict.fromkeys(given))
        self.warnings += [f"{name} has no effect {when}." for name in given]

    def given_size(self) -> Size | None:
        body = self.body
        if body.size is not None:
            if body.width not in (None, body.size[0]) or body.height not in (None, body.size[1]):
                raise InvalidInput("size", "it disagrees with width and height. Send one or the other.")
            return body.size
        if body.width and body.height:
            return body.width, body.height
        if body.width or body.height:
            raise InvalidInput("height" if body.width else "width", "send width and height together.")
        return None

    def size(self, default: Size) -> Size:
        if given := self.given_size():
            self.ignore(["resolution", "aspect_ratio"], "beside a size")
        elif self.body.resolution or self.body.aspect_ratio:
            return self.bucket(default)
        width, height = given or default
        fitted = width - width % SIDE_STEP, height - height % SIDE_STEP
        if fitted != (width, height):
            self.warnings.append(f"size {width}x{height} became {spelt(fitted)}: sides are multiples of {SIDE_STEP}.")
        return fitted

    def bucket(self, near: Size) -> Size:
        width, height = map(int, self.body.aspect_ratio.split(",")) if self.body.aspect_ratio else near
        self.default(resolution=(resolution := self.body.resolution or resolution_near(near)))
        return bucket_for((width, height), resolution)

    def request(self, size: Size, defaults: Defaults, params: Params | None, **fields: Any) -> GenerationRequest:
        """`params` are the options that the mode has worked out. The others are stored as they were sent."""
        self.ignore(UnusedOptions.model_fields, "on this model")
        unused = [name for name in OtherModelsFields.model_fields if getattr(self.body, name) not in NEUTRAL]
        self.ignore(unused, "on this model")
        if self.body.system_prompt is not None:
            self.default(use_system_prompt=True)
        body, steps = self.body, self.body.num_inference_steps or defaults.num_inference_steps
        guidance = given_or(body.guidance_scale, defaults.guidance_scale)
        if self.profile.distilled_steps is not None:
            steps, guidance = self.profile.distilled_steps, 1.0
            for name, used in (("num_inference_steps", steps), ("guidance_scale", guidance), ("flow_shift", None)):
                if getattr(body, name) not in (None, used):
                    self.warnings.append(f"{name} has no effect on this distilled model.")
        elif self.quality == "draft" and body.num_inference_steps is None:
            steps, self.full_steps = draft_steps(steps), steps
        sent = body.model_dump(include=ExtraParams.model_fields.keys() - CONTROL_TYPES)
        return GenerationRequest(
            prompt=body.prompt,
            negative_prompt=body.negative_prompt or "",
            width=size[0],
            height=size[1],
            num_inference_steps=steps,
            guidance_scale=guidance,
            flow_shift=body.flow_shift or defaults.flow_shift,
            seed=given_or(body.seed, drawn()),
            quality=self.quality,
            full_steps=self.full_steps,
            extra_params=ExtraParams.model_validate(sent | (params.model_dump() if params else {})),
            **fields,
        )


class VideoMode(Mode[VideoBody]):
    def __init__(
        self,
        body: VideoBody,
        profile: Profile,
        warnings: list[str],
        source: GenerationRequest | None,
        references: Mapping[str, Reference],
    ) -> None:
        for reference in references.values():
            warnings += [f"{reference.param}: {warning}" for warning in reference.media.warnings]
        super().__init__(body, profile, warnings, source)
        if not any(reference.media.is_raw for reference in references.values()):
            self.ignore(["source_fps"], "without a video that records no times")
        self.references = references
        self.reference = references.get(REFERENCE)
        self.excerpts: dict[str, Excerpt] = {}
        """What the render takes of each reference. `resolve` fills it."""
        if source:
            source = at_quality(source, self.quality, profile)
            self.full_steps = None if body.num_inference_steps else source.full_steps
            self.default(**inherited_fields(body, source, profile))

    def video(
        self,
        size: Size,
        frames: int,
        fps: float,
        defaults: Defaults,
        params: Params,
        *,
        from_image: bool = False,
        **fields: Any,
    ) -> GenerationRequest:
        if not self.body.generate_sound:
            self.ignore(["sound_duration"], "without generate_sound")
            if self.reference and self.reference.has_sound:
                self.warnings.append("video has sound, and the new frames have none.")
        fields |= {"has_reference": True} if from_image else {"videos": tuple(self.excerpts)}
        return self.request(size, defaults, params, modality="video", num_frames=frames, fps=fps, **fields)

    def crop(self, name: str, positions: Sequence[int], size: Size) -> None:
        param, shape = self.references[name].param, self.references[name].media.size
        if math.prod(covering_size(shape, size)) > MOST_COVERING_PIXELS:
            raise InvalidInput(param, f"at {spelt(shape)} it is too far from {spelt(size)}. Crop it first.")
        if not math.isclose(shape[0] / shape[1], size[0] / size[1], rel_tol=0.05):
            self.warnings.append(f"{param} is cropped around its centre to the shape of {spelt(size)}.")
        self.excerpts[name] = Excerpt(self.references[name], positions, size)

    def fps(self, video: Reference | None = None, default: float | None = None) -> float:
        """A video is taken frame by frame, so its own rate is the default."""
        if video is None or video.frame_count == 1:
            return self.body.fps or default or self.profile.fps
        own = frame_rate(video.media)
        fps = self.body.fps or default or min(max(own, 1), 240)
        if not math.isclose(fps, own, rel_tol=0.01):
            self.warnings.append(f"{video.param} has {own:g} fps, and its frames are taken one by one at {fps:g} fps.")
        elif not is_steady(video.media):
            self.warnings.append(
                f"{video.param} has an uneven rate, and its frames are taken one by one at {fps:g} fps."
            )
        return fps

    def asked_frames(self, fps: float) -> int | None:
        from_seconds = None if self.body.seconds is None else max(1, round(self.body.seconds * fps))
        asked = self.body.num_frames or from_seconds
        if asked and from_seconds and frames_rounded_up(from_seconds) != frames_rounded_up(asked):
            reason = f"at {fps:g} fps it is {from_seconds} frames, but num_frames is {asked}. Send only one."
            raise InvalidInput("seconds", reason)
        return asked

    def within_limit(self, frames: int) -> int:
        if frames > MAX_FRAMES:
            param = "seconds" if self.body.seconds and not self.body.num_frames else "num_frames"
            raise InvalidInput(param, f"that is {frames} frames, and the most is {MAX_FRAMES}. Ask for fewer.")
        return frames

    def first_or_last(self, video: Reference, count: int) -> range:
        positions = range(video.frame_count)
        return positions[-count:] if self.body.condition_video_keep == "last" else positions[:count]


def given_or(given: Value | None, default: Value) -> Value:
    """For a field where zero is a value."""
    return default if given is None else given


def spelt(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def same_shape(reference: Size, default: Size) -> Size:
    """The reference's proportions at the default's area."""
    scale = math.sqrt(math.prod(default) / math.prod(reference))
    width, height = (min(max(round(side * scale / SIDE_STEP) * SIDE_STEP, SIDE_STEP), MAX_SIDE) for side in reference)
    return width, height


def _draft_sized(defaults: Defaults) -> Defaults:
    """At the next lower of the resolutions that the model was trained on, or else half of each side."""
    usual = defaults.size
    if (lower := DRAFT_RESOLUTIONS.get(resolution_near(usual))) is None:
        return replace(defaults, size=same_shape(usual, (usual[0] // 2, usual[1] // 2)))
    trained = bucket_for(usual, lower)
    keeps_the_shape = math.isclose(trained[0] / trained[1], usual[0] / usual[1], rel_tol=0.07)
    return replace(defaults, size=trained if keeps_the_shape else same_shape(usual, trained))

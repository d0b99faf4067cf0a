"""Turns what a client asked for into exactly what will be rendered, with a warning for each difference."""

import json
import math
import secrets
from typing import Any, TypeVar

from app.deployment import GeneratorPlan
from app.schemas.fields import MAX_SIDE
from app.schemas.generation import GenerationBody, ImageBody, VideoBody
from engines.errors import InvalidInput
from engines.generator.profile import FRAME_STEP, SIDE_STEP, Defaults
from engines.generator.request import GenerationRequest
from engines.memory.generator import Render
from engines.memory.reasoner import gib
from engines.validation import agreed

MAX_FRAMES = 4001

Value = TypeVar("Value")


class Resolver:
    """For one request."""

    def __init__(self, generator: GeneratorPlan) -> None:
        self._profile = generator.profile
        self._guardrails = generator.spec.guardrails
        self._max_render_pixels = generator.max_render_pixels
        self._room = generator.room
        self.warnings: list[str] = []

    def video(self, body: VideoBody, reference_size: tuple[int, int] | None) -> GenerationRequest:
        if self._profile.distilled_steps is not None and reference_size is None:
            raise InvalidInput("input_reference", "this distilled model makes video only from a picture. Add one.")
        defaults = self._profile.video
        default_size = _same_shape(reference_size, defaults.size) if reference_size else defaults.size
        fps = body.fps or self._profile.fps
        request = GenerationRequest(
            modality="video",
            num_frames=self._length(body, fps),
            fps=fps,
            has_reference=reference_size is not None,
            **self._shared(body, defaults, default_size),
        )
        if reference_size and not math.isclose(
            reference_size[0] / reference_size[1], request.width / request.height, rel_tol=0.05
        ):
            self.warnings.append(f"input_reference is cropped around its centre to the shape of {request.size}.")
        return self._within_limit(request, "size or num_frames")

    def image(self, body: ImageBody) -> GenerationRequest:
        for hint in ("quality", "style", "moderation"):
            if getattr(body, hint) not in (None, "auto"):
                self.warnings.append(f"{hint} has no effect on this model.")
        if body.output_compression not in (None, 100) and body.output_format == "png":
            self.warnings.append("output_compression has no effect on png, which is lossless.")
        request = GenerationRequest(
            modality="image",
            n=body.n,
            output_format=body.output_format,
            output_compression=_first(body.output_compression, 100),
            **self._shared(body, self._profile.image, self._profile.image.size),
        )
        if request.extra_params.get("use_duration_template"):
            self.warnings.append("use_duration_template has no effect on a picture.")
        if request.seeds[-1] >= 2**63:
            raise InvalidInput("seed", "the pictures use seed to seed + n - 1, which must be below 2^63. Lower it.")
        return self._within_limit(request, "size or n")

    def _shared(self, body: GenerationBody, defaults: Defaults, default_size: tuple[int, int]) -> dict[str, Any]:
        extra = self._extra_params(body)
        negative_prompt = agreed("negative_prompt", body.negative_prompt, extra.pop("negative_prompt", None))
        flow_shift = agreed("flow_shift", body.flow_shift, extra.pop("flow_shift", None))
        steps = _first(body.num_inference_steps, defaults.num_inference_steps)
        guidance = _first(body.guidance_scale, defaults.guidance_scale)
        if self._profile.distilled_steps is not None:
            steps, guidance = self._profile.distilled_steps, 1.0
            for name, asked, used in (
                ("num_inference_steps", body.num_inference_steps, steps),
                ("guidance_scale", body.guidance_scale, guidance),
                ("flow_shift", flow_shift, None),
            ):
                if asked not in (None, used):
                    self.warnings.append(f"{name} has no effect on this distilled model.")
        if guidance < 1:
            self.warnings.append("guidance_scale below 1 renders the same as 1, which is no guidance.")
        for name, value in (
            ("negative_prompt", negative_prompt),
            ("guidance_interval", extra.get("guidance_interval")),
        ):
            if value and guidance <= 1:
                self.warnings.append(f"{name} has no effect unless guidance_scale is above 1.")
        width, height = self._size(body, default_size)
        return {
            "prompt": body.prompt,
            "negative_prompt": negative_prompt or "",
            "width": width,
            "height": height,
            "num_inference_steps": steps,
            "guidance_scale": guidance,
            "flow_shift": _first(flow_shift, defaults.flow_shift),
            "seed": _first(body.seed, secrets.randbits(31)),
            "extra_params": extra,
        }

    def _extra_params(self, body: GenerationBody) -> dict[str, Any]:
        extra: dict[str, Any] = {}
        for given in filter(None, (body.extra_params, body.extra_args)):
            for name, value in given.model_dump(mode="json", exclude_none=True).items():
                extra[name] = agreed(f"extra_params.{name}", extra.get(name), value)
        low, high = extra.get("guidance_interval", (0, 0))
        if low > high:
            raise InvalidInput("extra_params.guidance_interval", "give the lower timestep first.")
        if "system_prompt" in extra and not extra.setdefault("use_system_prompt", True):
            self.warnings.append("system_prompt has no effect while use_system_prompt is false.")
        if extra.get("guardrails") and not self._guardrails:
            self.warnings.append("guardrails do not run: this server was started with them off.")
        templates = [name for name in ("use_resolution_template", "use_duration_template") if extra.get(name)]
        if "negative_metadata_mode" in extra and not templates:
            self.warnings.append("negative_metadata_mode has no effect unless one of the templates is on.")
        structured_prompt = _parse_prompt(body.prompt)
        if templates and isinstance(structured_prompt, dict):
            self.warnings.append(f"With a JSON prompt, {' and '.join(templates)} act on negative_prompt only.")
        return extra

    def _size(self, body: GenerationBody, default: tuple[int, int]) -> tuple[int, int]:
        if body.size is not None:
            width, height = body.size
            if body.width not in (None, width) or body.height not in (None, height):
                raise InvalidInput("size", "it disagrees with width and height. Send one or the other.")
        elif body.width is not None and body.height is not None:
            width, height = body.width, body.height
        elif body.width is None and body.height is None:
            width, height = default
        else:
            raise InvalidInput("height" if body.height is None else "width", "send width and height together.")
        fitted = width - width % SIDE_STEP, height - height % SIDE_STEP
        if fitted != (width, height):
            self.warnings.append(
                f"size {width}x{height} became {fitted[0]}x{fitted[1]}: sides are multiples of {SIDE_STEP}."
            )
        return fitted

    def _length(self, body: VideoBody, fps: float) -> int:
        from_seconds = None if body.seconds is None else max(1, round(body.seconds * fps))
        asked = body.num_frames or from_seconds or self._profile.num_frames
        frames = _on_frame_grid(asked)
        if from_seconds is not None and _on_frame_grid(from_seconds) != frames:
            raise InvalidInput(
                "seconds",
                f"at {fps:g} fps it is {from_seconds} frames, but num_frames is {asked}. Send only one.",
            )
        if frames > MAX_FRAMES:
            param = "num_frames" if body.num_frames else "seconds"
            raise InvalidInput(param, f"that is {asked} frames, and the most is {MAX_FRAMES}. Ask for fewer.")
        if frames != asked:
            self.warnings.append(f"{asked} frames became {frames}: a clip has {FRAME_STEP}k+1 frames.")
        return frames

    def _within_limit(self, request: GenerationRequest, knobs: str) -> GenerationRequest:
        pixels = request.width * request.height * request.num_frames * request.n
        if pixels > self._max_render_pixels:
            raise InvalidInput(
                "size",
                f"this is {pixels:,} pixels in all, over max_render_pixels ({self._max_render_pixels:,}). "
                f"Lower {knobs}.",
            )
        render = Render(request.width, request.height, request.num_frames)
        if self._room and self._room.need(render) > self._room.size:
            most = self._room.most_frames(request.width, request.height)
            remedy = f"At this size there is room for {most} frames." if most > 1 else "Lower the size."
            raise InvalidInput(
                "num_frames" if most > 1 else "size",
                f"{render} needs about {gib(self._room.need(render))} of GPU memory to render, and the server has "
                f"{gib(self._room.size)}. {remedy} Setting max_render_pixels on the server replaces this estimate.",
            )
        return request


def _first(given: Value | None, default: Value) -> Value:
    return default if given is None else given


def _on_frame_grid(frames: int) -> int:
    return math.ceil((frames - 1) / FRAME_STEP) * FRAME_STEP + 1


def _same_shape(reference: tuple[int, int], default: tuple[int, int]) -> tuple[int, int]:
    """The reference's proportions at the default's area."""
    scale = math.sqrt(default[0] * default[1] / (reference[0] * reference[1]))
    width, height = (round(side * scale / SIDE_STEP) * SIDE_STEP for side in reference)
    return min(max(width, SIDE_STEP), MAX_SIDE), min(max(height, SIDE_STEP), MAX_SIDE)


def _parse_prompt(prompt: str) -> object:
    """The prompt as JSON, or None for plain text. Refuses one that the engine could not parse."""
    try:
        return json.loads(prompt)
    except ValueError:
        return None
    except RecursionError as error:
        raise InvalidInput("prompt", "it is JSON that is nested too deeply. Flatten it.") from error

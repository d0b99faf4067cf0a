"""Turns what a client asked for into exactly what will be rendered, with a warning for each difference."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from app.generation import continuation
from app.generation.actions import with_actions
from app.generation.admission import admit, choose_lora
from app.generation.draft import Draft, Layout, Reference, VideoDraft
from app.generation.options import Options, drop_unused, merged_options, prompt_warnings
from app.generation.quality import at_quality, draft_steps, settle_quality
from app.generation.transfer import with_controls
from app.planning.catalog import ServedGenerator
from app.schemas.generation import ImageBody, VideoBody
from app.schemas.options import ActionOptions, PromptOptions, TransferOptions
from app.schemas.references import LoraChoice
from engines.base.errors import InvalidInput
from engines.generator.request import CONTROL_TYPES, GenerationRequest, Modality

Value = TypeVar("Value")
Purpose = Literal["create", "edit", "extend"]
# The other modes have guidance and shifts of their own, which would not suit a continuation.
PLAIN_MODES = ("text_to_video", "image_to_video", "video_to_video")
# These describe one frame size, which the source's file settles.
NOT_INHERITED = {"resolution", "aspect_ratio"}


@dataclass(frozen=True)
class Materials:
    """What a video request has brought."""

    options: Options
    reference: Reference | None = None
    controls: Mapping[str, Reference] = field(default_factory=dict)
    purpose: Purpose = "create"
    earlier: GenerationRequest | None = None
    """How the reference was made, where an edit or an extension starts from a stored video."""
    has_sound: bool = False


@dataclass(frozen=True)
class Resolved:
    request: GenerationRequest
    layout: Layout
    warnings: list[str]


def resolve_video(body: VideoBody, materials: Materials, generator: ServedGenerator) -> Resolved:
    draft = VideoDraft(body, dict(materials.options), generator.profile)
    special = _special_option(draft, materials.purpose)
    earlier = materials.earlier
    # An extension holds its source, and actions are predicted from the image as it is.
    settle_quality(draft, earlier, may_shrink=special != "action_mode" and materials.purpose != "extend")
    if earlier:
        _inherit(draft, at_quality(earlier, draft.quality, draft.profile), is_plain=special is None)
    reference = materials.reference
    if special == "action_mode":
        layout = with_actions(draft, reference)
    elif special:
        layout = with_controls(draft, reference, materials.controls)
    elif reference and materials.purpose != "create":
        if materials.has_sound and draft.profile.makes_sound:
            draft.options.setdefault("generate_sound", True)
        plan = continuation.edit if materials.purpose == "edit" else continuation.extension
        shrinks = materials.purpose == "edit" and draft.quality == "draft" and earlier and earlier.quality != "draft"
        layout = plan(draft, reference, earlier is not None and not shrinks)
    else:
        layout = continuation.from_reference(draft, reference)
    continuation.settle_sound(draft, layout)
    if materials.has_sound and not draft.options.get("generate_sound"):
        draft.warnings.append("video has sound, and the new frames have none.")
    return _finish(draft, layout, generator, "video")


def resolve_image(body: ImageBody, generator: ServedGenerator) -> Resolved:
    draft = Draft(body, merged_options(body), generator.profile)
    settle_quality(draft, None, may_shrink=True)
    if body.output_compression not in (None, 100) and body.output_format == "png":
        draft.warnings.append("output_compression has no effect on png, which is lossless.")
    if body.seed is not None and body.seed + body.n > 2**63:
        raise InvalidInput("seed", "the images use seed to seed + n - 1, which must be below 2^63. Lower it.")
    layout = Layout(draft.size(draft.profile.image.size), draft.profile.image)
    compression = _first(body.output_compression, 100)
    return _finish(
        draft, layout, generator, "image", n=body.n, output_format=body.output_format, output_compression=compression
    )


def _special_option(draft: VideoDraft, purpose: Purpose) -> str | None:
    """The option that selects actions or transfer, once nothing stands against it."""
    options = draft.options
    control = next((name for name in CONTROL_TYPES if name in options), None)
    special = "action_mode" if "action_mode" in options else control
    for group, is_selected, remedy in (
        (ActionOptions, "action_mode" in options, "an action_mode: policy, forward_dynamics or inverse_dynamics"),
        (TransferOptions, control is not None, f"a control: {', '.join(CONTROL_TYPES)}"),
    ):
        if not is_selected and (stray := [name for name in group.model_fields if name in options]):
            draft.refuse(stray[0], f"it needs {remedy}. Add one.")
    if control and special != control:
        draft.refuse(control, "a render has either actions or controls. Remove one.")
    if special and options.get("generate_sound"):
        draft.refuse("generate_sound", f"the model makes no sound together with {special}. Remove one.")
    if special and purpose == "extend":
        draft.refuse(special, "an extension only continues its source. Remove it.")
    return special


def _inherit(draft: VideoDraft, earlier: GenerationRequest, *, is_plain: bool) -> None:
    if draft.body.num_inference_steps is None:
        draft.full_steps = earlier.full_steps
    knobs: Options = {"num_inference_steps": earlier.num_inference_steps, "seed": earlier.seed}
    options: Options = {"negative_prompt": earlier.negative_prompt}
    shared = {"guardrails", "max_sequence_length"}
    if is_plain and earlier.mode in PLAIN_MODES and draft.profile.distilled_steps is None:
        knobs["guidance_scale"], options["flow_shift"] = earlier.guidance_scale, earlier.flow_shift
        shared = PromptOptions.model_fields.keys() - NOT_INHERITED
    if earlier.lora:
        knobs["lora"] = LoraChoice(name=earlier.lora.name, scale=earlier.lora.scale)
    draft.options = (
        options | {name: earlier.extra_params[name] for name in shared & earlier.extra_params.keys()} | draft.options
    )
    draft.body = draft.body.model_copy(
        update={n: value for n, value in knobs.items() if getattr(draft.body, n) is None}
    )


def _finish(
    draft: Draft[Any], layout: Layout, generator: ServedGenerator, modality: Modality, **fields: Any
) -> Resolved:
    body, options, defaults = draft.body, draft.options, layout.defaults
    draft.warnings += drop_unused(body, options)
    flow_shift = options.pop("flow_shift", None)
    steps = _first(body.num_inference_steps, defaults.num_inference_steps)
    guidance = _first(body.guidance_scale, defaults.guidance_scale)
    if draft.profile.distilled_steps is not None:
        steps, guidance = draft.profile.distilled_steps, 1.0
        for name, asked, used in (
            ("num_inference_steps", body.num_inference_steps, steps),
            ("guidance_scale", body.guidance_scale, guidance),
            ("flow_shift", flow_shift, None),
        ):
            if asked not in (None, used):
                draft.warnings.append(f"{name} has no effect on this distilled model.")
    elif draft.quality == "draft" and body.num_inference_steps is None:
        steps, draft.full_steps = draft_steps(steps), steps
    if "system_prompt" in options:
        options.setdefault("use_system_prompt", True)
    request = GenerationRequest(
        modality=modality,
        prompt=body.prompt,
        negative_prompt=options.pop("negative_prompt", ""),
        width=layout.size[0],
        height=layout.size[1],
        num_inference_steps=steps,
        guidance_scale=guidance,
        flow_shift=_first(flow_shift, defaults.flow_shift),
        seed=_first(body.seed, secrets.randbits(31)),
        quality=draft.quality,
        full_steps=draft.full_steps,
        extra_params=options,
        lora=body.lora and choose_lora(body.lora, generator),
        num_frames=layout.num_frames,
        fps=layout.fps,
        has_reference=layout.image is not None,
        videos=tuple(layout.videos),
        extension=layout.extension,
        **fields,
    )
    draft.warnings += prompt_warnings(request)
    return Resolved(admit(request, generator, draft.warnings), layout, draft.warnings)


def _first(given: Value | None, default: Value) -> Value:
    return default if given is None else given

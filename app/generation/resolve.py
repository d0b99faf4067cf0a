"""Turns what a client sent into exactly what will be rendered.

Each mode's own rules are in `modes/`. Here are the choice of the mode, and the checks that hold for all of them.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

from app.config.settings import DEFAULT_MAX_RENDER_PIXELS
from app.core.errors import ApiError
from app.generation.modes.actions import Actions
from app.generation.modes.base import Mode, VideoMode
from app.generation.modes.continuation import Continuation, Edit, Extend
from app.generation.modes.robot import RobotPolicy
from app.generation.modes.transfer import Transfer
from app.planning.catalog import Catalog, ServedGenerator
from app.schemas.generation import RefinementFields, VideoBody
from app.schemas.options import ActionOptions, TransferOptions
from app.schemas.references import LoraChoice
from engines.base.errors import InvalidInput
from engines.generator.captions import is_instruction
from engines.generator.grid import BUCKETS, SIDE_STEP
from engines.generator.request import CONTROL_TYPES, GenerationRequest, Lora
from engines.memory.footprints import gib
from storage.records import Refinement

CONTINUATIONS = {"create": Continuation, "edit": Edit, "extend": Extend}


def mode_for(body: VideoBody, route: str) -> type[VideoMode]:
    """Refuses the options of one mode beside those of another."""
    control = next(iter(body.controls), None)
    for options, is_selected, remedy in (
        (ActionOptions, body.action_mode, "an action_mode: policy, forward_dynamics or inverse_dynamics"),
        (TransferOptions, control, f"a control: {', '.join(CONTROL_TYPES)}"),
    ):
        if not is_selected and (stray := body.given(options.model_fields)):
            body.refuse(stray[0], f"it needs {remedy}. Add one.")
    if control and body.action_mode:
        body.refuse(control, "a render has either actions or controls. Remove one.")
    if (selector := "action_mode" if body.action_mode else control) is None:
        return CONTINUATIONS[route]
    if body.generate_sound:
        body.refuse("generate_sound", f"the model makes no sound together with {selector}. Remove one.")
    if route == "extend":
        body.refuse(selector, "an extension only continues its source. Remove it.")
    if control:
        return Transfer
    return RobotPolicy if body.given(["joint_position", "gripper_position"]) else Actions


def resolve(mode: Mode[Any], generator: ServedGenerator, takes: int | None = None) -> GenerationRequest:
    request = mode.resolve()
    lora = mode.body.lora and _choose_lora(mode.body.lora, generator)
    return admit(request.model_copy(update={"lora": lora}), generator, takes, mode.warnings)


def admit(
    request: GenerationRequest, generator: ServedGenerator, takes: int | None, warnings: list[str]
) -> GenerationRequest:
    """Holds a resolved request against what its generator has now, and notes whether the guardrails will run."""
    if request.extra_params.joint_position and not request.prompt.strip():
        raise InvalidInput("prompt", "it is blank. Say what the robot should do.")
    warnings += _prompt_warnings(request)
    _limit_memory(request, generator)
    _limit_work(request, generator, None)
    if takes:
        _limit_work(request, generator, takes)
    warnings += _beyond_training(request, generator)
    asked = request.extra_params.guardrails
    guarded = generator.spec.runs_guardrails(asked)
    if asked is False and guarded:
        raise InvalidInput("guardrails", "this server requires them. Remove it.", "guardrails_required")
    if (asked or request.guardrails) and not guarded:
        warnings.append("guardrails do not run: this server was started with them off.")
    return request.model_copy(update={"guardrails": guarded})


def choose_refinement(
    body: RefinementFields, catalog: Catalog, inherited: Refinement | None = None
) -> Refinement | None:
    """Needs no media, so that a refusal is quick."""
    given = body.model_dump(include=set(RefinementFields.model_fields), exclude_none=True)
    asked = dict(inherited or {}) | given
    if not asked.get("best_of"):
        for name in ("min_score", "criteria"):
            if name in given:
                raise InvalidInput(name, "it needs best_of, which says how many takes to judge. Add that.")
        asked |= dict.fromkeys(("best_of", "min_score", "criteria"))
    if not (wanted := [name for name in ("enhance_prompt", "best_of") if asked.get(name)]):
        if body.reasoner:
            raise InvalidInput("reasoner", "it has no effect without enhance_prompt or best_of. Add one, or remove it.")
        return None
    if not (served := catalog.names_of("reasoner")):
        reason = "it needs a reasoner, and this server has none. Start it with --reasoner or --reasoner-url."
        raise InvalidInput(wanted[0], reason, "reasoner_required")
    inherited_name = asked["reasoner"] if asked.get("reasoner") in served else None
    try:
        name = catalog.resolve(body.reasoner or inherited_name, "reasoner")
    except ApiError as error:
        raise InvalidInput("reasoner", f"use one of: {', '.join(served)}.", "model_not_found") from error
    return Refinement.model_validate(asked | {"reasoner": name})


def fit_refinement(refinement: Refinement, request: GenerationRequest, warnings: list[str]) -> Refinement | None:
    """Holds it against the resolved request."""
    if refinement.best_of and refinement.best_of < request.n:
        raise InvalidInput("best_of", f"it should be at least n, which is {request.n}.")
    if request.seed + (refinement.best_of or 1) > 2**63:
        raise InvalidInput("seed", "the takes use seed to seed + best_of - 1, which must be below 2^63. Lower it.")
    if not refinement.enhance_prompt:
        return refinement
    if request.extra_params.action_mode:
        raise InvalidInput("enhance_prompt", "an action mode takes a plain instruction, and no scene. Remove it.")
    if not (request.prompt.strip() or request.has_reference or request.videos):
        raise InvalidInput("prompt", "it is blank, so enhance_prompt has nothing to go on.")
    if isinstance(parse_prompt(request.prompt), dict):
        warnings.append("enhance_prompt has no effect on a prompt that is a JSON object already.")
        return refinement.model_copy(update={"enhance_prompt": False}) if refinement.best_of else None
    return refinement


def _limit_work(request: GenerationRequest, generator: ServedGenerator, takes: int | None) -> None:
    """Counts what passes through the model. In transfer that is whole chunks, with each control beside the video."""
    factors = {
        "pixels": request.width * request.height,
        "frames": request.frames_at_once,
        "chunks": request.chunks,
        "videos (the result and its controls)": 1 + len(request.controls),
        "steps": request.num_inference_steps,
        "takes" if takes else "images": takes or request.n,
    }
    if (work := math.prod(factors.values())) > (most := generator.entry.max_render_work):
        product = " x ".join(f"{count:,} {name}" for name, count in factors.items() if count > 1)
        reason = f"{product} is {work:,}, over max_render_work ({most:,}). Lower one of them."
        if request.chunks > 1 and (request.extra_params.num_conditional_frames or 0) > 1:
            reason += " A lower num_conditional_frames makes fewer chunks."
        raise InvalidInput("best_of" if takes else "num_inference_steps", reason)


def _choose_lora(choice: LoraChoice, generator: ServedGenerator) -> Lora:
    """A client's path only picks among the operator's adapters. It is never opened."""
    named, located = generator.entry.loras, generator.spec.loras
    by_path = [name for name in named if (choice.path or "").rstrip("/") in (named[name].rstrip("/"), located[name])]
    if choice.name in named and (choice.path is None or choice.name in by_path):
        return Lora(name=choice.name, scale=choice.scale)
    if by_path and choice.name not in named:
        return Lora(name=by_path[0], scale=choice.scale)
    remedy = f"Send only one of these names: {', '.join(named)}." if named else "Start it with --lora NAME=MODEL."
    raise InvalidInput("lora", f"the server has no such adapter. {remedy}", "lora_not_found")


def _beyond_training(request: GenerationRequest, generator: ServedGenerator) -> Iterator[str]:
    if (trained := generator.profile.trained) is None:
        return
    # A reference's own proportions are rounded to the grid, which may add a little.
    if (request.width - SIDE_STEP) * (request.height - SIDE_STEP) > max(map(math.prod, BUCKETS[trained.resolution])):
        yield f"size {request.size} is over the {trained.resolution}p that this model is made for: quality may suffer."
    frames = trained.frames
    if request.mode in ("text_to_video", "image_to_video") and request.num_frames not in (1, *frames):
        outside = f"{request.num_frames} frames are outside the {frames[0]} to {frames[-1]}"
        yield f"{outside} that this model is made for: quality may suffer."


def _limit_memory(request: GenerationRequest, generator: ServedGenerator) -> None:
    pixels = request.width * request.height * max(request.num_frames, request.frames_at_once) * request.n
    if pixels > (most := generator.entry.max_render_pixels or DEFAULT_MAX_RENDER_PIXELS):
        remedy = f"Lower size or {'n' if request.modality == 'image' else 'num_frames'}."
        raise InvalidInput("size", f"this is {pixels:,} pixels in all, over max_render_pixels ({most:,}). {remedy}")
    if generator.budget and not generator.budget.holds(request):
        budget = generator.budget.for_request(request)
        most = budget.most_frames(request.width, request.height)
        remedy = f"At this size there is room for {most} frames at once." if most > 1 else "Lower the size."
        raise InvalidInput(
            "num_frames" if most > 1 else "size",
            f"this needs about {gib(budget.need(request.shape_on_gpu))} of GPU memory to render, and the server has "
            f"{gib(budget.size)}. {remedy} Setting max_render_pixels on the server replaces this estimate.",
        )


def _prompt_warnings(request: GenerationRequest) -> Iterator[str]:
    given, effective = request.extra_params, request.effective_options
    if request.guidance_scale < 1:
        yield "guidance_scale below 1 renders the same as 1, which is no guidance."
    for name, value in (("negative_prompt", request.negative_prompt), ("guidance_interval", given.guidance_interval)):
        if value and request.guidance_scale <= 1:
            yield f"{name} has no effect unless guidance_scale is above 1."
    if given.system_prompt is not None and not given.use_system_prompt:
        yield "system_prompt has no effect while use_system_prompt is false."
    if request.modality == "image" and given.use_duration_template:
        yield "use_duration_template has no effect on an image."
    camera = "framing" if given.framing else "view_point" if given.view_point else None
    if camera and not given.canvas and not is_instruction(request.prompt):
        yield f"{camera} has no effect on a prompt that is blank or a JSON object."
    templates = ("use_resolution_template", "use_duration_template")
    if given.negative_metadata_mode and not any(effective[name] for name in templates):
        yield "negative_metadata_mode has no effect unless one of the templates is on."
    is_json = isinstance(parse_prompt(request.prompt), dict) or (camera and is_instruction(request.prompt))
    if is_json and (on := [name for name in templates if getattr(given, name)]):
        yield f"With a JSON prompt, {' and '.join(on)} act on negative_prompt only."


def parse_prompt(prompt: str) -> object:
    """The prompt as JSON, or None for plain text. Refuses one that the engine could not parse."""
    try:
        return json.loads(prompt)
    except ValueError:
        return None
    except RecursionError as error:
        raise InvalidInput("prompt", "it is JSON that is nested too deeply. Flatten it.") from error

"""Holds a resolved request against what its generator has now: limits, memory, guardrails and adapters."""

import math
from collections.abc import Iterator
from typing import Any

from app.planning.catalog import ServedGenerator
from app.schemas.references import LoraChoice
from engines.base.errors import InvalidInput
from engines.generator.budget import RenderSize
from engines.generator.grid import BUCKETS, SIDE_STEP
from engines.generator.request import GenerationRequest, Lora
from engines.memory.footprints import gib


def admit(request: GenerationRequest, generator: ServedGenerator, warnings: list[str]) -> GenerationRequest:
    _require_fit(request, generator)
    limit_work(request, generator)
    warnings += _beyond_training(request, generator)
    asked = request.extra_params.get("guardrails")
    guarded = generator.spec.runs_guardrails(asked)
    if asked is False and guarded:
        raise InvalidInput("guardrails", "this server requires them. Remove it.", "guardrails_required")
    if (asked or request.guardrails) and not guarded:
        warnings.append("guardrails do not run: this server was started with them off.")
    return request.model_copy(update={"guardrails": guarded})


def limit_work(request: GenerationRequest, generator: ServedGenerator, takes: int | None = None) -> None:
    """Counts what passes through the model. In transfer that is whole chunks, with each control beside the video."""
    factors = {
        "pixels": request.width * request.height,
        "frames": request.frames_at_once,
        "chunks": request.chunks,
        "videos (the result and its controls)": 1 + len(request.controls),
        "steps": request.num_inference_steps,
        "takes" if takes else "images": takes or request.n,
    }
    if (work := math.prod(factors.values())) > (most := generator.max_render_work):
        product = " x ".join(f"{count:,} {name}" for name, count in factors.items() if count > 1)
        overlap = " A lower num_conditional_frames makes fewer chunks." * (
            request.chunks > 1 and request.extra_params["num_conditional_frames"] > 1
        )
        reason = f"{product} is {work:,}, over max_render_work ({most:,}). Lower one of them.{overlap}"
        raise InvalidInput("best_of" if takes else "num_inference_steps", reason)


def as_precedent(stored: dict[str, Any], generator: ServedGenerator, warnings: list[str]) -> GenerationRequest:
    """An earlier job's request, less a waiver of the guardrails or an adapter that the generator does not offer."""
    options = dict(stored["extra_params"])
    if generator.spec.guardrails == "required" and options.pop("guardrails", None) is False:
        warnings.append("guardrails run, unlike on the source: this server requires them.")
    if (lora := stored.get("lora")) and lora["name"] not in generator.spec.loras:
        warnings.append(f"The source's LoRA {lora['name']} is not used: {generator.name} does not have it.")
        lora = None
    return GenerationRequest.model_validate(stored | {"extra_params": options, "lora": lora})


def choose_lora(choice: LoraChoice, generator: ServedGenerator) -> Lora:
    """A client's path only picks among the operator's adapters. It is never opened."""
    named, located = generator.loras, generator.spec.loras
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


def _require_fit(request: GenerationRequest, generator: ServedGenerator) -> None:
    frames, at_once = request.num_frames, request.frames_at_once
    pixels = request.width * request.height * max(frames, at_once) * request.n
    if pixels > generator.max_render_pixels:
        raise InvalidInput(
            "size",
            f"this is {pixels:,} pixels in all, over max_render_pixels ({generator.max_render_pixels:,}). "
            f"Lower size or {'n' if request.modality == 'image' else 'num_frames'}.",
        )
    if generator.budget and not generator.budget.holds(request):
        render, budget = RenderSize.of(request), generator.budget.for_request(request)
        most = budget.most_frames(request.width, request.height)
        remedy = f"At this size there is room for {most} frames at once." if most > 1 else "Lower the size."
        raise InvalidInput(
            "num_frames" if most > 1 else "size",
            f"this needs about {gib(budget.need(render))} of GPU memory to render, and the server has "
            f"{gib(budget.size)}. {remedy} Setting max_render_pixels on the server replaces this estimate.",
        )

"""What an edit, an extension or a remix takes over from the stored video that is its source."""

import math
from typing import Any

from app.planning.catalog import ServedGenerator
from app.schemas.fields import drawn
from app.schemas.generation import RemixBody, VideoBody
from app.schemas.references import LoraChoice
from engines.generator.profile import Profile
from engines.generator.request import GenerationRequest, PromptParams, Quality
from storage.records import Job

MOST_DRAFT_STEPS = 12
# The other modes have guidance and shifts of their own, which would not suit a continuation.
CONTINUATIONS = ("text_to_video", "image_to_video", "video_to_video")


def request_of(source: Job, generator: ServedGenerator, warnings: list[str]) -> GenerationRequest:
    """With its content's seed, and less a waiver of the guardrails or an adapter that the generator does not offer."""
    request = GenerationRequest.model_validate(source.request)
    params, lora = request.extra_params, request.lora
    if generator.spec.guardrails == "required":
        if params.guardrails is False:
            warnings.append("guardrails run, unlike on the source: this server requires them.")
        params = params.model_copy(update={"guardrails": None})
    if lora and lora.name not in generator.spec.loras:
        warnings.append(f"The source's LoRA {lora.name} is not used: {generator.name} does not have it.")
        lora = None
    return request.model_copy(update={"seed": source.seeds[0], "extra_params": params, "lora": lora})


def inherited_fields(body: VideoBody, source: GenerationRequest, profile: Profile) -> dict[str, Any]:
    """Defaults for an edit or an extension. Its size comes from the source's file."""
    names = {"num_inference_steps", "seed", "negative_prompt", "guardrails", "max_sequence_length"}
    if source.mode in CONTINUATIONS and not (body.action_mode or body.controls) and profile.distilled_steps is None:
        names |= {"guidance_scale", "flow_shift", *PromptParams.model_fields} - {"resolution", "aspect_ratio"}
    stored = dict(source) | dict(source.extra_params)
    return {name: stored[name] for name in names} | {"lora": source.lora and LoraChoice(**dict(source.lora))}


def remix(
    body: RemixBody, source: Job, takes: int, generator: ServedGenerator, warnings: list[str]
) -> GenerationRequest:
    seed = _seed_to_repeat(source, takes, warnings) if body.seed is None else drawn(body.seed)
    request = request_of(source, generator, warnings).model_copy(update={"prompt": body.prompt, "seed": seed})
    if body.quality not in (None, request.quality):
        warnings.append(f"A remix keeps its source's size, {request.size}: quality changes only the steps.")
    return at_quality(request, body.quality, generator.profile)


def at_quality(source: GenerationRequest, quality: Quality | None, profile: Profile) -> GenerationRequest:
    """Only the steps change: its inputs are stored at its size, and a seed gives another scene at another size."""
    if quality in (None, source.quality):
        return source
    steps, full_steps = source.full_steps or source.num_inference_steps, None
    if quality == "draft" and profile.distilled_steps is None:
        steps, full_steps = draft_steps(steps), steps
    return source.model_copy(update={"quality": quality, "num_inference_steps": steps, "full_steps": full_steps})


def draft_steps(usual: int) -> int:
    return min(MOST_DRAFT_STEPS, math.ceil(usual / 2))


def _seed_to_repeat(source: Job, takes: int, warnings: list[str]) -> int:
    """Where a remix's takes begin, so that the seed of the source's content is among them."""
    first: int = source.request["seed"]
    if source.status != "completed" and takes < ((source.refinement and source.refinement.best_of) or 1):
        warnings.append(f"The source has no winner, so this starts from its first take's seed, {first}.")
    return first if source.seeds[0] < first + takes else source.seeds[0]

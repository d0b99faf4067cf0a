"""What `quality=draft` lowers, and how a video made from another takes on or changes its quality."""

import math
from dataclasses import replace
from typing import Any

from app.generation.draft import Draft, same_shape
from app.generation.options import NEUTRAL
from engines.generator.grid import Size, bucket_for, resolution_near
from engines.generator.profile import Profile
from engines.generator.request import GenerationRequest, Quality

MOST_DRAFT_STEPS = 12
LOWER_RESOLUTION = {"720": "480", "704": "480", "480": "256"}


def settle_quality(draft: Draft[Any], earlier: GenerationRequest | None, *, may_shrink: bool) -> None:
    """Lowers the default sizes, from which each mode takes its own."""
    asked, inherited = _asked(draft.body.quality), earlier.quality if earlier else "standard"
    draft.quality = asked or inherited
    if "draft" in (asked, inherited):
        # Taken off the body, so that it does not earn the warning of an unused field.
        draft.body = draft.body.model_copy(update={"quality": None})
    if draft.quality == "draft" and may_shrink:
        draft.profile = _with_draft_sizes(draft.profile)
    has_steps = draft.body.num_inference_steps is not None or draft.profile.distilled_steps is not None
    if asked == "draft" and has_steps and (not may_shrink or draft.given_size() or "resolution" in draft.options):
        draft.warnings.append("quality has no effect: neither the steps nor the size is left to it.")


def draft_steps(usual: int) -> int:
    return min(MOST_DRAFT_STEPS, math.ceil(usual / 2))


def at_quality(earlier: GenerationRequest, quality: Quality | None, profile: Profile) -> GenerationRequest:
    """Only the steps change: its inputs are stored at its size, and a seed gives another scene at another size."""
    if quality in (None, earlier.quality):
        return earlier
    steps, full_steps = earlier.full_steps or earlier.num_inference_steps, None
    if quality == "draft" and profile.distilled_steps is None:
        steps, full_steps = draft_steps(steps), steps
    return earlier.model_copy(update={"quality": quality, "num_inference_steps": steps, "full_steps": full_steps})


def _asked(value: Any) -> Quality | None:
    """OpenAI's values, such as `hd`, all stand for the usual quality."""
    if value in NEUTRAL:
        return None
    return "draft" if str(value).strip().lower() == "draft" else "standard"


def _with_draft_sizes(profile: Profile) -> Profile:
    video, image = (replace(usual, size=_draft_size(usual.size)) for usual in (profile.video, profile.image))
    return replace(profile, video=video, image=image)


def _draft_size(usual: Size) -> Size:
    """The next lower of the resolutions that the model was trained on, or else half of each side."""
    if (lower := LOWER_RESOLUTION.get(resolution_near(usual))) is None:
        return same_shape(usual, (usual[0] // 2, usual[1] // 2))
    trained = bucket_for(usual, lower)
    keeps_the_shape = math.isclose(trained[0] / trained[1], usual[0] / usual[1], rel_tol=0.07)
    return trained if keeps_the_shape else same_shape(usual, trained)

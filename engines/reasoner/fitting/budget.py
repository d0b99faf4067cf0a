"""Shares a context among a conversation's text, its media and the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from engines.base.errors import InvalidInput
from engines.reasoner.fitting.fitter import Fitter, Plan

# The answer keeps this share of what the text leaves, up to this many tokens, unless max_tokens says how many.
PLAIN_RESERVE = (0.25, 2048)
THINKING_RESERVE = (0.35, 8192)
# A max_tokens that would leave the media less than this share is taken to mean "as long as there is room for".
MIN_MEDIA_SHARE = 0.25


@dataclass(frozen=True)
class Answer:
    max_tokens: int | None = None
    min_tokens: int = 0
    thinks: bool = False


def share_context(context: int, text_tokens: int, fitters: Sequence[Fitter], answer: Answer) -> list[Plan]:
    """A plan for each fitter. Together they leave room for at least one token, or `min_tokens`."""
    fewest = sum(fitter.fewest_tokens for fitter in fitters)
    require_fit(context, text_tokens, fewest, answer.min_tokens)
    free = context - text_tokens
    ideals = [fitter.plan(math.inf) for fitter in fitters]
    budget = max(fewest, free - _answer_tokens(free, sum(plan.tokens for plan in ideals), answer))

    # Modest items go first, so that what they leave goes to those that can use it.
    spare = budget - fewest
    plans = list(ideals)
    order = sorted(range(len(fitters)), key=lambda index: ideals[index].tokens - fitters[index].fewest_tokens)
    for served, index in enumerate(order):
        least = fitters[index].fewest_tokens
        allowance = least + spare // (len(order) - served)
        if ideals[index].tokens > allowance:
            plans[index] = fitters[index].plan(allowance)
        spare -= plans[index].tokens - least
    return plans


def require_fit(context: int, text_tokens: int, media_tokens: int, min_tokens: int, param: str = "messages") -> None:
    left = context - text_tokens - media_tokens
    if left < 1:
        media = f", and the media needs at least {media_tokens}" if media_tokens else ""
        raise InvalidInput(
            param,
            f"the text takes {text_tokens} tokens{media}, but the model's context holds {context} with the answer. "
            f"Cut at least {1 - left} tokens, or raise --max-model-len.",
            "context_length_exceeded",
        )
    if left < min_tokens:
        raise InvalidInput("min_tokens", f"the context has room for {left} more tokens, not {min_tokens}. Lower it.")


def _answer_tokens(free: int, wanted_by_media: int, answer: Answer) -> int:
    if answer.max_tokens and free - answer.max_tokens >= min(wanted_by_media, MIN_MEDIA_SHARE * free):
        return answer.max_tokens
    share, most = THINKING_RESERVE if answer.thinks else PLAIN_RESERVE
    return max(1, answer.min_tokens, min(int(share * free), most))

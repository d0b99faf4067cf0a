"""Shares out a context, and chooses frames and a size for each image or video, before anything is decoded."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from engines.base.errors import InvalidInput
from engines.media.framing import Size
from engines.media.items import Kind, MediaItem
from engines.reasoner.family import Family
from engines.reasoner.fitting.selection import FrameSelection, Pick, Timeline

# Frames are dropped before they are shrunk below the first, or below the second where their number was asked for.
LEGIBLE_TOKENS = 64
TINY_TOKENS = 4
# Nothing is enlarged past this many tokens, which no encoder would take.
HUGE_TOKENS = 2**17
# Each size of a model that takes no video is priced by a trial, so there are few of them.
COARSE_STEP = 0.7
# A template may put a line break on either side of a part.
SEPARATOR_TOKENS = 2
# <|vision_start|> and <|vision_end|>, around each group of frames.
DELIMITER_TOKENS = 2
# The answer keeps this share of what the text leaves, up to this many tokens, unless max_tokens says how many.
PLAIN_RESERVE = (0.25, 2048)
THINKING_RESERVE = (0.35, 8192)
# A max_tokens that would leave the media less than this share is taken to mean "as long as there is room for".
MIN_MEDIA_SHARE = 0.25

FRAME_LABEL = "Video frame at {:.2f}s:"
START_LABEL = "This clip begins at {:.2f}s of the video."


@dataclass(frozen=True)
class Plan:
    pick: Pick
    size: Size
    """As decoded, so without the overlay's strip."""
    tokens: int
    """An upper bound."""
    reduced: dict[str, Any]


@dataclass(frozen=True)
class EngineLimits:
    """For one image or video."""

    encoder_tokens: float = math.inf
    frames: float = math.inf


@dataclass(frozen=True)
class Answer:
    max_tokens: int | None = None
    min_tokens: int = 0
    thinks: bool = False


class Meter(Protocol):
    """Both calls block."""

    def text_tokens(self, text: str) -> int: ...

    def image_tokens(self, size: Size) -> int:
        """By how much one more image lengthens a prompt. Asked only of a model that takes no video."""


class Costs:
    """What frames cost in a model's prompt."""

    def __init__(self, family: Family, meter: Meter, kind: Kind, timeline: Timeline) -> None:
        self._family = family
        self._meter = meter
        self._is_video = kind == "video"
        self._image_tokens = cache(meter.image_tokens)
        # The most that telling the time can cost. Tokenizers group digits differently, so each further one is a token.
        digits = len(f"{timeline.end:.0f}") - 1
        opening, stamp = self._opening(timeline.start), self._stamp(0)
        self._time_once, self._time_per_group = opening and opening + digits, stamp and stamp + digits

    def groups(self, count: int) -> int:
        return math.ceil(count / self._family.group_frames)

    def _per_group(self, size: Size) -> int:
        if self._family.takes_video:
            return size[0] * size[1] // self._family.token_side**2
        return self._image_tokens(size)

    def at_most(self, count: int, size: Size) -> int:
        return self._time_once + self.groups(count) * (self._per_group(size) + self._time_per_group)

    def exact(self, timestamps: Sequence[float], size: Size) -> int:
        padded, step = self._family.in_groups(timestamps), self._family.group_frames
        middles = [(padded[first] + padded[first + step - 1]) / 2 for first in range(0, len(padded), step)]
        return self._opening(timestamps[0]) + sum(self._per_group(size) + self._stamp(time) for time in middles)

    def _opening(self, start: float) -> int:
        if self._family.tells_time_by != "positions" or not start:
            return 0
        return self._meter.text_tokens(START_LABEL.format(start)) + SEPARATOR_TOKENS

    def _stamp(self, seconds: float) -> int:
        match self._is_video and self._family.tells_time_by:
            case "markers":
                return self._meter.text_tokens(f"<{seconds:.1f} seconds>") + DELIMITER_TOKENS
            case "labels":
                return self._meter.text_tokens(FRAME_LABEL.format(seconds)) + SEPARATOR_TOKENS
        return 0


class Fitter:
    def __init__(
        self,
        item: MediaItem,
        selection: FrameSelection,
        family: Family,
        meter: Meter,
        limits: EngineLimits,
        overlay: bool,
    ) -> None:
        self.item = item
        self.selection = selection
        self.family = family
        self.timeline = Timeline(item, selection, even=family.tells_time_by == "positions")
        self.costs = Costs(family, meter, item.kind, self.timeline)
        self.strip = family.token_side if overlay and item.kind == "video" else 0
        self._limits = limits
        self._asked_count = len(self.timeline.asked.positions)
        self._most_frames = min(self._asked_count, selection.max_frames or self._asked_count)
        share_of_sum = math.ceil((selection.min_summed_pixels or 0) / self._most_frames)
        self._least_pixels = max(selection.min_pixels or 0, share_of_sum)
        shape = selection.size or item.size
        huge = HUGE_TOKENS * family.token_side**2
        self._asked_size = _enlarged(shape, min(self._least_pixels, huge), family.token_side)
        every_size = _rising_sizes(shape, self._asked_size, family)
        allowed = [size for size in every_size if not self._size_limit(size)] or every_size[:1]
        self._sizes = allowed if family.takes_video else _coarser(allowed)
        self._size_cap = self._size_limit(every_size[len(allowed)]) if len(allowed) < len(every_size) else None
        self.fewest_tokens = self._tokens(1, self._sizes[0])

    def plan(self, budget: float) -> Plan:
        """Within `budget` tokens, if that is at least `fewest_tokens`."""
        count, frame_limit = self._count(budget)
        step = max(0, _how_many(len(self._sizes), lambda n: not self._limit(count, self._sizes[n - 1], budget)) - 1)
        size = self._sizes[step]
        reduced: dict[str, Any] = {}
        if count < self._asked_count:
            reduced["frames"] = {"from": self._asked_count, "to": count, "by": frame_limit or "max_frames"}
        if size != self._asked_size:
            limit = self._limit(count, self._sizes[step + 1], budget) if size != self._sizes[-1] else self._size_cap
            original = self._asked_size if self.selection.size or self._least_pixels else self.item.size
            reduced["size"] = {"from": "{}x{}".format(*original), "to": "{}x{}".format(*size), "by": limit}
        return Plan(self.timeline.pick(count), size, self._tokens(count, size), reduced)

    def _count(self, budget: float) -> tuple[int, str | None]:
        """How many frames to keep, and what stands in the way of one more."""

        def most_at(size: Size, ceiling: int) -> tuple[int, str | None]:
            count = _how_many(ceiling, lambda n: not self._limit(n, size, budget))
            return count, self._limit(count + 1, size, budget) if count < self._most_frames else None

        if self.selection.size:
            floor = tiny = self._sizes[-1]
        elif self.selection.min_pixels:
            floor = tiny = self._smallest_of(self.selection.min_pixels)
        else:
            floor, tiny = (self._smallest_of(n * self.family.token_side**2) for n in (LEGIBLE_TOKENS, TINY_TOKENS))
        min_count = min(self.selection.num_frames or self.selection.min_frames or 2, self._most_frames)
        count, limit = most_at(floor, self._most_frames)
        if count < min_count:
            count, limit = most_at(tiny, min_count)
            limit = limit or self._limit(count + 1, floor, budget)
        return max(count, min(self.family.group_frames, self._most_frames)), limit

    def _smallest_of(self, pixels: int) -> Size:
        return next((size for size in self._sizes if math.prod(size) >= pixels), self._sizes[-1])

    def _tokens(self, count: int, size: Size) -> int:
        return self.costs.at_most(count, (size[0], size[1] + self.strip))

    def _size_limit(self, size: Size) -> str | None:
        if math.prod(size) > (self.selection.max_pixels or math.inf):
            return "max_pixels"
        return "model" if max(size) > (self.family.tile_side or math.inf) else None

    def _limit(self, count: int, size: Size, budget: float) -> str | None:
        """The first limit that these frames would break."""
        cell = self.family.token_side**2
        pixels = self.costs.groups(count) * size[0] * (size[1] + self.strip)
        if count * math.prod(size) > (self.selection.max_summed_pixels or math.inf):
            return "size.longest_edge"
        if pixels > (self.selection.total_pixels or self.family.usual_tokens * cell):
            return "total_pixels"
        if self._tokens(count, size) > budget:
            return "context"
        if count > self._limits.frames:
            return "limit_mm_per_prompt"
        return "encoder_cache" if pixels > self._limits.encoder_tokens * cell else None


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


def _how_many(most: int, fits: Callable[[int], bool]) -> int:
    """The largest number up to `most` that fits, or 0."""
    return bisect_left(range(1, most + 1), True, key=lambda number: not fits(number))


def _on_grid(size: tuple[float, float], side: int) -> Size:
    return max(1, round(size[0] / side)) * side, max(1, round(size[1] / side)) * side


def _enlarged(size: Size, pixels: int, side: int) -> Size:
    """On the grid, and of at least this many pixels."""
    if math.prod(nearest := _on_grid(size, side)) >= pixels:
        return nearest
    scale = math.sqrt(pixels / math.prod(size))
    return math.ceil(size[0] * scale / side) * side, math.ceil(size[1] * scale / side) * side


def _rising_sizes(shape: Size, largest: Size, family: Family) -> list[Size]:
    """Rising sizes of about this shape, from one token to `largest`."""
    side = family.token_side
    # Half steps, so that width and height each get their turn to grow.
    scales = (half_steps * side / 2 / max(shape) for half_steps in range(1, 2 * max(largest) // side + 1))
    sizes = (_on_grid((shape[0] * scale, shape[1] * scale), side) for scale in scales)
    return [*dict.fromkeys(size for size in sizes if math.prod(size) < math.prod(largest)), largest]


def _coarser(sizes: list[Size]) -> list[Size]:
    kept = sizes[-1:]
    for size in reversed(sizes):
        if math.prod(size) <= COARSE_STEP * math.prod(kept[-1]):
            kept.append(size)
    return kept[::-1]

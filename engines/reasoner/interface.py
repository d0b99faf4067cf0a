"""What the gateway asks of a reasoner, and what it gets back."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from PIL import Image
from prometheus_client import Metric

from engines.media.videos import Video
from engines.reasoner.family import Family

Json = dict[str, Any]


@dataclass(frozen=True)
class TimedFrames(Video):
    interval: float
    """The seconds from one frame to the next, for a model that takes no other account of time."""

    def padded(self, family: Family) -> "TimedFrames":
        """To whole groups of frames."""
        timestamps = family.in_groups(self.timestamps)
        frames = np.concatenate([self.frames, self.frames[-1:]]) if len(timestamps) > len(self.frames) else self.frames
        return TimedFrames(frames, timestamps, self.interval)

    def metadata(self) -> Json:
        """For vLLM. Qwen3-VL's time markers are index / fps, so indices in milliseconds carry any true time."""
        indices = [round(seconds * 1000) for seconds in self.timestamps]
        return {"fps": 1000.0, "frames_indices": indices, "total_num_frames": max(len(indices), indices[-1] + 1)}


Media = dict[str, Image.Image | TimedFrames]


@dataclass(frozen=True)
class ReasonerSpec:
    name: str
    source: str
    family: Family
    on_gpu: bool
    arguments: Mapping[str, Any]
    """vLLM's own, by their snake-case names: the operator's on top of the plan's."""
    vision_tokens: int | None = None
    """Bounds the profile run, and with it the encoder cache."""
    devices: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    """Of the vLLM servers that run it, if we do not."""
    api_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Abilities:
    """What a loaded engine turned out to take."""

    max_model_len: int
    encoder_tokens: int
    """The most vision tokens in one image or video."""
    max_items: Mapping[str, int]
    """How many of "image" and of "video" one prompt may hold."""
    timed_videos: float = math.inf
    """How many videos of one prompt can be given their times. With more, frames go as images."""
    tool_parser: str | None = "hermes"
    template_lists_tools: bool = True
    takes_lark: bool = True
    """Whether a constraint can be a grammar of ours."""
    can_cut_thinking: bool = True
    takes_priority: bool = False
    """A request with a higher `priority` waits behind the others."""
    splits_thinking: bool = False
    """The operator has given vLLM a reasoning parser."""
    tag_ids: Mapping[str, int] = field(default_factory=dict)
    """Those of our tags that are single tokens."""
    control_tokens: frozenset[str] = frozenset()
    operator_sampling: frozenset[str] = frozenset()
    """The sampling defaults that the operator has set."""


@dataclass(frozen=True)
class Prompt:
    tokens: int
    """With one placeholder for each image or video."""
    opens_thought: bool
    warnings: tuple[str, ...] = ()


class Reasoner(Protocol):
    """Requests are OpenAI chat or completion bodies whose media URLs are keys of `media`.

    A control token in a chat's text is plain text. Calls raise InvalidInput or EngineLost, and abort the request
    when cancelled or closed.
    """

    @property
    def abilities(self) -> Abilities: ...

    @property
    def running_requests(self) -> int: ...

    def text_tokens(self, text: str, *, as_prompt: bool = False) -> int:
        """Blocks. A prompt also gets the tokens that the tokenizer puts around one."""

    async def image_tokens(self, size: tuple[int, int]) -> int:
        """By how much one more image lengthens a prompt."""

    async def measure(self, request: Json) -> Prompt:
        """Needs no media, whatever the request's URLs are."""

    async def complete(self, request: Json, media: Media) -> Json: ...

    def stream(self, request: Json, media: Media) -> AsyncGenerator[Json]: ...

    def metrics(self) -> list[Metric]:
        """The engine's own."""

    def is_alive(self) -> bool: ...

    def shutdown(self) -> None: ...


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def media_part(kind: str, key: str) -> Json:
    return {"type": f"{kind}_url", f"{kind}_url": {"url": key}, "uuid": key}


async def image_tokens_by_trial(size: tuple[int, int], prompt_tokens: Callable[[Json, Media], Awaitable[int]]) -> int:
    """Compares a prompt that has such an image with one that has none."""
    # With no uuid, since the same one would be taken for the same image.
    image, dot = media_part("image", "trial") | {"uuid": None}, text_part(".")
    with_it, without = ({"messages": [{"role": "user", "content": parts}]} for parts in ([dot, image, dot], [dot, dot]))
    return await prompt_tokens(with_it, {"trial": Image.new("RGB", size)}) - await prompt_tokens(without, {})

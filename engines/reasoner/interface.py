import math
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from prometheus_client import Metric

from engines.reasoner.family import Family

Json = dict[str, Any]


@dataclass(frozen=True)
class TimedFrames:
    frames: NDArray[np.uint8]
    """Shaped (time, height, width, RGB)."""
    timestamps: list[float]
    interval: float
    """The seconds from one frame to the next, for a model that takes no other account of time."""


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
    splits_thinking: bool = False
    """The operator has given vLLM a reasoning parser."""
    tag_ids: Mapping[str, int] = field(default_factory=dict)
    """Those of our tags that are single tokens."""
    operator_sampling: frozenset[str] = frozenset()
    """The sampling defaults that the operator has set."""


@dataclass(frozen=True)
class Prompt:
    tokens: int
    """With one placeholder for each image or video."""
    opens_thought: bool


class Reasoner(Protocol):
    """Requests are OpenAI chat or completion bodies whose media URLs are keys of `media`.

    Calls raise InvalidInput or EngineLost, and abort the request when cancelled or closed.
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

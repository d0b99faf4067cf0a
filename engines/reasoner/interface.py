from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any, Protocol

from PIL import Image

from engines.media.clips import Clip
from engines.reasoner.family import Family

Json = dict[str, Any]
Media = dict[str, Image.Image | Clip]


@dataclass(frozen=True)
class ReasonerSpec:
    name: str
    source: str
    family: Family
    on_gpu: bool
    max_model_len: int | None
    gpu_memory_utilization: float | None


class Reasoner(Protocol):
    """Requests are OpenAI chat bodies whose media URLs are keys of `media`.

    Both calls raise InvalidInput or EngineLost, and abort the request when cancelled or closed.
    """

    @property
    def max_model_len(self) -> int: ...

    @property
    def running_requests(self) -> int: ...

    async def complete(self, request: Json, media: Media) -> Json: ...

    def stream(self, request: Json, media: Media) -> AsyncGenerator[Json]: ...

    def is_alive(self) -> bool: ...

    def shutdown(self) -> None: ...

"""Asks a reasoner about a video."""

import base64
import json
import logging
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import mode
from typing import Any, ClassVar

from app.planning.catalog import Role
from benchmarks.experiments.base import Comparison
from benchmarks.figures import ROUGHLY, Side
from benchmarks.processes import Server, checked
from benchmarks.servers import Contender
from benchmarks.videos import new_video

logger = logging.getLogger(__name__)

FPS = 4
# 4,096 tokens, each of 32 by 32 pixels of two frames.
SIZE = {"shortest_edge": 4096, "longest_edge": 4096 * 32 * 32 * 2}
DECODERS = ("opencv", "torchcodec")
# The fastest decoder of each stock server, by process id. None for the gateway.
_warmed: dict[int, str | None] = {}


@dataclass(frozen=True)
class Answer:
    seconds: float
    usage: dict[str, Any]
    prompt: list[int]

    @property
    def vision_runs(self) -> list[int]:
        """A placeholder is repeated for each pair of frames, and is by far the most common token."""
        placeholder = mode(self.prompt)
        return [len(list(run)) for token, run in groupby(self.prompt) if token == placeholder]

    @property
    def cached_share(self) -> float:
        return float((self.usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0) / len(self.prompt)


def ask(server: Server, body: bytes) -> Answer:
    """The answer is one token long, so its time is that of the first token."""
    start = time.perf_counter()
    response = server.http.post("/v1/chat/completions", content=body, headers={"Content-Type": "application/json"})
    seconds, reply = time.perf_counter() - start, checked(response).json()
    return Answer(seconds, reply["usage"], reply["prompt_token_ids"])


class VideoComparison(Comparison):
    roles: ClassVar[Sequence[Role]] = ("reasoner",)

    def warm_up(self, contender: Contender) -> None:
        server = contender.servers["reasoner"]
        if server.pid not in _warmed:
            is_stock = contender.side == "stock"
            _warmed[server.pid] = self.options.stock_decoder if is_stock else None
            self._time(server)
            if is_stock and not self.options.stock_decoder:
                _warmed[server.pid] = min(DECODERS, key=lambda decoder: self._try(server, decoder))
        if decoder := _warmed[server.pid]:
            self.results.notes.append(f"stock decodes with {decoder}")

    def question(self, server: Server, video: Path) -> bytes:
        """A new one each time, encoded before any clock starts."""
        url = video.as_uri()
        if self.options.send == "data":
            url = f"data:video/mp4;base64,{base64.b64encode(video.read_bytes()).decode()}"
        decoder = _warmed[server.pid]
        content = [
            {"type": "video_url", "video_url": {"url": url}},
            {"type": "text", "text": f"Question {secrets.randbelow(9000) + 1000}: what happens?"},
        ]
        body = {
            "messages": [{"role": "user", "content": content}],
            # Sampled once, by the loader, so that stock converts only the frames that it keeps.
            "media_io_kwargs": {"video": {"fps": FPS, "num_frames": -1} | ({"backend": decoder} if decoder else {})},
            "mm_processor_kwargs": {"size": SIZE, "do_sample_frames": False},
            "max_tokens": 1,
            "temperature": 0,
            "return_token_ids": True,
        }
        return json.dumps(body).encode()

    def count(self, side: Side, answer: Answer, *, is_new: bool = True) -> None:
        if is_new and answer.cached_share > ROUGHLY:
            raise RuntimeError(f"{side} took {answer.cached_share:.0%} of a new video's prompt from its cache")
        self.results.did(side, "frame pairs", len(answer.vision_runs), ROUGHLY)
        self.results.did(side, "vision tokens", sum(answer.vision_runs), ROUGHLY)
        self.results.did(side, "prompt tokens", answer.usage["prompt_tokens"], ROUGHLY)
        self.results.did(side, "output tokens", answer.usage["completion_tokens"])

    def _time(self, server: Server) -> float:
        with new_video() as video:
            return ask(server, self.question(server, video)).seconds

    def _try(self, server: Server, decoder: str) -> float:
        _warmed[server.pid] = decoder
        try:
            seconds = self._time(server)
        except RuntimeError as error:
            logger.info("Stock cannot decode with %s: %s", decoder, error)
            self.results.notes.append(f"stock's {decoder} decoder does not work here")
            return float("inf")
        logger.info("Stock takes %.1f s with %s", seconds, decoder)
        return seconds

"""One question about every 30 s of long footage."""

import re
import secrets
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.experiments.questions import FPS, SIZE, Answer, VideoComparison, ask
from benchmarks.figures import ROUGHLY, percentile
from benchmarks.memory import extra_peak, packets_decoded
from benchmarks.processes import Server, checked
from benchmarks.servers import Contender
from benchmarks.videos import FFMPEG, new_video

WINDOW, AT_ONCE, FRAMES_A_MINUTE = 30, 4, 1800
BOUND = "twice its idle time and a window's prefill"


def analyse(
    server: Server, video: Path, meanwhile: Callable[[], object] = lambda: None, start: float = 0
) -> list[dict[str, Any]]:
    """What the model saw of each window."""
    body = {
        "videos": [video.as_uri()],
        "question": f"Question {secrets.randbelow(9000) + 1000}: what happens?",
        "start": start,
    }
    options = {"window": WINDOW, "fps": FPS, "mm_processor_kwargs": {"size": SIZE}, "max_tokens": 1, "temperature": 0}
    path = "/v1/analyses/" + checked(server.http.post("/v1/analyses", json=body | options)).json()["id"]
    while not (job := checked(server.http.get(path)).json())["completed_at"]:
        meanwhile()
        time.sleep(0.3)
    rows = checked(server.http.get(f"{path}/results", params={"limit": 1000})).json()["data"]
    if errors := [it["error"] for it in (job, *rows) if it["error"]]:
        raise RuntimeError(f"The analysis failed: {errors[0]['message']}")
    return [row["media"][0] for row in rows]


class Footage(VideoComparison):
    def measure(self, contender: Contender, number: int) -> None:
        server, side = contender.servers["reasoner"], contender.side
        with new_video(stretches=10 * 60 // WINDOW) as video:
            if side == "gateway":
                seen = self._analysed(server, video, 10)
                pairs, tokens = sum(it["frames"] for it in seen) / 2, sum(it["tokens"] for it in seen)
            else:
                answers = self._cut_and_asked(server, video)
                pairs, tokens = sum(len(it.vision_runs) for it in answers), sum(len(it.prompt) for it in answers)
        self.results.did(side, "frame pairs", pairs, ROUGHLY)
        self.results.did(side, "prompt tokens", tokens, ROUGHLY)

    def _cut_and_asked(self, server: Server, video: Path) -> list[Answer]:
        """Every window begins with a key frame, so FFmpeg only copies."""
        start = time.perf_counter()
        cut = ["-c", "copy", "-f", "segment", "-segment_time", str(WINDOW), "-segment_time_delta", "0.1"]
        subprocess.run([*FFMPEG, "-i", video, *cut, "-reset_timestamps", "1", video.with_stem("cut-%d")], check=True)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            answers = list(pool.map(lambda clip: ask(server, self.question(server, clip)), video.parent.glob("cut-*")))
        self.results.add("stock", "10 min", time.perf_counter() - start)
        if any(answer.cached_share > ROUGHLY for answer in answers):
            raise RuntimeError("stock took a window's prompt from its cache")
        return answers

    def _analysed(self, server: Server, video: Path, minutes: int, start: float = 0) -> list[dict[str, Any]]:
        before, began = packets_decoded(server), time.perf_counter()
        seen = analyse(server, video, start=start)
        self.results.add("gateway", f"{minutes} min", time.perf_counter() - began)
        self.results.add("gateway", f"frames decoded of {minutes} min", packets_decoded(server) - before)
        self.results.add("gateway", f"frames in {minutes} min", minutes * FRAMES_A_MINUTE)
        return seen


class LongFootage(Footage):
    """Its windows begin in the middle of a GOP, as most do in real footage."""

    default_rounds = 1

    def measure(self, contender: Contender, number: int) -> None:
        if contender.side != "gateway":
            return
        server = contender.servers["reasoner"]
        with new_video(stretches=10 * 60 // WINDOW) as video:
            analyse(server, video)  # Fills the engine's caches, whose growth would count against the first.
        # The short one on both sides of the long one, since the machine's speed drifts.
        for minutes in (10, 100, 10):
            with new_video(stretches=minutes * 60 // WINDOW) as video:
                peak = extra_peak(server, partial(self._analysed, server, video, minutes, start=5))
            self.results.add("gateway", f"memory for {minutes} min", peak)


class ChatDuringAnalysis(VideoComparison):
    def measure(self, contender: Contender, number: int) -> None:
        if contender.side != "gateway":
            return
        server, busy = contender.servers["reasoner"], list[float]()
        idle = percentile([_first_token(server) for _ in range(15)], 50)
        with new_video() as video:
            before = _prefill_seconds(server)
            analyse(server, video)
            prefill = _prefill_seconds(server) - before
        with new_video(stretches=8) as video:
            analyse(server, video, lambda: busy.append(_first_token(server)))
        self.results.add("gateway", BOUND, 2 * idle + prefill)
        self.results.add("gateway", "first token", percentile(busy, 50))
        self.results.add("gateway", "p95 of the first token", percentile(busy, 95))
        self.results.add("gateway", "slowest first token", max(busy))
        self.results.notes.append(f"{len(busy)} chats; idle {idle * 1000:.0f} ms, prefill {prefill * 1000:.0f} ms")


def _first_token(server: Server) -> float:
    body = {"messages": [{"role": "user", "content": f"{secrets.token_hex(8)}: hello"}], "max_tokens": 1}
    start = time.perf_counter()
    checked(server.http.post("/v1/chat/completions", json=body))
    return time.perf_counter() - start


def _prefill_seconds(server: Server) -> float:
    """Of all requests so far, by vLLM's own count."""
    metrics = checked(server.http.get("/metrics")).text
    return sum(map(float, re.findall(r"^vllm:request_prefill_time_seconds_sum\S* (\S+)", metrics, re.MULTILINE)))

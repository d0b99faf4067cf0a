"""A robot's call: beside the bare engine, beside stock, behind videos, and a thousand times."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import psutil
from PIL import Image

from app.api.http.packing import MSGPACK, pack
from benchmarks import bare_engine
from benchmarks.experiments import renders
from benchmarks.experiments.base import Comparison
from benchmarks.experiments.interruptions import LONG, STEPS, LongRender, start
from benchmarks.figures import percentile
from benchmarks.memory import extra_peak
from benchmarks.processes import LOGS, Server, checked
from benchmarks.servers import Contender
from engines.generator.request import GenerationRequest
from engines.media.encode import encode_image

VIEW = np.random.default_rng(0).integers(0, 256, (192, 320, 3), dtype=np.uint8)
OPTIONS = {"action_mode": "policy", "domain_id": 8, "raw_action_dim": 10, "action_chunk_size": 16}
SAMPLER: dict[str, Any] = {"width": 320, "height": 192, "num_frames": 17, "fps": 15, "num_inference_steps": 4}
SAMPLER |= {"prompt": "Lift the cup.", "guidance_scale": 1.0, "flow_shift": 5.0, "seed": 1}
CALLS_IN_A_ROUND, VIDEOS = 100, 6
IDLE_AND_STEPS = "idle call and two steps"


def timed_call(server: Server) -> tuple[float, list[list[float]]]:
    began = time.perf_counter()
    body = pack({"input": {"observation": {"image": VIEW}}, "parameters": SAMPLER | OPTIONS})
    response = server.http.post("/v1/actions/generations", content=body, headers={"Content-Type": MSGPACK})
    seconds, reply = time.perf_counter() - began, msgpack.unpackb(checked(response).content)
    values = reply["data"][0]["action"]["values"]
    return seconds, np.frombuffer(values[b"data"], values[b"dtype"]).reshape(values[b"shape"]).tolist()


class CallOverhead(Comparison):
    """Stock has no part in it."""

    roles = ("generator",)

    def warm_up(self, contender: Contender) -> None:
        if contender.side == "gateway":
            launch = contender.servers["generator"].launch
            self._engine = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pid = self._engine.submit(os.getpid).result()
            model = launch.command[launch.command.index("--generator") + 1]
            self._engine.submit(bare_engine.load, model, launch.env, LOGS / "bare-engine.log").result()
            is_equal = self._direct_call()[1] == timed_call(contender.servers["generator"])[1]
            self.results.notes.append(f"the two give {'the same' if is_equal else 'DIFFERENT'} actions")

    def measure(self, contender: Contender, number: int) -> None:
        if contender.side != "gateway":
            return
        server = contender.servers["generator"]
        pairs = [(self._direct_call()[0], timed_call(server)[0]) for _ in range(CALLS_IN_A_ROUND)]
        for name, seconds in zip(("direct call", "call"), zip(*pairs, strict=True), strict=True):
            self.results.add("gateway", name, *seconds)
            self.results.add("gateway", f"p99 of a {name}", percentile(seconds, 99))
        if number == self.rounds - 1:
            psutil.Process(self._pid).kill()  # The engine's threads never end by themselves.

    def _direct_call(self) -> tuple[float, list[list[float]]]:
        own = {"modality": "video", "negative_prompt": "", "has_reference": True, "extra_params": OPTIONS}
        request = GenerationRequest.model_validate(SAMPLER | own)
        return self._engine.submit(bare_engine.timed_call, request, Image.fromarray(VIEW)).result()


class Actions(Comparison):
    """Without NVIDIA's framework, stock's only route to actions is a video's job."""

    roles = ("generator",)
    default_rounds = 7

    def warm_up(self, contender: Contender) -> None:
        self.results.did(contender.side, "sum of the actions", abs(float(np.sum(self._ask(contender)[1]))))

    def measure(self, contender: Contender, number: int) -> None:
        self.results.add(contender.side, "request to actions", self._ask(contender)[0])

    def _ask(self, contender: Contender) -> tuple[float, Any]:
        server = contender.servers["generator"]
        if contender.side == "gateway":
            return timed_call(server)
        began, image = time.perf_counter(), encode_image(Image.fromarray(VIEW), "png")
        job = renders.wait(server, renders.submit(server, SAMPLER | {"extra_params": OPTIONS}, image))
        seconds = time.perf_counter() - began
        renders.delete(server, job["id"])
        return seconds, job["action"]["data"]


class BusyCall(LongRender):
    """Stock has no part in it."""

    default_rounds = 1

    def warm_up(self, contender: Contender) -> None:
        if contender.side == "gateway":
            super().warm_up(contender)
            timed_call(contender.servers["generator"])

    def measure(self, contender: Contender, number: int) -> None:
        if contender.side != "gateway":
            return
        server, step = contender.servers["generator"], self.step_seconds(contender)
        self.results.add("gateway", IDLE_AND_STEPS, *(timed_call(server)[0] + 2 * step for _ in range(20)))
        videos = [start(server, LONG), *(renders.submit(server, LONG) for _ in range(VIDEOS - 1))]
        while (stage := renders.get(server, videos[0])["stage"]) in ("preparing", "denoising", "decoding"):
            self.results.add("gateway", f"call while a video is {stage}", timed_call(server)[0])
            time.sleep(step * STEPS / 23)
        for video in reversed(videos):
            renders.delete(server, video)


class ManyCalls(Comparison):
    """Stock has no part in it."""

    roles = ("generator",)
    default_rounds = 1

    def warm_up(self, contender: Contender) -> None:
        if contender.side == "gateway":
            timed_call(contender.servers["generator"])

    def measure(self, contender: Contender, number: int) -> None:
        if contender.side != "gateway":
            return
        server = contender.servers["generator"]
        data = Path(server.launch.command[server.launch.command.index("--data-dir") + 1])

        def stored() -> int:
            return len(list(data.glob("blobs/*"))) + len(checked(server.http.get("/v1/videos")).json()["data"])

        def call(times: int) -> None:
            for _ in range(times):
                timed_call(server)

        before = stored()
        for times in (100, 1000):
            self.results.add("gateway", f"{times:,} calls", extra_peak(server, partial(call, times)))
        self.results.notes.append(f"they left {stored() - before} jobs and files")

"""A long render that is paused, killed, watched or cancelled."""

import signal
import time
from typing import Any

from benchmarks.experiments import renders
from benchmarks.experiments.base import Comparison
from benchmarks.experiments.generating import IMAGE
from benchmarks.launches import CHECKPOINT_SECONDS
from benchmarks.processes import Server, checked
from benchmarks.servers import Contender
from engines.generator.grid import FRAME_STEP

STEPS, FEW_STEPS = 200, 2
LONG = renders.VIDEO | {"size": "512x512", "num_frames": 21, "num_inference_steps": STEPS}
BRIEF = LONG | {"num_inference_steps": FEW_STEPS}
# On a CPU, nearly all of it is decoding.
LONG_DECODE: dict[str, Any] = BRIEF | {"num_frames": 49}
BUSY, IDLE_AND_STEPS, DELAY = "image during a video", "idle image and two steps", "delay of the next job"
WATCH_SECONDS = 1


def start(server: Server, fields: dict[str, Any]) -> str:
    job_id = renders.submit(server, fields)
    while renders.get(server, job_id)["status"] == "queued":
        time.sleep(0.02)
    return job_id


def timed_image(server: Server) -> float:
    began = time.perf_counter()
    checked(server.http.post("/v1/images/generations", json=IMAGE))
    return time.perf_counter() - began


class LongRender(Comparison):
    roles = ("generator",)

    def warm_up(self, contender: Contender) -> None:
        server = contender.servers["generator"]
        timed_image(server)
        brief, whole = renders.timed(server, BRIEF), renders.timed(server, LONG)
        self.results.add(contender.side, "one step", (whole - brief) / (STEPS - FEW_STEPS))
        self.results.notes.append(f"the render takes {whole:.1f} s on {contender.side}")

    def step_seconds(self, contender: Contender) -> float:
        return self.results.of((contender.side, "one step"))[0]


class Preemption(LongRender):
    default_rounds = 5

    def measure(self, contender: Contender, number: int) -> None:
        server, step = contender.servers["generator"], self.step_seconds(contender)
        self.results.add(contender.side, IDLE_AND_STEPS, timed_image(server) + 2 * step)
        video = start(server, LONG)
        time.sleep(step * (STEPS / 4 + number / self.rounds))
        self.results.add(contender.side, BUSY, timed_image(server))
        renders.delete(server, video)
        timed_image(server)


class Resumption(LongRender):
    """Stock has no part in it, since its jobs end with its process."""

    default_rounds = 2

    def warm_up(self, contender: Contender) -> None:
        if contender.side == "gateway":
            super().warm_up(contender)

    def measure(self, contender: Contender, number: int) -> None:
        if contender.side != "gateway":
            return
        server = contender.servers["generator"]
        self.results.add("gateway", "steps in checkpoint_seconds", CHECKPOINT_SECONDS / self.step_seconds(contender))
        for ending in (signal.SIGTERM, signal.SIGKILL):
            job_id = start(server, LONG)
            while renders.get(server, job_id)["steps_done"] < STEPS * (0.6 + 0.3 * number / self.rounds):
                time.sleep(0.02)
            worker = max(server.tree()[0].children(), key=lambda child: child.memory_info().rss)
            worker.send_signal(ending)
            while worker.is_running():
                time.sleep(0.02)
            reached = renders.get(server, job_id)["steps_done"]
            resumed_from = renders.wait(server, job_id)["resumed_from_step"] or 0
            self.results.add("gateway", f"steps before {ending.name}", reached)
            self.results.add("gateway", f"steps twice after {ending.name}", reached - resumed_from)
            renders.delete(server, job_id)


class Overheads(Comparison):
    """Stock neither saves nor has previews."""

    roles = ("generator",)
    default_rounds = 8

    def warm_up(self, contender: Contender) -> None:
        renders.timed(contender.servers["generator"], BRIEF)

    def measure(self, contender: Contender, number: int) -> None:
        server, has_previews = contender.servers["generator"], contender.side == "gateway"
        for is_watched in (number % 2 == 0, number % 2 == 1) if has_previews else (False,):
            began, job_id, seen = time.perf_counter(), start(server, LONG), set()
            while (job := renders.get(server, job_id))["status"] != "completed":
                if is_watched and (preview := server.http.get(job["preview_url"])).is_success:
                    seen.add(preview.content)
                is_ending = job.get("stage") != "denoising"
                time.sleep(0.1 if is_ending or not is_watched else WATCH_SECONDS)
            self.results.add(contender.side, "watched render" if is_watched else "render", time.perf_counter() - began)
            if is_watched:
                self.results.notes.append(f"round {number + 1} had {len(seen)} different previews")
            renders.delete(server, job_id)


class CancelledDecode(Comparison):
    roles = ("generator",)

    def warm_up(self, contender: Contender) -> None:
        server = contender.servers["generator"]
        renders.timed(server, renders.SMALL)
        self.results.add(contender.side, "render", whole := renders.timed(server, LONG_DECODE))
        self.results.add(contender.side, "one chunk of the VAE", whole * FRAME_STEP / LONG_DECODE["num_frames"])
        self.results.notes.append(f"the render takes {whole:.1f} s on {contender.side}")

    def measure(self, contender: Contender, number: int) -> None:
        server, side = contender.servers["generator"], contender.side
        alone = renders.timed(server, renders.SMALL)
        doomed = start(server, LONG_DECODE)
        chunk, whole = (self.results.of((side, name))[0] for name in ("one chunk of the VAE", "render"))
        time.sleep(whole / 4 + chunk * number / self.rounds)
        following, began = renders.submit(server, renders.SMALL), time.perf_counter()
        if side == "gateway":
            checked(server.http.post(f"/v1/videos/{doomed}/cancel"))
        else:
            renders.delete(server, doomed)
        renders.wait(server, following)
        self.results.add(side, DELAY, time.perf_counter() - began - alone)
        renders.delete(server, following)

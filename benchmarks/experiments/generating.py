"""A queue of videos, takes of one request, one image, and the job after a deleted one."""

import base64
import io
import time

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.experiments import renders
from benchmarks.experiments.base import Comparison
from benchmarks.figures import Side
from benchmarks.options import Options
from benchmarks.processes import checked
from benchmarks.servers import Contender

QUEUED = 20
STEPS, FEW_STEPS = 100, 2
LONG = renders.VIDEO | {"size": "512x512", "num_frames": 17, "num_inference_steps": STEPS}
IMAGE = renders.FIELDS | {"size": "256x256", "num_inference_steps": 4, "response_format": "b64_json"}
IDLE_SECONDS = 1.0
TAKES = 4
CONTROLLED = renders.VIDEO | {"size": "320x192", "num_frames": 9}
EDGES = {"edge": True, "resolution": "256", "num_video_frames_per_chunk": 9}
LONG_NEGATIVE_PROMPT = ("The scene is blurry and still, with poor lighting and washed out colours. " * 250)[:15_000]


class Queue(Comparison):
    roles = ("generator",)
    default_rounds = 20

    def warm_up(self, contender: Contender) -> None:
        renders.timed(contender.servers["generator"], renders.VIDEO)

    def measure(self, contender: Contender, number: int) -> None:
        server, side = contender.servers["generator"], contender.side
        start = time.perf_counter()
        ids = [renders.submit(server, renders.VIDEO | {"seed": number * QUEUED + index}) for index in range(QUEUED)]
        done = [(renders.wait(server, job_id, 0.05), renders.download(server, job_id)) for job_id in ids]
        self.results.add(side, "first submit to last download", time.perf_counter() - start)
        for job, mp4 in done:
            renders.delete(server, job["id"])
            with av.open(io.BytesIO(mp4), "r") as container:
                areas = [frame.width * frame.height for frame in container.decode(video=0)]
            self.results.did(side, "frames", len(areas))
            self.results.did(side, "pixels a frame", areas[0])
            # Stock's job does not say how many it took.
            self.results.did(side, "steps", job.get("num_inference_steps", renders.VIDEO["num_inference_steps"]))


class Takes(Comparison):
    """Seeds of one transfer, with a negative prompt as long as NVIDIA's."""

    roles = ("generator",)
    default_rounds = 6

    def warm_up(self, contender: Contender) -> None:
        renders.timed(contender.servers["generator"], CONTROLLED)
        self.results.did(contender.side, "takes", TAKES)

    def measure(self, contender: Contender, number: int) -> None:
        server = contender.servers["generator"]
        source = renders.wait(server, renders.submit(server, CONTROLLED | {"seed": number}))["id"]
        video, start = renders.download(server, source), time.perf_counter()
        fields = CONTROLLED | {"negative_prompt": f"{number} {LONG_NEGATIVE_PROMPT}", "extra_params": EDGES}
        ids = [renders.submit(server, fields | {"seed": seed}, video) for seed in range(TAKES)]
        for job_id in ids:
            renders.wait(server, job_id, 0.05)
        self.results.add(contender.side, "first submit to last end", time.perf_counter() - start)
        for job_id in (source, *ids):
            renders.delete(server, job_id)


class OneImage(Comparison):
    roles = ("generator",)
    default_rounds = 15

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._first: dict[Side, NDArray[np.int16]] = {}

    def warm_up(self, contender: Contender) -> None:
        """One seed gives both sides the same image only if they take the same steps."""
        self._first[contender.side] = self._render(contender, 0)[1]
        if len(self._first) == 2:
            apart = np.abs(self._first["stock"] - self._first["gateway"]).max()
            self.results.notes.append(f"for one seed, the two sides' pixels differ by at most {apart} of 255")

    def measure(self, contender: Contender, number: int) -> None:
        # Not a whole number of any poll's period, so that the rounds meet it in different phases.
        time.sleep(IDLE_SECONDS + number * 0.037)
        seconds, pixels = self._render(contender, number + 1)
        self.results.add(contender.side, "request to reply", seconds)
        self.results.did(contender.side, "pixels", pixels[..., 0].size)

    def _render(self, contender: Contender, seed: int) -> tuple[float, NDArray[np.int16]]:
        start = time.perf_counter()
        response = contender.servers["generator"].http.post("/v1/images/generations", json=IMAGE | {"seed": seed})
        seconds, encoded = time.perf_counter() - start, checked(response).json()["data"][0]["b64_json"]
        return seconds, np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), np.int16)


class Deletion(Comparison):
    roles = ("generator",)

    def warm_up(self, contender: Contender) -> None:
        server, brief = contender.servers["generator"], LONG | {"num_inference_steps": FEW_STEPS}
        for fields in (renders.SMALL, brief):
            renders.timed(server, fields)
        step = (renders.timed(server, LONG) - renders.timed(server, brief)) / (STEPS - FEW_STEPS)
        self.results.add(contender.side, "one step", max(0, step))

    def measure(self, contender: Contender, number: int) -> None:
        server, side = contender.servers["generator"], contender.side
        alone = renders.timed(server, renders.SMALL)
        doomed = renders.submit(server, LONG)
        while renders.get(server, doomed)["status"] == "queued":
            time.sleep(0.02)
        time.sleep(self.results.of((side, "one step"))[0] * STEPS / 4)
        following = renders.submit(server, renders.SMALL)
        if (status := renders.get(server, doomed)["status"]) != "in_progress":
            raise RuntimeError(f"The job to delete was {status} on {side}, and not running")
        start = time.perf_counter()
        renders.delete(server, doomed)
        renders.wait(server, following)
        self.results.add(side, "delay of the next job", time.perf_counter() - start - alone)
        renders.delete(server, following)

"""The video routes, which both sides share."""

import json
import time
from typing import Any

from benchmarks.processes import TIMEOUT, Server, checked

# Nothing is left to a default, which might differ between the sides.
FIELDS = {
    "prompt": "A robot arm lifts a red cup.",
    "negative_prompt": "blurry",
    "guidance_scale": 4.0,
    "flow_shift": 5.0,
    "seed": 1,
    "extra_params": {"use_resolution_template": False, "use_duration_template": False},
}
VIDEO = FIELDS | {"size": "256x144", "num_frames": 25, "fps": 24, "num_inference_steps": 4}
SMALL = VIDEO | {"size": "64x64", "num_frames": 5, "num_inference_steps": 2}


def submit(server: Server, fields: dict[str, Any], reference: bytes | None = None) -> str:
    form: dict[str, Any] = {name: (None, v if isinstance(v, str) else json.dumps(v)) for name, v in fields.items()}
    if reference:
        name, kind = ("view.png", "image/png") if reference.startswith(b"\x89PNG") else ("source.mp4", "video/mp4")
        form["input_reference"] = name, reference, kind
    return str(checked(server.http.post("/v1/videos", files=form)).json()["id"])


def get(server: Server, job_id: str) -> dict[str, Any]:
    job: dict[str, Any] = checked(server.http.get(f"/v1/videos/{job_id}")).json()
    if job["status"] == "failed":
        raise RuntimeError(f"A job failed: {job['error']}")
    return job


def wait(server: Server, job_id: str, interval: float = 0.02) -> dict[str, Any]:
    deadline = time.monotonic() + TIMEOUT
    while (job := get(server, job_id))["status"] != "completed":
        if time.monotonic() > deadline:
            raise RuntimeError(f"A job is still {job['status']} after {TIMEOUT} s")
        time.sleep(interval)
    return job


def download(server: Server, job_id: str) -> bytes:
    return checked(server.http.get(f"/v1/videos/{job_id}/content")).content


def delete(server: Server, job_id: str) -> None:
    checked(server.http.delete(f"/v1/videos/{job_id}"))


def timed(server: Server, fields: dict[str, Any]) -> float:
    """From submit to completed."""
    start = time.perf_counter()
    wait(server, job_id := submit(server, fields))
    seconds = time.perf_counter() - start
    delete(server, job_id)
    return seconds

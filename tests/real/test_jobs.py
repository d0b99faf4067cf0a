"""Progress, stopping and the engine's own options: in the worker's process, and on two ranks beside it."""

import json
import re
import time
from contextlib import suppress

import numpy as np
import psutil

from tests.real.cases import CONTROL_FRAMES, PLAIN, SECONDS_OF_STEPS, SLOW_VIDEO, TRANSFER
from tests.support.gateway import Gateway, eventually
from tests.support.media import data_url, decoded, video_of

LONG = SLOW_VIDEO | {"num_frames": 65}


def followed(gateway, job):
    with gateway.http.stream("GET", f"/v1/videos/{job['id']}/events") as response:
        yield from (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {"))


def all_output(gateway):
    """With the engines' own, from the files that it goes to."""
    return gateway.log + "".join(file.read_text(errors="replace") for file in gateway.data_dir.rglob("engines-*.log"))


def check_progress_and_stopping(gateway, **fields):
    decodes = all_output(gateway).count("Decoding video")
    endless, following = gateway.submit(**LONG | fields), gateway.submit(size="32x32", num_frames=1, **fields)
    seen = []
    for job in followed(gateway, endless):
        seen.append(job)
        if len({job["progress"] for job in seen}) == 3:
            break
    assert [job["progress"] for job in seen] == sorted(job["progress"] for job in seen)
    assert (job["stage"], job["queue_position"], job["revision"][:6]) == ("denoising", None, "local-")
    waiting = gateway.job(following)
    assert (waiting["queue_position"], min(waiting["eta_seconds"], job["eta_seconds"]) > 0) == (1, True)

    gateway.sdk.videos.delete(endless["id"])
    assert gateway.finished(following)["status"] == "completed"
    # Had its loop run to the end, the engine would have decoded the deleted job too.
    assert all_output(gateway).count("Decoding video") == decodes + 1
    assert f"Stopped {endless['id']}" in gateway.log


def test_progress_moves_and_deleting_frees_the_engine(demo):
    check_progress_and_stopping(demo)


def test_progress_moves_and_deleting_frees_the_engine_on_two_ranks(tiny):
    check_progress_and_stopping(tiny, model="two-ranks")


def test_a_worker_joins_by_its_own_command_and_another_goes_on_from_where_it_stops(demo):
    undisturbed = demo.content(demo.submit(**SECONDS_OF_STEPS))
    flags = ("--demo", "--data-dir", demo.data_dir, "--drain-seconds", "600")
    with Gateway(demo.data_dir.parent, *flags, role=("worker",), timeout=demo.timeout) as worker:
        blockers = [demo.submit(**LONG) for _ in range(2)]
        eventually(lambda: [demo.job(job)["status"] for job in blockers] == ["in_progress"] * 2)
        (its_own,) = eventually(lambda: [job for job in blockers if job["id"] in worker.log])
        (blocker,) = [job for job in blockers if job is not its_own]
        demo.sdk.videos.delete(its_own["id"])
        demo.past_step(job := demo.submit(**SECONDS_OF_STEPS), 1)
        assert worker.stop() == 0
    paused = demo.job(job)
    assert (paused["status"], paused["stage"], paused["steps_done"] < 200) == ("queued", "paused", True)
    demo.sdk.videos.delete(blocker["id"])
    assert demo.content(job) == undisturbed
    assert (demo.job(job)["resumed_from_step"], demo.job(job)["warnings"]) == (paused["steps_done"], [])


def test_progress_counts_every_chunk_of_a_transfer(demo):
    control = {"control_type": "depth", "control_reference": data_url(video_of(CONTROL_FRAMES))}
    seen = list(followed(demo, demo.submit(**PLAIN | TRANSFER | control | {"num_inference_steps": 200})))
    progress = [job["progress"] for job in seen]
    assert progress == sorted(progress)
    assert [job for job in seen if 0 < job["steps_done"] < 200 and 0 < job["progress"] < 50]
    assert [job for job in seen if 200 < job["steps_done"] < 400 and 45 < job["progress"] < 99]
    assert (seen[-1]["status"], progress[-1]) == ("completed", 100)


def test_tiling_and_step_caching_still_take_effect_under_our_pipeline(tiny):
    def differs(**fields):
        stock, tuned = (
            decoded(tiny.content(tiny.submit(model=model, seed=1, num_frames=1, guardrails=False, **fields)))
            for model in ("cosmos3", "two-ranks")
        )
        return np.abs(stock.astype(int) - tuned).mean() > 0.01

    # A small frame is one tile, and the cache skips none of the first steps.
    assert not differs(size="128x128", num_inference_steps=2)
    assert differs(size="512x512", num_inference_steps=2)
    assert differs(size="128x128", num_inference_steps=150)


def test_a_job_names_the_lossy_accelerators_of_its_worker(tiny):
    def named(model, size):
        job = tiny.submit(model=model, size=size, num_frames=1, num_inference_steps=1, guardrails=False)
        return tiny.finished(job)["approximations"]

    assert named("cosmos3", "272x64") == []
    assert named("two-ranks", "64x64") == ["step_caching"]
    assert named("two-ranks", "272x64") == ["step_caching", "vae_tiling"]


def test_a_draft_is_the_render_that_its_job_describes(demo):
    draft = demo.finished(demo.submit(quality="draft", seed=3))
    assert (draft["quality"], draft["size"], draft["num_inference_steps"]) == ("draft", "128x64", 2)
    spelt_out = demo.submit(size="128x64", num_inference_steps=2, seed=3)
    assert np.array_equal(decoded(demo.content(draft)), decoded(demo.content(spelt_out)))


def worker_of(demo):
    named = re.findall(r"DiffusionWorker pid=(\d+)", all_output(demo))
    (worker,) = [child for child in psutil.Process(demo.process.pid).children() if str(child.pid) in named]
    return worker


def test_only_the_orchestrator_of_an_idle_engine_polls(demo):
    """Each of stock's two loops wakes nearly a thousand times a second. A busy machine only lowers the count."""
    demo.finished(demo.submit())
    worker = worker_of(demo)

    def wakes():
        counts = {}
        for thread in worker.threads():
            with suppress(psutil.NoSuchProcess):
                counts[thread.id] = psutil.Process(thread.id).num_ctx_switches().voluntary
        return counts

    began, before = time.monotonic(), wakes()
    time.sleep(2)
    *_, second, most = sorted(count - before.get(thread, count) for thread, count in wakes().items())
    assert most > 0
    assert second / (time.monotonic() - began) < 300

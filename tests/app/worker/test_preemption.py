"""Priorities and pauses. The double adds 1 to its grey in each step, so a result shows the steps that went into it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from app.worker.preemption import to_pause
from storage.schedule import OVERTAKES, Waiting
from tests.doubles.launch import renders, steps_taken
from tests.support.gateway import chat_body, error_of, eventually
from tests.support.media import decoded

LOW, NORMAL, HIGH = range(3)


def running(name, urgency, sequence=0, **fields):
    fields = {"can_pause": True} | fields
    return Waiting(name, "in_progress", 10, 1, "denoising", sequence=sequence, urgency=urgency, **fields)


def queued(urgency):
    return Waiting("queued", "queued", 10, 1, urgency=urgency)


@pytest.mark.parametrize(
    ("front", "workers", "paused"),
    [
        ([running("a", NORMAL), queued(HIGH)], 1, ["a"]),
        ([running("a", NORMAL), queued(NORMAL), queued(LOW)], 1, []),
        ([running("a", NORMAL), queued(HIGH)], 2, []),
        ([running("a", NORMAL), queued(HIGH), queued(HIGH)], 2, ["a"]),
        ([running("a", NORMAL, can_pause=False), queued(HIGH)], 1, []),
        ([running("old", NORMAL, 1), running("new", NORMAL, 2), queued(HIGH)], 2, ["new"]),
        ([running("low", LOW, 1), running("normal", NORMAL, 2), queued(HIGH)], 2, ["low"]),
        ([running("low", LOW), running("normal", NORMAL), queued(HIGH), queued(NORMAL)], 2, ["low"]),
        ([running("low", LOW), running("normal", NORMAL), queued(HIGH), queued(HIGH)], 2, ["low", "normal"]),
        ([running("a", LOW), Waiting("b", "in_progress", 0, 1, "encoding"), queued(HIGH)], 2, []),
    ],
)
def test_one_render_pauses_for_each_higher_job_that_no_idle_worker_takes(front, workers, paused):
    assert to_pause(front, workers) == paused


def test_a_video_pauses_for_higher_work_and_takes_no_step_twice(gateway):
    prompt = "steps of 0.2 until resumed"
    video = gateway.submit(prompt, seed=10, num_inference_steps=120)
    before = gateway.past_step(video, 2)
    urgent = gateway.reaches(gateway.submit("wait for the pause", priority="HIGH"), "in_progress")
    paused = gateway.reaches(video, "queued")
    assert (paused["stage"], paused["queue_position"]) == ("paused", 1)
    assert (paused["priority"], urgent["priority"]) == ("normal", "high")
    assert before["progress"] <= paused["progress"] < 99
    later = gateway.submit("steps of 0 behind the paused one", num_inference_steps=1)
    assert [gateway.job(job)["queue_position"] for job in (video, later)] == [1, 2]

    for gate in ("resumed", "the pause"):
        (gateway.data_dir.parent / gate).touch()
    assert decoded(gateway.content(video)).mean() == pytest.approx(130, abs=1.5)
    done = gateway.job(video)
    assert steps_taken(gateway.data_dir.parent, prompt) == list(range(1, 121))
    assert (done["resumed_from_step"], done["warnings"]) == (paused["steps_done"], [])
    assert "paused" in done["stage_durations"]
    gateway.finished(later)
    eventually(lambda: "state" not in gateway.files_of(video))


@pytest.mark.parametrize(
    ("path", "body"),
    [("/v1/images/generations", {"prompt": "a"}), ("/v1/chat/completions", chat_body("a", modalities=["image"]))],
)
def test_an_image_does_not_wait_for_a_video(gateway, path, body):
    video = gateway.submit("steps of 0.2 without end", num_inference_steps=200)
    gateway.past_step(video, 1)
    assert gateway.http.post(path, json=body | {"model": "cosmos3"}).status_code == 200
    eventually(lambda: gateway.job(video)["resumed_from_step"])
    gateway.sdk.videos.delete(video["id"])


def test_work_of_the_same_or_a_lower_priority_waits(gateway):
    video = gateway.submit("steps of 0.2 until passed_over", num_inference_steps=80)
    gateway.past_step(video, 1)
    low, normal = (gateway.submit(f"is {priority}", priority=priority) for priority in ("low", "normal"))
    assert [gateway.job(job)["queue_position"] for job in (normal, low)] == [1, 2]
    gateway.past_step(video, gateway.job(video)["steps_done"] + 3)
    (gateway.data_dir.parent / "passed_over").touch()
    gateway.finished(low)
    assert [render["prompt"] for render in renders(gateway)[-3:]] == [video["prompt"], "is normal", "is low"]
    assert gateway.job(video)["resumed_from_step"] is None


def test_a_stream_of_higher_work_leaves_a_paused_job_a_tenth_of_its_steps_each_turn(gateway):
    folder, prompt = gateway.data_dir.parent, "steps of 0.05 that must not starve"
    video = gateway.submit(prompt, priority="low", num_inference_steps=200)
    gateway.past_step(video, 1)
    first = gateway.reaches(gateway.submit("wait for the stream"), "in_progress")
    gateway.reaches(video, "queued")
    stream = [gateway.submit("steps of 0 in a stream", num_inference_steps=1) for _ in range(2 * OVERTAKES + 1)]
    since = len(steps_taken(folder))
    (folder / "the stream").touch()
    for job in (first, *stream):
        gateway.finished(job)
    gateway.sdk.videos.delete(video["id"])

    turns = [len(list(steps)) for _, steps in groupby(text for text, _ in steps_taken(folder)[since:])]
    assert turns[0] <= OVERTAKES <= turns[2]
    assert 20 <= turns[1] < 100


def test_a_render_whose_state_cannot_be_saved_says_so_and_is_not_paused_again(gateway):
    video = gateway.submit("steps of 0.2 until waited_for with no state", seed=0, num_inference_steps=150)
    gateway.past_step(video, 2)
    gateway.sdk.images.generate(prompt="pauses it")
    eventually(lambda: len(steps := steps_taken(gateway.data_dir.parent, video["prompt"])) > len(set(steps)) + 1)
    with ThreadPoolExecutor() as pool:
        image = pool.submit(gateway.sdk.images.generate, prompt="waits for it")
        gateway.past_step(video, gateway.job(video)["steps_done"] + 5)
        (gateway.data_dir.parent / "waited_for").touch()
        assert image.result().data
    assert gateway.job(video)["steps_done"] == 150
    assert ["could not be saved" in warning for warning in gateway.finished(video)["warnings"]] == [True]


def test_takes_and_derived_videos_have_the_priority_that_was_asked(gateway):
    source = gateway.finished(gateway.submit(priority="low", best_of=2))
    assert [gateway.job(take)["priority"] for take in source["candidates"]] == ["low", "low"]
    for path, fields in ((f"{source['id']}/remix", {}), ("edits", {"video": source["id"]})):
        job = gateway.http.post(f"/v1/videos/{path}", json={"prompt": "b", "priority": "high"} | fields).json()
        assert gateway.finished(job)["priority"] == "high"


def test_an_unknown_priority_is_refused_with_the_known_ones(gateway):
    refusal = gateway.http.post("/v1/videos", json={"prompt": "a", "priority": "urgent"})
    assert "'low', 'normal' or 'high'" in error_of(refusal, 400, "priority")["message"]

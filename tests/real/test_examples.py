"""Runs the commands of examples/README.md."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.doubles.launch import gateway_with_doubles
from tests.support.environments import python_with
from tests.support.gateway import ROOT, chat_body, eventually
from tests.support.media import disc, video_of

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="session")
def beam_python():
    return python_with("beam", (EXAMPLES / "beam/requirements.txt").read_text())


def run(script, gateway, folder, *flags, python=sys.executable, env=None, status=0):
    line = re.search(rf"^\S+/python examples/{script} (.*)", (EXAMPLES / "README.md").read_text(), re.MULTILINE)[1]
    command = [python, EXAMPLES / script, *shlex.split(line), "--url", gateway.url, *flags]
    env = os.environ | (env or {})
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=500)
    assert result.returncode == status, result.stderr[-5000:]
    return result


def write_videos(folder, *colours):
    (folder / "videos").mkdir()
    for colour in colours:
        (folder / f"videos/{colour}.mp4").write_bytes(video_of([disc(colour, (64, 64))] * 2))


def by_video(path):
    return {line["clip"]: line for line in map(json.loads, path.read_text().splitlines())}


def ids(gateway, kind):
    return [item["id"] for item in gateway.http.get(f"/v1/{kind}").json()["data"]]


def test_the_sdk_example_saves_the_winner_and_asks_about_it(tiny, tmp_path):
    result = run("openai_sdk.py", tiny, tmp_path, "--api-key", "first")

    job = tiny.job({"id": re.search(r"^Saved (\S+) as clip.mp4$", result.stdout, re.MULTILINE)[1]})
    assert f"Revised prompt: {job['revised_prompt']}\n" in result.stdout
    assert sorted(take["winner"] for take in job["candidates"]) == [False, True]
    for take in job["candidates"]:
        assert f"{'Winner' if take['winner'] else 'Other'}: seed {take['seed']}, score {take['score']}" in result.stdout
    assert (tmp_path / "clip.mp4").read_bytes() == tiny.content(job)
    assert re.search(r"\nAnswer: \s*\S", result.stdout)
    assert result.stderr == "".join(f"Warning: {warning}\n" for warning in job["warnings"])


def test_the_policy_example_prints_actions_and_leaves_no_job(demo, tmp_path):
    disc("red", (64, 48)).save(tmp_path / "camera.jpg")
    before = ids(demo, "videos")

    result = run("robot_policy.py", demo, tmp_path)

    actions = np.array([json.loads(line) for line in result.stdout.splitlines()])
    assert actions.shape == (2 * 8, 8)
    assert np.isfinite(actions).all()
    assert ids(demo, "videos") == before


def test_the_policy_example_shows_why_it_was_refused(demo, tmp_path):
    disc("red", (64, 48)).save(tmp_path / "camera.jpg")
    result = run("robot_policy.py", demo, tmp_path, "--url", f"{demo.url}/elsewhere", status=1)
    assert re.match(r"The gateway answered 40\d", result.stderr)


def test_the_beam_example_captions_a_folder_and_sets_a_bad_video_aside(demo, beam_python, tmp_path):
    write_videos(tmp_path, "red", "blue")
    (tmp_path / "videos/broken.mp4").write_text("not a video")
    before = ids(demo, "files")

    result = run("beam/caption_clips.py", demo, tmp_path, python=beam_python, env={"PYTHONPROFILEIMPORTTIME": "1"})

    captions, errors = by_video(tmp_path / "captions/captions.jsonl"), by_video(tmp_path / "captions/errors.jsonl")
    assert captions.keys() == {"videos/red.mp4", "videos/blue.mp4"}
    assert all(line["caption"] and line["model"] == ids(demo, "models")[0] for line in captions.values())
    assert errors.keys() == {"videos/broken.mp4"}
    assert "400" in errors["videos/broken.mp4"]["error"]
    assert ids(demo, "files") == before
    # Python lists each import there, and Beam imports Prism only to run on it.
    assert "fn_api_runner.fn_runner" in result.stderr
    assert "prism_runner" not in result.stderr


# The rest use the doubles, which can be held while loading or answering.


def caption_through(status, relieve, gateway, folder, python):
    """Runs the pipeline, and calls `relieve` once the gateway has refused it with `status`."""
    refusal = f"/v1/chat/completions {status}"
    with ThreadPoolExecutor() as pool:
        done = pool.submit(run, "beam/caption_clips.py", gateway, folder, "--question", "say A disc", python=python)
        try:
            eventually(lambda: done.done() or refusal in gateway.log, 120)
        finally:
            relieve()
        done.result()
    assert refusal in gateway.log
    return {video: line["caption"] for video, line in by_video(folder / "captions/captions.jsonl").items()}


def test_the_beam_example_waits_for_a_reasoner_that_is_loading(beam_python, tmp_path):
    write_videos(tmp_path, "red")
    (hold := tmp_path / "hold-reasoner").touch()
    with gateway_with_doubles(tmp_path) as gateway:
        assert caption_through(503, hold.unlink, gateway, tmp_path, beam_python) == {"videos/red.mp4": "A disc"}
        assert gateway.log.count("POST /v1/files ") == 1


def test_the_beam_example_waits_for_a_gateway_that_is_full(beam_python, tmp_path):
    write_videos(tmp_path, "red")
    endless = chat_body("never finish", stream=True)
    with (
        gateway_with_doubles(tmp_path, env={"COSMOS_GATEWAY_MAX_CONCURRENT_CHATS": "1"}) as gateway,
        gateway.ready().http.stream("POST", "/v1/chat/completions", json=endless) as other,
    ):
        assert caption_through(429, other.close, gateway, tmp_path, beam_python) == {"videos/red.mp4": "A disc"}


def test_the_beam_example_stops_at_a_wrong_key_and_runs_in_threads_with_the_right_one(beam_python, tmp_path):
    write_videos(tmp_path, "red", "green", "blue")
    options = {"python": beam_python, "env": {"COSMOS_GATEWAY_API_KEY": "right"}}
    threads = ["--direct_num_workers", "2", "--direct_running_mode", "multi_threading"]
    with gateway_with_doubles(tmp_path, "--api-key", "right", key="right") as gateway:
        refused = run("beam/caption_clips.py", gateway.ready(), tmp_path, "--api-key", "wrong", status=1, **options)
        assert "AuthenticationError" in refused.stderr
        run("beam/caption_clips.py", gateway, tmp_path, "--question", "say A disc", *threads, **options)
    assert len(by_video(tmp_path / "captions/captions.jsonl")) == 3

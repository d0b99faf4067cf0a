"""Renders that go on from a saved state. The double's grey is its seed plus the steps that went into it."""

import os
import signal

import pytest

from tests.doubles.guardrail_cache import offline_with_guardrails
from tests.doubles.launch import ONE_WORKER, gateway_with_doubles, renders, steps_taken
from tests.support.gateway import error_of, eventually
from tests.support.media import decoded, grey_of
from tests.support.records import saved_steps

STEPS = 100
WHOLE = list(range(1, STEPS + 1))


def submit(gateway, name, **fields):
    return gateway.submit(f"steps of 0.2 until {name}", seed=20, num_inference_steps=STEPS, **fields)


def completed(gateway, job):
    assert decoded(gateway.content(job)).mean() == pytest.approx(20 + STEPS, abs=1.5)
    eventually(lambda: not {"state", "preview.webp"} & {*gateway.files_of(job)})
    return gateway.job(job)


def test_after_sigterm_no_step_is_taken_twice_and_after_a_kill_only_the_unsaved_ones(tmp_path):
    flags = (*ONE_WORKER, "--drain-seconds", "600")
    with gateway_with_doubles(tmp_path, *flags, "--checkpoint-seconds", "0") as first:
        stopped = submit(first, "stopped")
        first.past_step(stopped, 5)
        assert first.files_of(stopped) == []
        assert first.stop() == 0
    paused_at = len(steps_taken(tmp_path))
    assert paused_at < STEPS
    (tmp_path / "stopped").touch()

    with gateway_with_doubles(tmp_path, *flags, "--checkpoint-seconds", "0.2") as second:
        done = completed(second, stopped)
        assert (done["resumed_from_step"], done["warnings"]) == (paused_at, [])
        assert steps_taken(tmp_path, stopped["prompt"]) == WHOLE

        killed = submit(second, "killed")
        eventually(lambda: saved_steps(second, killed) > 2)
        os.kill(renders(second)[-1]["pid"], signal.SIGKILL)
        (tmp_path / "killed").touch()
        resumed_from = completed(second, killed)["resumed_from_step"]
    taken = steps_taken(tmp_path, killed["prompt"])
    reached = len(taken) - (STEPS - resumed_from)
    assert taken == WHOLE[:reached] + WHOLE[resumed_from:]
    assert 0 < resumed_from <= reached


def test_a_state_that_cannot_be_trusted_is_dropped_with_a_warning(tmp_path):
    def state_of(job):
        return tmp_path / "data/blobs" / job["id"] / "state"

    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--drain-seconds", "600") as first:
        jobs = []
        for priority in ("low", "normal", "high"):  # Each pauses the one before, and the stop the last.
            jobs.append(submit(first, "restart", priority=priority))
            first.past_step(jobs[-1], 2)
    damaged, lost, foreign = jobs
    state_of(damaged).write_bytes(state_of(damaged).read_bytes() + b" ")
    state_of(lost).unlink()
    (tmp_path / "restart").touch()

    flags = ("--reasoner", "none", "--generator-replicas", "2")
    with gateway_with_doubles(tmp_path, *flags, env={"DOUBLE_VERSION": "2"}) as second:
        for job, cause in (
            (damaged, "is damaged"),
            (lost, "is no longer in the blob store"),
            (foreign, "is from another engine version"),
        ):
            done = completed(second, job)
            assert done["warnings"] == [f"the render started again, because its saved state {cause}."]
            assert done["resumed_from_step"] is None


def test_a_preview_passes_the_guardrails_or_there_is_none(tmp_path):
    """The double's filter inverts a frame, and refuses a dark one."""
    env = offline_with_guardrails(tmp_path)
    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--guardrails", "on", env=env) as gateway:

        def preview(prompt="steps of 1", **fields):
            job = gateway.reaches(gateway.submit(prompt, num_inference_steps=20, **fields), "in_progress")
            response = gateway.http.get(job["preview_url"])
            gateway.cancel(job)
            return response

        assert grey_of(preview(seed=200).content) == pytest.approx(50, abs=10)
        assert grey_of(preview(seed=200, guardrails=False).content) == pytest.approx(205, abs=10)
        for hidden in (preview(seed=0), preview("steps of 1 with no verdict", seed=200)):
            assert error_of(hidden, 409)["code"] == "preview_not_ready"

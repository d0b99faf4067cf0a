"""A job is encoded and stored while the next one renders."""

import time

from storage.data_dir import DataDir
from tests.doubles.launch import ONE_WORKER, gateway_with_doubles, renders
from tests.support.gateway import eventually, is_gone
from tests.support.records import records_of


def prompts(gateway):
    return [render["prompt"] for render in renders(gateway)]


def test_the_engine_goes_on_by_one_job_and_a_kill_loses_neither(tmp_path):
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as first:
        jobs = [first.submit(prompt) for prompt in ("encode after kill", "second", "third")]
        eventually(lambda: "second" in prompts(first) and first.job(jobs[0])["stage"] == "encoding")
        assert [first.job(job)["status"] for job in jobs] == ["in_progress", "in_progress", "queued"]
        first.kill()
    (tmp_path / "kill").touch()
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as second:
        assert all(map(second.content, jobs))
    assert sorted(prompts(second)) == ["encode after kill"] * 2 + ["second"] * 2 + ["third"]


def test_a_restart_leaves_the_killed_gateway_s_worker_the_file_that_it_is_encoding(tmp_path):
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as first:
        job = first.submit("encode after restart")
        eventually(lambda: first.job(job)["stage"] == "encoding")
        orphans = first.children()
        first.kill(children=False)
    (tmp_path / "hold-generator").touch()
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as second:
        (tmp_path / "restart").touch()
        eventually(lambda: all(map(is_gone, orphans)))
        (tmp_path / "hold-generator").unlink()
        assert second.content(job)
    with DataDir(second.data_dir).claimed() as scratch:
        assert list(scratch.parent.iterdir()) == [scratch]


def test_a_slow_report_of_the_steps_does_not_land_on_a_later_stage(tmp_path):
    (tmp_path / "hold-progress").touch()
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as gateway:
        job = gateway.submit("steps of 0.2 until held and encode after written", num_inference_steps=100)
        eventually((tmp_path / "progress-held").exists)
        (tmp_path / "held").touch()
        time.sleep(1)  # For a later report to pass it, if one can.
        (tmp_path / "progress-held").unlink()
        eventually((tmp_path / "progress-written").exists)
        eventually(lambda: gateway.job(job)["stage"] == "encoding")
        (tmp_path / "written").touch()
        assert gateway.content(job)


def test_a_job_that_kills_its_worker_does_not_take_the_one_before_with_it(tmp_path):
    with gateway_with_doubles(tmp_path, *ONE_WORKER, timeout=90) as gateway:
        innocent, guilty = gateway.submit("encode after crash"), gateway.submit("crash")
        eventually(lambda: prompts(gateway).count("encode after crash") == 2, 90)
        (tmp_path / "crash").touch()
        assert gateway.finished(guilty)["error"]["code"] == "worker_crashed"
        assert gateway.finished(innocent)["status"] == "completed"


def test_sigterm_waits_for_the_encoder_and_past_its_deadline_counts_no_crash(tmp_path):
    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--drain-seconds", "60") as first:
        drained = first.submit("encode after drain")
        first.submit("second")
        eventually(lambda: "second" in prompts(first))
        first.process.terminate()
        eventually(lambda: "stopping" in first.http.get("/v1/health/ready").text)
        (tmp_path / "drain").touch()
        assert first.process.wait(30) == 0
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as second:
        assert second.job(drained)["status"] == "completed"
        late = second.submit("encode after deadline")
        eventually(lambda: second.job(late)["stage"] == "encoding")
    assert records_of(second).get(late["id"]).attempts == 0
    (tmp_path / "deadline").touch()
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as third:
        assert third.content(late)

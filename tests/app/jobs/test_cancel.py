from concurrent.futures import ThreadPoolExecutor

from tests.doubles.launch import renders
from tests.support.gateway import error_of, eventually
from tests.support.media import decoded
from tests.support.web import web_server


def test_cancel_stops_a_running_or_queued_job_and_keeps_its_record(gateway):
    running = gateway.reaches(gateway.submit("wait for a cancel", metadata={"shot": "kept"}), "in_progress")
    queued, following = gateway.submit("never rendered"), gateway.submit()
    for job in (queued, running):
        cancelled = gateway.cancel(job)
        assert (cancelled["status"], cancelled["error"]["code"]) == ("failed", "cancelled")
    assert gateway.finished(following)["status"] == "completed"

    assert gateway.job(running) == gateway.cancel(running) == cancelled
    assert cancelled["metadata"] == {"shot": "kept"}
    assert "never rendered" not in [render["prompt"] for render in renders(gateway)]
    assert 'status="cancelled"' in gateway.http.get("/metrics").text


def test_cancel_leaves_a_completed_job_as_it_is(gateway):
    done = gateway.finished(gateway.submit())
    assert gateway.cancel(done) == done
    error_of(gateway.http.post("/v1/videos/video_0/cancel"), 404)


def test_a_paused_job_that_is_cancelled_or_deleted_leaves_no_state(gateway):
    for end, files in ((gateway.cancel, "a cancel"), (lambda job: gateway.sdk.videos.delete(job["id"]), "a delete")):
        video = gateway.submit("steps of 0.1 and no more", num_inference_steps=200)
        gateway.past_step(video, 1)
        urgent = gateway.reaches(gateway.submit(f"wait for {files} in a pause", priority="high"), "in_progress")
        gateway.reaches(video, "queued")
        assert gateway.files_of(video) == ["state"]
        end(video)
        eventually(lambda: gateway.files_of(video) == [])  # noqa: B023
        gateway.cancel(urgent)


def test_a_cancelled_refinement_keeps_its_finished_takes(gateway):
    (gateway.data_dir.parent / "take 70").touch()
    job = gateway.submit("wait for take SEED", seed=70, best_of=3)
    first, second, _ = eventually(
        lambda: (takes := gateway.job(job)["candidates"])[0]["status"] == "completed" and takes
    )
    refusal = gateway.http.post(f"/v1/videos/{second['id']}/cancel")
    assert error_of(refusal, 409)["code"] == "take_in_use"

    cancelled = gateway.cancel(job)
    assert cancelled["error"]["code"] == "cancelled"
    gateway.finished(gateway.submit())
    for now in (cancelled, gateway.job(job)):
        assert [take["status"] for take in now["candidates"]] == ["completed", "failed", "failed"]
    assert len(decoded(gateway.content(first))) == 9


def test_whoever_waits_for_a_cancelled_job_is_told(gateway):
    with web_server(lambda _: (200, {}, b"")) as receiver, ThreadPoolExecutor() as pool:
        body = {"prompt": "wait for its client", "callback_url": receiver.url.replace("127.0.0.1", "localhost")}
        waiting = pool.submit(gateway.http.post, "/v1/videos/sync", json=body)
        (video,) = eventually(lambda: [v for v in gateway.sdk.videos.list(limit=1).data if v.prompt == body["prompt"]])
        gateway.cancel({"id": video.id})
        assert error_of(waiting.result(), 409)["code"] == "cancelled"
        eventually(lambda: receiver.posted)
    assert b"video.failed" in receiver.posted[0][0]

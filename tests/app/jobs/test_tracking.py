"""Following a job: progress, events, lists, keys, previews and webhooks."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from PIL import Image

from app.jobs.forecast import Outlook, forecast
from storage.schedule import Load, Pace, Waiting, work_class
from tests.doubles.launch import renders
from tests.support.gateway import chat_body, error_of, eventually
from tests.support.requests import abandoned_post
from tests.support.videos import numbered_video, numbers_in
from tests.support.web import web_server


def release(gateway, name):
    (gateway.data_dir.parent / name).touch()


def prompts(gateway):
    return [render["prompt"] for render in renders(gateway)]


def test_events_follow_a_job_from_the_queue_to_its_end_with_heartbeats(gateway):
    first = gateway.submit("wait for first")
    second = gateway.submit("wait for second", num_inference_steps=10)
    gateway.reaches(first, "in_progress")
    seen = []
    with gateway.http.stream("GET", f"/v1/videos/{second['id']}/events") as response:
        for line in filter(None, response.iter_lines()):
            if line.startswith("data: {"):
                seen.append(json.loads(line[6:]))
            elif line == ": heartbeat":
                release(gateway, "second" if seen[-1]["steps_done"] else "first")

    states = [(job["stage"], job["steps_done"], job["queue_position"]) for job in seen]
    assert (states[0], states[-1], line) == (("queued", 0, 1), ("completed", 10, None), "data: [DONE]")
    halfway = seen[states.index(("denoising", 5, None))]
    assert halfway["eta_seconds"] is not None
    assert (0 < halfway["progress"] <= 49, seen[-1]["progress"]) == (True, 100)
    assert seen[-1] == gateway.job(second)
    assert (seen[-1]["revision"], seen[-1]["guardrails"], seen[-1]["max_sequence_length"]) == ("double", False, 4096)
    assert list(seen[-1]["stage_durations"]) == ["queued", "preparing", "denoising", "decoding", "encoding"]


def test_events_end_with_an_error_when_the_job_is_deleted(gateway):
    job = gateway.submit("wait for nothing")
    with gateway.http.stream("GET", f"/v1/videos/{job['id']}/events") as response:
        gateway.sdk.videos.delete(job["id"])
        assert "video_not_found" in response.read().decode()


def test_the_forecast_spreads_the_queue_over_the_workers_at_the_nearest_pace():
    queue = [Waiting("a", "in_progress", 10, 100), Waiting("b", "in_progress", 30, 100)]
    queue += [Waiting("c", "queued", 40, 100), Waiting("d", "queued", 1, 20_000)]
    paces = [Pace(work_class(100), 0.01, 0.02), Pace(work_class(10_000), 0.001, None)]
    assert forecast(queue, paces) == {
        "a": Outlook(None, 12),
        "b": Outlook(None, 32),
        "c": Outlook(1, 54),
        "d": Outlook(2, 452),
    }
    assert forecast(queue, [])["d"] == Outlook(2, None)
    behind = [Waiting("e", "queued", 10, 100), Waiting("f", "queued", 10, 100)]
    further = forecast(queue[:3], paces, [Load(100, 3, 30)], behind)
    assert (further["e"], further["f"]) == (Outlook(5, 73), Outlook(6, 79))


def test_the_list_filters_by_status_and_metadata(gateway):
    label = 'größe "a.b"'
    good = gateway.sdk.videos.create(prompt="a", extra_body={"metadata": {"run": 7, "ok": True, "empty": ""}}).id
    bad = gateway.finished(gateway.submit("too big", metadata={"run": "7", label: "x"}))["id"]
    gateway.finished({"id": good})

    def listed(**query):
        return [video.id for video in gateway.sdk.videos.list(limit=1, extra_query=query)]

    assert listed(metadata={"run": "7"}) == [bad, good]
    assert (
        listed(metadata={"run": "7", "ok": "true", "empty": ""})
        == listed(metadata={"run": "7"}, status="completed")
        == [good]
    )
    assert listed(metadata={label: "x"}) == [bad]


def test_a_key_gives_one_job_however_it_is_sent_and_another_body_is_not_retried(gateway):
    def post(body):
        return gateway.http.post("/v1/videos", **body, headers={"Idempotency-Key": "once"}).json()["id"]

    with ThreadPoolExecutor() as pool:
        (job_id,) = set(
            pool.map(post, [{"json": {"prompt": "keyed", "fps": 8}}, {"data": {"fps": "8.0", "prompt": "keyed"}}] * 3)
        )
    gateway.finished({"id": job_id})
    assert prompts(gateway).count("keyed") == 1

    with pytest.raises(openai.UnprocessableEntityError, match=job_id) as refusal:
        gateway.sdk.with_options(max_retries=2).videos.create(prompt="other", extra_headers={"Idempotency-Key": "once"})
    assert refusal.value.response.request.headers["x-stainless-retry-count"] == "0"


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/v1/videos/sync", lambda prompt: {"prompt": prompt}),
        ("/v1/images/generations", lambda prompt: {"prompt": prompt}),
        ("/v1/images/generations", lambda prompt: {"prompt": prompt, "stream": True}),
        ("/v1/chat/completions", lambda prompt: chat_body(prompt, modalities=["video"])),
        ("/v1/chat/completions", lambda prompt: chat_body(prompt, modalities=["image"], stream=True)),
    ],
)
def test_leaving_a_waiting_route_stops_its_job_unless_it_has_a_key(gateway, tmp_path, route, body):
    left, keyed = f"wait for {tmp_path}/never", f"wait for {tmp_path}/retry"
    for prompt, key in ((left, None), (keyed, tmp_path.name)):
        with abandoned_post(gateway, route, body(prompt), key):
            eventually(lambda prompt=prompt: prompt in prompts(gateway))
    (tmp_path / "retry").touch()
    replies = [gateway.http.post(route, json=body(keyed), headers={"Idempotency-Key": tmp_path.name}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [200, 200]
    assert replies[0].headers["x-video-id"] == replies[1].headers["x-video-id"]
    assert prompts(gateway).count(keyed) == 1


def test_an_image_goes_ahead_of_queued_videos(gateway):
    gateway.reaches(gateway.submit("wait for the image"), "in_progress")
    queued = gateway.submit("overtaken")
    with ThreadPoolExecutor() as pool:
        pool.submit(gateway.sdk.images.generate, prompt="overtaking")
        eventually(lambda: gateway.job(queued)["queue_position"] == 2)
        release(gateway, "the image")
    gateway.finished(queued)
    assert prompts(gateway)[-2:] == ["overtaking", "overtaken"]


def test_the_thumbnail_is_the_middle_frame_and_the_sprites_run_from_first_to_last(gateway):
    source = {"prompt": "a", "video": numbered_video(count=27), "seconds": "0.4"}
    video = gateway.sdk.videos.extend(**source, extra_body={"size": "96x32", "seed": 255})
    gateway.finished({"id": video.id})
    thumbnail, sheet = (
        Image.open(io.BytesIO(gateway.sdk.videos.download_content(video.id, variant=variant).read()))
        for variant in ("thumbnail", "spritesheet")
    )
    assert (thumbnail.format, sheet.format, sheet.size) == ("WEBP", "JPEG", (4 * 96, 4 * 32))
    sprites = np.asarray(sheet).reshape(4, 32, 4, 96, 3).swapaxes(1, 2).reshape(16, 32, 96, 3)
    assert numbers_in(np.asarray(thumbnail)[None]) == [15]
    assert numbers_in(sprites) == [*range(0, 27, 2), 4095, 4095]
    error_of(gateway.http.get(f"/v1/videos/{video.id}/content?variant=poster"), 400, "variant")


@pytest.mark.parametrize(("prompt", "event"), [("a", "video.completed"), ("too big", "video.failed")])
def test_a_webhook_is_one_that_the_sdk_verifies(gateway, prompt, event):
    secret = (gateway.data_dir / "webhook-secret").read_text().strip()
    with web_server(lambda _: (204, {}, b"")) as receiver:
        job = gateway.submit(prompt, callback_url=f"http://localhost:{receiver.server_port}/hook")
        eventually(lambda: gateway.job(job)["callback"]["status"] == "delivered")
    ((body, headers),) = receiver.posted
    unwrapped = gateway.sdk.webhooks.unwrap(body, headers, secret=secret)
    assert (unwrapped.type, unwrapped.data.id, unwrapped.object) == (event, job["id"], "event")
    with pytest.raises(openai.InvalidWebhookSignatureError):
        gateway.sdk.webhooks.unwrap(body, headers, secret="another")


def test_a_callback_to_a_host_that_is_not_allowed_is_refused(gateway):
    with web_server(lambda _: (204, {}, b"")) as receiver:
        for url, cause in ((receiver.url, "--allowed-media-host"), ("hook", "http(s)")):
            response = gateway.http.post("/v1/videos", json={"prompt": "a", "callback_url": url})
            assert cause in error_of(response, 400, "callback_url")["message"]
    assert receiver.seen == []

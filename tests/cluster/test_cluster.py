"""Two gateways and two workers on PostgreSQL and S3."""

import re
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.cluster.conftest import KEY
from tests.doubles.launch import calls
from tests.support.gateway import error_of, eventually
from tests.support.media import data_url, decoded
from tests.support.requests import abandoned_post
from tests.support.robot import observation, robot_on
from tests.support.videos import numbered_video, numbers_in
from tests.support.web import web_server


@pytest.fixture(scope="module")
def hosts(cluster):
    cluster.env["COSMOS_GATEWAY_ALLOWED_MEDIA_HOSTS"] = "127.0.0.1"
    workers = (cluster.worker("--call-host", "127.0.0.1") for _ in range(2))
    return cluster.started(cluster.gateway(), cluster.gateway(), *workers)


def rendering(cluster, prompt, times=1):
    """The process that took it last."""
    found = eventually(
        lambda: (found := [r for r in cluster.renders() if r["prompt"] == prompt])[times - 1 :] and found, 60
    )
    return psutil.Process(found[-1]["pid"])


def test_either_gateway_serves_any_job_and_file(hosts):
    one, other, *_ = hosts
    assert other.ready().http.get("/v1/health/ready").json()["engines"][0]["workers"] == 2
    file = one.sdk.files.create(file=numbered_video(count=12), purpose="a\0b")
    fields = {"prompt": "a\0b", "video": file.id, "num_frames": 4, "seed": 255, "metadata": {"run": "a\0b"}}
    job = other.http.post("/v1/videos/extensions", json=fields, headers={"Idempotency-Key": "k"}).json()
    mp4 = one.content(job)
    assert numbers_in(decoded(mp4)) == [*range(12), *[4095] * 4]
    assert (
        one.http.post("/v1/videos/extensions", json=fields, headers={"Idempotency-Key": "k"}).json()["id"] == job["id"]
    )
    assert [video.id for video in one.sdk.videos.list(extra_query={"metadata": {"run": "a\0b"}})] == [job["id"]]

    signed = one.job(job)["url"].replace(one.url, other.url)
    assert httpx.get(signed, headers={"Range": "bytes=10-19"}).content == mp4[10:20]
    assert httpx.get(other.job(job)["thumbnail_url"]).headers["content-type"] == "image/webp"
    assert one.content({"id": other.sdk.videos.remix(job["id"], prompt="b").id})
    assert other.sdk.images.generate(prompt="a").data[0].b64_json
    assert 'cosmos_gateway_workers{model="acme/generator"} 2.0' in other.http.get("/metrics").text

    other.sdk.videos.delete(job["id"])
    error_of(httpx.get(signed), 404)
    error_of(one.http.get("/v1/videos/a%00b"), 404)
    assert not [host for host in hosts if "not-for-the-log" in host.log or "cluster-key" in host.log]


def test_an_image_whose_gateway_died_is_not_rendered_unless_it_has_a_key(hosts, cluster):
    (doomed,), other = cluster.started(cluster.gateway()), hosts[0]
    path, bodies = "/v1/images/generations", [{"prompt": f"wait for nobody-{number}"} for number in range(4)]
    with ExitStack() as connections:
        for number, body in enumerate(bodies):
            key = "kept" if number == 3 else None
            connections.enter_context(abandoned_post(doomed, path, body | {"response_format": "url"}, key))
            eventually(lambda number=number: doomed.log.count("Queued image_") > number)
        rendering(cluster, bodies[1]["prompt"])
        doomed.kill()
    rendering(cluster, bodies[3]["prompt"])  # Though the two that held the workers never end by themselves.
    (cluster.folder / "nobody-3").touch()
    assert other.http.post(
        path, json=bodies[3] | {"response_format": "url"}, headers={"Idempotency-Key": "kept"}
    ).is_success
    for job_id in re.findall(r"Queued (image_\w+)", doomed.log)[:3]:
        assert "sent no heartbeat" in error_of(other.http.get(f"/v1/images/{job_id}/content/0"), 409)["message"]


def test_one_gateway_delivers_each_webhook_with_the_shared_secret(hosts, cluster):
    with web_server(lambda _: (200, {}, b"")) as receiver:
        jobs = [hosts[0].submit(callback_url=receiver.url) for _ in range(6)]
        eventually(lambda: all(hosts[1].job(job)["callback"]["status"] == "delivered" for job in jobs))
    (secret,) = {path.read_text().strip() for path in cluster.folder.glob("host-*/webhook-secret")}
    delivered = [hosts[0].sdk.webhooks.unwrap(*posted, secret=secret).data.id for posted in receiver.posted]
    assert sorted(delivered) == [job["id"] for job in jobs]


def test_one_of_two_workers_pauses_for_an_image_and_either_gateway_shows_a_preview(hosts):
    one, other, *_ = hosts
    videos = [one.past_step(one.submit("steps of 0.1", num_inference_steps=200), 1)]
    assert other.sdk.images.generate(prompt="for the idle worker").data
    videos.append(one.past_step(one.submit("steps of 0.1", num_inference_steps=200), 1))
    assert other.sdk.images.generate(prompt="for a busy worker").data
    eventually(lambda: other.job(videos[1])["resumed_from_step"])
    assert other.job(videos[0])["resumed_from_step"] is None
    assert httpx.get(other.job(videos[0])["preview_url"], timeout=60).headers["content-type"] == "image/webp"
    assert [other.cancel(video)["error"]["code"] for video in videos] == ["cancelled"] * 2


def test_a_robot_s_calls_find_the_idle_worker_and_outlast_the_database(hosts, cluster, postgres):
    video = hosts[0].past_step(hosts[0].submit("steps of 0.1 beside a robot", num_inference_steps=200), 1)
    with robot_on(hosts[1], key=KEY) as robot:
        for _ in range(2):
            robot.ask(observation())
        assert calls(cluster.folder)[-1]["pid"] != rendering(cluster, video["prompt"]).pid
        hosts[0].cancel(video)
        postgres.stop()
        try:
            assert robot.ask(observation())["actions"].shape == (32, 8)
        finally:
            postgres.start()
    for gateway in hosts[:2]:
        gateway.ready()


def test_a_worker_that_wakes_up_late_cannot_overwrite_the_result(hosts, cluster):
    gateway = hosts[0]
    job = gateway.submit("wait for waking")
    sleeper = rendering(cluster, "wait for waking")
    sleeper.suspend()
    try:
        assert rendering(cluster, "wait for waking", 2) != sleeper
        (cluster.folder / "waking").touch()
        done = gateway.finished(job)
        etag = gateway.http.head(done["url"]).headers["etag"]
    finally:
        sleeper.resume()
    eventually(lambda: any(f"Stopped {job['id']}" in worker.log for worker in hosts[2:]))
    assert (gateway.job(job)["completed_at"], gateway.http.head(done["url"]).headers["etag"]) == (
        done["completed_at"],
        etag,
    )
    assert len(decoded(gateway.content(job))) == 9


@pytest.mark.parametrize(
    ("service", "code"), [("postgres", "database_unavailable"), ("seaweed", "storage_unavailable")]
)
def test_a_store_that_goes_away_gives_clear_errors_and_loses_no_job(hosts, cluster, request, service, code):
    gateway, store = hosts[0], request.getfixturevalue(service)
    jobs = [gateway.submit(f"wait for {service}") for _ in range(3)]
    rendering(cluster, f"wait for {service}", 2)
    store.stop()
    try:
        refusal = gateway.http.post("/v1/videos", json={"prompt": "a", "input_reference": data_url(numbered_video())})
        assert (error_of(refusal, 503)["code"], "retry-after" in refusal.headers) == (code, True)
        assert gateway.http.get("/health").status_code == gateway.http.get("/metrics").status_code == 200
        (cluster.folder / service).touch()
        eventually(lambda: all(f"Waiting for storage ({code})" in worker.log for worker in hosts[2:]), 60)
    finally:
        store.start()
    assert [len(decoded(gateway.content(job))) for job in jobs] == [9] * 3
    assert [render["prompt"] for render in cluster.renders()].count(f"wait for {service}") == 3


def test_a_host_with_other_storage_than_its_database_is_refused(hosts, cluster):
    stray = cluster.launch("--storage-url", "s3://cosmos/elsewhere", role=("worker",))
    assert stray.process.wait(60) == 1
    assert "keeps its files elsewhere" in stray.log


def test_a_dead_host_s_job_moves_to_another_worker(hosts, cluster):
    job = hosts[0].submit("wait for a new host")
    holder = rendering(cluster, "wait for a new host")
    next(worker for worker in hosts[2:] if holder in worker.children()).kill()
    hosts[0].kill()
    rendering(cluster, "wait for a new host", 2)
    (cluster.folder / "a new host").touch()
    assert len(decoded(hosts[1].content(job))) == 9

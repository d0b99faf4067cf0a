"""Draining, hanging, a full disk, retention and leftovers, on one box."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from tests.doubles.launch import ONE_WORKER, gateway_with_doubles, renders
from tests.support.gateway import error_of, eventually
from tests.support.media import data_url, decoded, disc, saved
from tests.support.records import records_of
from tests.support.responses import asking, respond, said


def test_sigterm_lets_a_render_finish_starts_no_other_and_requeues_one_that_is_too_slow(tmp_path):
    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--drain-seconds", "60") as first, ThreadPoolExecutor() as pool:
        waiting = pool.submit(first.http.post, "/v1/videos/sync", json={"prompt": "wait for the drain"})
        eventually(lambda: renders(first))
        slow = first.submit("wait for nothing")
        first.process.terminate()
        eventually(lambda: "stopping" in first.http.get("/v1/health/ready").text)
        (tmp_path / "the drain").touch()
        assert len(decoded(waiting.result().content)) == 9
        assert (first.process.wait(30), len(renders(first))) == (0, 1)

    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--drain-seconds", "0.5") as second:
        second.reaches(slow, "in_progress")
        assert second.stop() == 0
    record = records_of(second).get(slow["id"])
    assert (record.status, record.attempts) == ("queued", 0)


def test_a_hung_render_times_out_and_a_frozen_worker_is_replaced(tmp_path):
    env = {"COSMOS_GATEWAY_WORKER_TIMEOUT_SECONDS": "5"}
    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--render-timeout-seconds", "5", env=env, timeout=90) as gateway:
        hung, frozen = gateway.submit("wait for ever"), gateway.submit("freeze once")
        assert gateway.finished(hung)["error"]["code"] == "render_timeout"
        assert gateway.finished(frozen)["status"] == "completed"
        assert 'engine_restarts_total{model="acme/generator",role="generator"} 2.0' in gateway.http.get("/metrics").text


@pytest.fixture
def small_disk(tmp_path):
    (tmp_path / "data").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path / "data"]).returncode:
        pytest.skip("mounting a small file system needs root")
    yield tmp_path / "data"
    subprocess.run(["umount", "--lazy", tmp_path / "data"], check=True)


def test_a_full_disk_gives_clear_errors_and_loses_no_job(tmp_path, small_disk):
    with gateway_with_doubles(tmp_path, "--generator-replicas", "1") as gateway:
        jobs = [gateway.ready().submit("wait for a full disk"), gateway.submit()]
        gateway.reaches(jobs[0], "in_progress")
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(9 * 2**20))
        for response in (
            gateway.http.post("/v1/files", files={"file": saved(disc("red"))}),
            gateway.http.post("/v1/videos", json={"prompt": "a" * 100_000}),
        ):
            assert error_of(response, 507)["code"] == "disk_full"
        image = {"type": "input_image", "image_url": data_url(saved(disc("red")))}
        for unstored in (respond(gateway.http, "say yes"), respond(gateway.http, asking("say yes", image))):
            assert (said(unstored), unstored["store"]) == (["yes"], False)
            assert "disk is full" in unstored["warnings"][0]
        (tmp_path / "a full disk").touch()
        eventually(lambda: "Waiting for storage (disk_full)" in gateway.log)
        (small_disk / "filler").unlink()
        assert [len(decoded(gateway.content(job))) for job in jobs] == [9, 9]
        assert len(renders(gateway)) == 2


def test_videos_expire_only_under_a_retention_and_leftovers_are_swept(tmp_path):
    with gateway_with_doubles(tmp_path, *ONE_WORKER) as first:
        kept = first.finished(first.submit())
        image = saved(disc("red"))
        file = first.sdk.files.create(
            file=image, purpose="vision", expires_after={"anchor": "created_at", "seconds": 1}
        )
        assert (file.expires_at, first.files_of(file.to_dict())) == (file.created_at + 1, ["content"])
        eventually(lambda: not first.sdk.files.list().data)
        error_of(first.http.get(f"/v1/files/{file.id}"), 404)
        address = urlsplit(first.url)
        with socket.create_connection((address.hostname, address.port)) as dropped:
            head = "POST /v1/videos HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999\r\nContent-Type: multipart/form-data"
            part = 'Content-Disposition: form-data; name="input_reference"; filename="a"'
            dropped.sendall(f"{head}; boundary=b\r\n\r\n--b\r\n{part}\r\n\r\n".encode() + bytes(500_000))
            eventually(lambda: list(first.data_dir.glob("gateway-scratch/*/upload-*/*")))
        eventually(lambda: not list(first.data_dir.glob("gateway-scratch/*/upload-*")))

    blobs = tmp_path / "data/blobs"
    old, young = (blobs / f"video_{int(age * 1e9):016x}{'0' * 24}" for age in (time.time() - 10**5, time.time()))
    partial = blobs / kept["id"] / "0.mp4#1"
    for path in (old / "0.mp4", young / "0.mp4", blobs / "notes/mine", partial):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    os.utime(partial, (0, 0))
    with gateway_with_doubles(tmp_path, *ONE_WORKER, "--retention", "5s") as second:
        brief = second.finished(second.submit())
        assert (kept["expires_at"], brief["expires_at"] - brief["completed_at"] in (5, 6)) == (None, True)
        eventually(lambda: not any(path.exists() for path in (blobs / brief["id"], blobs / file.id, old, partial)))
        error_of(second.http.get(f"/v1/videos/{brief['id']}"), 404)
        assert (young.exists(), (blobs / "notes").exists(), bool(second.content(kept))) == (True, True, True)

    for path in (tmp_path / "data").glob("gateway.db*"):
        path.unlink()
    orphaned = gateway_with_doubles(tmp_path, *ONE_WORKER)
    assert orphaned.process.wait(30) == 1
    assert "holds the files of another database" in orphaned.log


def test_a_frozen_worker_stops_counting_as_ready_long_before_its_job_s_timeout(tmp_path):
    env = {"COSMOS_GATEWAY_WORKER_TIMEOUT_SECONDS": "2"}
    with gateway_with_doubles(tmp_path, *ONE_WORKER, env=env) as gateway:
        job = gateway.ready().submit("freeze once")
        worker = psutil.Process(eventually(lambda: renders(gateway))[0]["pid"])
        eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
        eventually(lambda: "has no worker" in gateway.http.get("/v1/health/ready").text)
        worker.resume()
        assert gateway.ready().finished(job)["status"] == "completed"

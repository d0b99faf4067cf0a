"""Starting, stopping and being killed, with real processes."""

import http.client
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from PIL import Image

from storage import tables
from storage.data_dir import DataDir
from tests.doubles.guardrail_cache import offline_with_guardrails
from tests.doubles.launch import gateway_with_doubles, renders
from tests.support.gateway import error_of, eventually, is_gone
from tests.support.media import data_url, decoded, saved
from tests.support.records import records_of
from tests.support.requests import abandoned_post
from tests.support.web import web_server


def test_the_server_answers_and_queues_while_engines_load(tmp_path):
    for hold in ("hold-reasoner", "hold-generator"):
        (tmp_path / hold).touch()
    with gateway_with_doubles(tmp_path) as gateway:
        assert gateway.http.get("/health").status_code == gateway.http.head("/health").status_code == 200
        assert "acme/reasoner is loading" in error_of(gateway.http.get("/v1/health/ready"), 503)["message"]
        assert error_of(gateway.chat(), 503)["code"] == "model_not_ready"
        assert len(gateway.sdk.models.list().data) == 2
        job = gateway.submit()

        (tmp_path / "hold-reasoner").unlink()
        eventually(lambda: gateway.http.get("/v1/health/ready?model=acme/reasoner").status_code == 200)
        error_of(gateway.http.get("/v1/health/ready"), 503)
        error_of(gateway.http.get("/v1/health/ready?model=cosmos3"), 503)

        (tmp_path / "hold-generator").unlink()
        assert gateway.ready().finished(job)["status"] == "completed"


def test_an_idle_connection_outlasts_the_five_seconds_for_which_clients_keep_one(gateway):
    with closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"))) as connection:
        for idle_seconds in (0, 5.5):
            time.sleep(idle_seconds)
            connection.request("GET", "/health")
            with connection.getresponse() as response:
                assert (response.status, bool(response.read())) == (200, True)


def wait_for_an_image(gateway, pool):
    waiting = pool.submit(gateway.http.post, "/v1/images/generations", json={"prompt": "nobody can claim this"})
    eventually(lambda: records_of(gateway).unfinished("image"))
    return waiting


def end(gateway, ending):
    children = gateway.children()
    gateway.process.send_signal(ending)
    eventually(lambda: all(map(is_gone, children)))
    return gateway.process.wait()


def test_finished_running_and_queued_jobs_outlive_a_stop_and_then_a_kill(tmp_path):
    with gateway_with_doubles(tmp_path) as first, ThreadPoolExecutor() as pool:
        done = first.submit()
        mp4 = first.content(done)
        running = first.reaches(first.submit("wait for restart"), "in_progress")
        eventually(lambda: len(renders(first)) == 2)
        queued = first.submit(input_reference=data_url(saved(Image.new("RGB", (64, 48), "blue"))))
        waiting = pool.submit(first.http.post, "/v1/videos/sync", json={"prompt": "waited on"})
        waited_on = eventually(lambda: [video for video in first.sdk.videos.list() if video.prompt == "waited on"])[0]
        image = wait_for_an_image(first, pool)

        assert end(first, signal.SIGTERM) == 0
        assert waited_on.id in error_of(waiting.result(), 503)["message"]
        error_of(image.result(), 503)
        assert records_of(first).get(running["id"]).attempts == 0

    with gateway_with_doubles(tmp_path) as second, ThreadPoolExecutor() as pool:
        eventually(lambda: len(renders(second)) == 3)
        wait_for_an_image(second, pool)
        end(second, signal.SIGKILL)

    (tmp_path / "restart").touch()
    with gateway_with_doubles(tmp_path, "--reasoner", "none", "--generator-replicas", "1") as third:
        assert third.content(done) == mp4
        assert len(decoded(third.content(running))) == 9
        assert decoded(third.content(queued))[0, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=3)
        assert third.finished({"id": waited_on.id})["status"] == "completed"
        assert len(renders(third)) == 6
        assert records_of(third).page("image", after=None, limit=1, newest_first=True) == []


def test_a_job_that_kills_its_worker_a_third_time_fails_and_the_queue_moves_on(gateway):
    blocker = gateway.reaches(gateway.submit("wait for deletion"), "in_progress")
    fatal, following = gateway.submit("crash"), gateway.submit()
    with records_of(gateway).engine.begin() as transaction:  # What two earlier crashes leave in the record.
        transaction.execute(tables.jobs.update().filter_by(id=fatal["id"]).values(attempts=2))
    gateway.sdk.videos.delete(blocker["id"])

    assert gateway.finished(fatal)["error"]["code"] == "worker_crashed"
    assert gateway.ready().finished(following)["status"] == "completed"
    assert [render["prompt"] for render in renders(gateway)].count("crash") == 1


def test_an_engine_that_cannot_load_ends_the_server_with_the_cause(tmp_path):
    (tmp_path / "broken-generator").touch()
    gateway = gateway_with_doubles(tmp_path)
    assert gateway.process.wait(30) == 1
    assert "Error: The generator acme/generator did not start: the weights are damaged\nThe engines' own" in gateway.log
    assert "Traceback" not in gateway.log


def test_a_data_folder_or_port_in_use_is_refused(tmp_path):
    with DataDir(tmp_path / "taken").claimed(), socket.create_server(("127.0.0.1", 0)) as taken:
        same_folder = gateway_with_doubles(tmp_path, "--data-dir", tmp_path / "taken")
        assert same_folder.process.wait(30) == 1
        same_port = gateway_with_doubles(tmp_path, "--port", str(taken.getsockname()[1]))
        assert same_port.process.wait(30) == 1
    assert "Another cosmos-gateway is using" in same_folder.log
    assert "Pass another --host or --port" in same_port.log


def test_webhooks_keys_and_the_truth_about_guardrails_outlive_a_kill(tmp_path):
    statuses = [500]
    flags = ["--reasoner", "none", "--generator-replicas", "1", "--allowed-media-host", "127.0.0.1"]
    keyed = {"json": {"prompt": "keyed"}, "headers": {"Idempotency-Key": "one"}}
    env = {"COSMOS_GATEWAY_WEBHOOK_SECRET": "plain text"} | offline_with_guardrails(tmp_path)
    with web_server(lambda _: (statuses[-1], {}, b"")) as receiver:
        with gateway_with_doubles(tmp_path, *flags, "--guardrails", "on", "--lora", "a=adapter", env=env) as first:
            hooked = first.finished(first.submit(callback_url=receiver.url))
            guarded = first.reaches(first.submit("wait for restart"), "in_progress")
            adapted = first.submit(lora="a")
            with abandoned_post(first, "/v1/images/generations", keyed["json"], "one"):
                (image,) = eventually(lambda: records_of(first).unfinished("image"))
            eventually(lambda: first.job(hooked)["callback"]["error"] == "HTTP 500")
            end(first, signal.SIGKILL)
        statuses.append(200)
        (tmp_path / "restart").touch()
        with gateway_with_doubles(tmp_path, *flags, env=env) as second:
            eventually(lambda: second.job(hooked)["callback"]["status"] == "delivered")
            assert second.http.post("/v1/images/generations", **keyed).json()["id"] == image.id
            unguarded = second.finished(guarded)
            assert second.finished(adapted)["error"]["code"] == "lora_not_found"
            events = {second.sdk.webhooks.unwrap(*posted, secret="plain text").id for posted in receiver.posted}
    assert (len(events), len(receiver.posted) > 1) == (1, True)
    assert (guarded["guardrails"], unguarded["guardrails"]) == (True, False)
    assert unguarded["warnings"] == ["guardrails did not run: they are now off."]


def test_a_key_keeps_its_jobs_urls_and_idempotency_keys_when_it_is_named_and_replaced(tmp_path):
    def keyed(gateway, key, idempotency_key):
        with gateway.client(key) as client:
            return client.post("/v1/videos", json={"prompt": "a"}, headers={"Idempotency-Key": idempotency_key}).json()

    flags = ("--reasoner", "none", "--api-key", "other", "--api-key-file", "keys")
    with gateway_with_doubles(tmp_path, "--reasoner", "none", "--generator-replicas", "0") as keyless:
        ids = {("other", "early"): keyed(keyless, None, "early")["id"]}
    (tmp_path / "keys").write_text("old\nmate")
    with gateway_with_doubles(tmp_path, *flags, key="old") as first:
        job = first.finished(first.submit())
        ids |= {pair: keyed(first, *pair)["id"] for pair in (("old", "own"), ("old", "same"), ("mate", "same"))}
    (tmp_path / "keys").write_text("old name=team\nnew name=team\nmate name=team")
    with gateway_with_doubles(tmp_path, *flags, key="new") as second, second.client(None) as stranger:
        assert stranger.get(job["url"].replace(first.url, second.url)).content == second.content(job)
        assert {pair: keyed(second, *pair)["id"] for pair in ids} == ids
        assert keyed(second, "new", "own")["id"] == ids["old", "own"]
        assert not {keyed(second, "new", "early")["id"], keyed(second, "other", "name:team own")["id"]} & {
            *ids.values()
        }

    shutil.rmtree(tmp_path / "data/blobs")
    fileless = gateway_with_doubles(tmp_path, *flags)
    assert fileless.process.wait(30) == 1
    assert "keeps its files elsewhere" in fileless.log


def test_a_job_that_nothing_can_render_says_so_and_has_no_eta(tmp_path):
    retry = {"json": {"prompt": "a"}, "headers": {"Idempotency-Key": "k"}}
    with gateway_with_doubles(tmp_path, "--generator-replicas", "1") as first:
        first.finished(first.submit())
        jobs = [first.reaches(first.submit("wait for its name"), "in_progress"), first.submit(best_of=2)]
        jobs.append(first.http.post("/v1/videos", **retry).json())
        assert (jobs[-1]["eta_seconds"] is not None, jobs[-1]["warnings"]) == (True, [])
    shutil.copytree(tmp_path / "acme/generator", tmp_path / "acme/renamed")
    with gateway_with_doubles(tmp_path, "--generator", "acme/renamed", "--generator-replicas", "0") as second:
        for job in map(second.job, jobs):
            assert (job["eta_seconds"], "no longer has acme/generator" in job["warnings"][-1]) == (None, True)
        assert "no longer has" in error_of(second.http.post("/v1/videos/sync", **retry), 503)["message"]
        assert "No worker is running for acme/renamed" in second.submit()["warnings"][-1]
        (tmp_path / "its name").touch()
        with gateway_with_doubles(tmp_path, "--generator-replicas", "1", role=("worker",)):
            assert [second.finished(job)["warnings"] for job in jobs] == [[]] * 3

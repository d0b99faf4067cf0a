"""`migrate`, from a data folder into PostgreSQL and S3."""

import secrets
import shutil

import pytest

from storage.blobs import BucketStore
from storage.queue import Queues
from tests.doubles.launch import gateway_with_doubles
from tests.support.analyses import ANY_OBJECT, Analysis
from tests.support.commands import invoke
from tests.support.gateway import eventually
from tests.support.released import FLAGS, RELEASED, assert_whole_and_finishing, restore
from tests.support.videos import numbered_video
from tests.support.web import web_server


@pytest.fixture
def move(tmp_path, postgres, seaweed, monkeypatch):
    """Migrates tmp_path/old/data, and checks that this changed nothing in it."""
    name, source = f"moved_{secrets.token_hex(4)}", tmp_path / "old/data"
    database_url, storage_url = postgres.new_database(name), f"s3://cosmos/{name}"
    for variable, value in seaweed.environment.items():
        monkeypatch.setenv(variable, value)

    def state():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in source.rglob("*")}

    def run(status=0):
        before = state()
        said = invoke(None, f"migrate --data-dir {source} {run.places}", status).stderr
        assert status or state() == before
        return said

    run.places = f"--to-database-url {database_url} --to-storage-url {storage_url}"
    run.source, run.flags = source, ("--database-url", database_url, "--storage-url", storage_url)
    return run


@pytest.mark.parametrize("schema", sorted(path.name for path in RELEASED.iterdir()))
def test_a_released_folder_is_whole_in_the_cluster_and_its_jobs_finish(move, tmp_path, schema):
    with web_server(lambda _: (200, {}, b"")) as receiver:
        restore(RELEASED / schema, move.source, receiver)
        move()
        shutil.rmtree(move.source)
        with gateway_with_doubles(tmp_path, *FLAGS, *move.flags) as gateway:
            assert_whole_and_finishing(gateway, RELEASED / schema, receiver)


def test_a_killed_server_keeps_its_owners_urls_and_unfinished_work_through_broken_runs(move, tmp_path, monkeypatch):
    flags = ("--api-key", "mine", "--api-key", "other", "--generator-replicas", "1")
    with gateway_with_doubles(move.source.parent, *flags, key="mine") as old:
        video = old.ready().finished(old.submit("a \0 cup", metadata={"run": "a \0 b"}))
        content, path = old.content(video), video["url"].removeprefix(old.url)
        reply = old.sdk.responses.create(model="acme/reasoner", input="say yes")
        upload = old.sdk.files.create(file=("a.mp4", numbered_video()), purpose="user_data")
        question = "Which frames? hold answer from 40 for moved"
        analysis = Analysis(old, [upload.id], question=question, window=2, response_format=ANY_OBJECT)
        eventually(lambda: old.http.get(analysis.path).json()["windows"]["completed"] == 2)
        assert "Stop it first" in move(1)
        old.kill()

    def fail(*_):
        raise ConnectionResetError(104, "The line was cut")

    with monkeypatch.context() as patched:
        patched.setattr(
            BucketStore, "_put", lambda self, key, content: self._store.put(key, content if "/" not in key else b"x")
        )
        patched.setattr(move, "places", f"{move.places}-typo")
        assert "does not give" in move(1)
    with monkeypatch.context() as patched:
        patched.setattr(Queues, "take_over", fail)
        assert "The line was cut. Run this again" in move(1)
    assert "3 were there already, and the records (jobs: 2, uploads: 1, responses: 1)" in move()

    (tmp_path / "moved").touch()
    with gateway_with_doubles(tmp_path, *flags, *move.flags, key="mine") as new:
        with new.client(None) as stranger, new.client("other") as other:
            assert stranger.get(path).content == content
            assert other.get(f"/v1/videos/{video['id']}").status_code == 404
        assert (new.job(video)["prompt"], new.sdk.responses.retrieve(reply.id).output_text) == ("a \0 cup", "yes")
        eventually(lambda: new.http.get(analysis.path).json()["status"] == "completed")
        rows = new.http.get(f"{analysis.path}/results").json()["data"]
        assert [row["answer"]["first"] for row in rows] == [0, 20, 40, 60]
        new.sdk.videos.delete(video["id"])
        assert "moved there already" in move()
        assert new.http.get(f"/v1/videos/{video['id']}").status_code == 404

    shutil.rmtree(move.source)
    with web_server(lambda _: (200, {}, b"")) as receiver:
        restore(RELEASED / "0001", move.source, receiver)
    assert "Use an empty database and bucket" in move(1)

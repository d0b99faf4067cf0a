"""Each folder in tests/lifecycle/released is what a released server left when it was killed, with what it said."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.doubles.launch import renders
from tests.support.gateway import ROOT, eventually
from tests.support.media import decoded

CHANGING = {"status", "stage", "progress", "queue_position", "eta_seconds", "stage_durations", "inference_time_s"}
CHANGING |= {"completed_at", "url", "thumbnail_url", "spritesheet_url", "events_url", "file_name"}
CHANGING |= {"revision", "approximations"}
RELEASED = ROOT / "tests/lifecycle/released"
FLAGS = ("--generator-replicas", "1", "--allowed-media-host", "127.0.0.1")


def restore(released, data_dir, receiver, then=""):
    shutil.copytree(released / "blobs", data_dir / "blobs")
    with closing(sqlite3.connect(data_dir / "gateway.db")) as database:
        database.executescript(re.sub(r"http://[\d.:]+(?=/hook)", receiver.url, (released / "gateway.sql").read_text()))
        database.executescript(then)


def assert_whole_and_finishing(gateway, released, receiver):
    finished, failed, running, queued = json.loads((released / "videos.json").read_text())
    has_others = (released / "others.json").exists()
    finished, failed = json.loads(json.dumps([finished, failed]).replace("http://127.0.0.1:8000", gateway.url))
    newer = gateway.submit()
    for before in (finished, failed):
        assert gateway.job(before).items() >= before.items()
    assert gateway.content(finished) == (released / "blobs" / finished["id"] / "0.mp4").read_bytes()
    (image,) = (released / "blobs").glob("image_*/0.png")
    assert gateway.http.get(f"/v1/images/{image.parent.name}/content/0").content == image.read_bytes()
    assert gateway.http.get(f"/v1/videos/{finished['id']}/content?variant=thumbnail").status_code == 200
    assert [gateway.job(job)["queue_position"] for job in (queued, newer)] == [1 + has_others, 2 + has_others]

    (gateway.data_dir.parent / "upgrade").touch()
    for before in (running, queued):
        assert gateway.finished(before).items() >= {k: v for k, v in before.items() if k not in CHANGING}.items()
    remix = {"id": gateway.sdk.videos.remix(queued["id"], prompt="again").id}
    for job in (queued, remix):
        assert decoded(gateway.content(job))[0, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=3)
    if has_others:
        go_on_with_the_others(gateway, released, receiver)


def go_on_with_the_others(gateway, released, receiver):
    others = json.loads((released / "others.json").read_text())
    for now, before in zip(gateway.http.get("/v1/files").json()["data"], others["files"], strict=True):
        assert now.items() >= before.items()
    for file in others["files"]:
        assert (
            gateway.sdk.files.content(file["id"]).read() == (released / "blobs" / file["id"] / "content").read_bytes()
        )

    judged, _ = others["loop"]["candidates"]
    first, second = gateway.finished(others["loop"])["candidates"]
    assert (first["id"], first["score"], second["score"] > 0) == (judged["id"], judged["score"], True)
    assert [render["seed"] for render in renders(gateway) if render["prompt"] == "take 0.5"] == [second["seed"]]

    eventually(lambda: gateway.job(others["hooked"])["callback"]["status"] == "delivered")
    event = gateway.sdk.webhooks.unwrap(*receiver.posted[0], secret=others["webhook_secret"])
    assert event.data.id == others["hooked"]["id"]

    body = {"prompt": "finished", "metadata": {"run": "7"}}
    again = gateway.http.post("/v1/videos", json=body, headers={"Idempotency-Key": "released"}).json()
    assert [video.id for video in gateway.sdk.videos.list(extra_query={"metadata": {"run": "7"}})] == [again["id"]]

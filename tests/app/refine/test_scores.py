"""POST /v1/scores. The double scores what it sees by its grey."""

import pytest
from PIL import Image

from tests.support.gateway import error_of
from tests.support.media import data_url, saved

GREY = saved(Image.new("RGB", (64, 64), (192,) * 3))


def verdict_of(response):
    assert response.status_code == 200, response.text
    return {name: response.json()[name] for name in ("score", "scores", "reason")}


def test_a_video_gets_its_verdict_as_a_take_however_it_is_sent(gateway):
    asked = {"prompt": "a cup", "criteria": "Is it dark?"}
    job = gateway.finished(gateway.submit(**asked, seed=200, best_of=1, min_score=0.9))
    (take,), content = job["candidates"], gateway.content(job)
    assert job["min_score_met"] is False
    upload = gateway.sdk.files.create(file=("a.mp4", content), purpose="user_data")
    replies = [gateway.http.post("/v1/scores", data=asked, files={field: content}) for field in ("video", "image")]
    for video in (job["id"], job["url"], data_url(content), {"file_id": upload.id}):
        replies.append(gateway.http.post("/v1/scores", json=asked | {"video": video}))
    gateway.sdk.files.delete(upload.id)
    assert all(take.items() >= verdict_of(reply).items() for reply in replies)
    assert (replies[0].json()["object"], replies[0].json()["model"]) == ("score", "acme/reasoner")


def test_an_extension_is_judged_from_where_a_take_is(gateway):
    source = gateway.finished(gateway.submit(seed=10, num_frames=73))
    fields = {"video": source["id"], "prompt": "goes on"}
    job = gateway.http.post("/v1/videos/extensions", json=fields | {"seed": 250, "best_of": 1, "seconds": 1}).json()
    job = gateway.finished(job)
    assert verdict_of(gateway.http.post("/v1/scores", json=fields | {"video": job["id"]}))["score"] == job["score"]


def test_an_image_is_scored_by_upload_and_by_id(gateway):
    verdict = verdict_of(gateway.http.post("/v1/scores", files={"image": GREY}))
    assert verdict["scores"] == {"physics": pytest.approx(0.75, abs=0.01)}
    fields = {"prompt": "a cup", "seed": 100, "best_of": 2, "response_format": "url"}
    one, two = (gateway.http.post("/v1/images/generations", json=fields | more).json() for more in ({}, {"n": 2}))
    reply = gateway.http.post("/v1/scores", json={"image": one["id"], "prompt": "a cup"})
    assert verdict_of(reply)["score"] == one["data"][0]["score"]
    assert "2 images" in error_of(gateway.http.post("/v1/scores", json={"image": two["id"]}), 400, "image")["message"]


def test_each_image_says_whether_it_met_min_score(gateway):
    fields = {"prompt": "a cup", "seed": 127, "best_of": 2, "n": 2, "min_score": 0.5}
    images = gateway.http.post("/v1/images/generations", json=fields).json()["data"]
    assert [(image["seed"], image["min_score_met"]) for image in images] == [(128, True), (127, False)]


@pytest.mark.parametrize(
    ("sent", "status", "param"),
    [
        ({"json": {"prompt": "a cup"}}, 400, "video"),
        ({"files": {"video": GREY, "image": GREY}}, 400, "image"),
        ({"files": {"video": b"not a video"}}, 400, "video"),
        ({"json": {"video": "video_" + "0" * 40}}, 400, "video"),
        ({"json": {"image": "http://127.0.0.1:1/a.png"}}, 400, "image"),
        ({"files": {"image": GREY}, "data": {"criteria": " "}}, 400, "criteria"),
        ({"files": {"image": GREY}, "data": {"min_score": "0.5"}}, 400, "min_score"),
        ({"files": {"image": GREY}, "data": {"model": "nobody"}}, 404, "model"),
        ({"files": {"video": bytes(4_000_001)}}, 413, None),
    ],
)
def test_a_mistake_names_its_field(gateway, sent, status, param):
    error_of(gateway.http.post("/v1/scores", **sent), status, param)

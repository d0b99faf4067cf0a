import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import error_of
from tests.support.media import data_url, disc, part, saved
from tests.support.videos import numbered_video


@pytest.fixture(scope="module")
def video(gateway):
    job = gateway.finished(gateway.submit())
    return job["url"], gateway.content(job)


def test_head_has_the_headers_of_get_and_no_body(gateway, video):
    url, mp4 = video
    response = gateway.http.head(url)
    assert (response.status_code, response.content) == (200, b"")
    assert response.headers["content-length"] == str(len(mp4))
    assert (response.headers["content-type"], response.headers["accept-ranges"]) == ("video/mp4", "bytes")


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        ("bytes=0-0", slice(0, 1)),
        ("bytes=10-99", slice(10, 100)),
        ("bytes=100-", slice(100, None)),
        ("bytes=-50", slice(-50, None)),
        ("bytes=-99999999", slice(0, None)),
        ("bytes=5-99999999999999999999", slice(5, None)),
    ],
)
def test_a_range_returns_those_bytes(gateway, video, header, wanted):
    url, mp4 = video
    start, stop, _ = wanted.indices(len(mp4))
    for method, body in (("GET", mp4[wanted]), ("HEAD", b"")):
        response = gateway.http.request(method, url, headers={"Range": header})
        assert (response.status_code, response.content) == (206, body)
        assert response.headers["content-range"] == f"bytes {start}-{stop - 1}/{len(mp4)}"


@pytest.mark.parametrize("header", ["bytes=99999999-", "bytes=-0"])
def test_a_range_past_the_end_is_a_416(gateway, video, header):
    response = gateway.http.get(video[0], headers={"Range": header})
    error_of(response, 416)
    assert response.headers["content-range"] == f"bytes */{len(video[1])}"


@pytest.mark.parametrize("header", ["bytes=9-1", "bytes=-", "bytes=0-1,5-6", "frames=1-2", "nonsense"])
def test_any_other_range_returns_the_whole_file(gateway, video, header):
    response = gateway.http.get(video[0], headers={"Range": header})
    assert (response.status_code, response.content) == (200, video[1])


def test_conditional_requests_follow_the_etag(gateway, video):
    url, _ = video
    etag = gateway.http.head(url).headers["etag"]
    assert gateway.http.get(url, headers={"If-None-Match": etag}).status_code == 304
    assert gateway.http.get(url, headers={"Range": "bytes=0-1", "If-Range": etag}).status_code == 206
    assert gateway.http.get(url, headers={"Range": "bytes=0-1", "If-Range": '"other"'}).status_code == 200


def test_a_variant_that_is_not_served_is_refused(gateway, video):
    error_of(gateway.http.get(video[0], params={"variant": "poster"}), 400, "variant")


def test_a_file_that_was_removed_by_hand_is_a_404(gateway):
    job = gateway.finished(gateway.submit())
    (gateway.data_dir / "blobs" / job["id"] / "0.mp4").unlink()
    assert error_of(gateway.http.get(job["url"]), 404)["code"] == "content_missing"
    assert gateway.http.head(job["url"]).status_code == 404
    assert gateway.sdk.videos.delete(job["id"]).deleted


def cut_short(gateway, record_id, name="*"):
    (file,) = (gateway.data_dir / "blobs" / record_id).glob(name)
    os.truncate(file, file.stat().st_size * 3 // 4)


@pytest.mark.parametrize("kind", ["video", "image", "file"])
def test_a_file_that_was_cut_short_is_said_to_be_damaged_wherever_it_is_used(gateway, kind):
    record_id = {
        "video": lambda: gateway.finished(gateway.submit())["id"],
        "image": lambda: gateway.sdk.images.generate(prompt="a", response_format="url").id,
        "file": lambda: gateway.sdk.files.create(file=numbered_video(), purpose="vision").id,
    }[kind]()
    cut_short(gateway, record_id)
    url = f"{gateway.url}/v1/{kind}s/{record_id}/content" + "/0" * (kind == "image")
    previews = [f"{url}?variant={variant}" for variant in ("thumbnail", "spritesheet") if kind == "video"]
    for response in (*map(gateway.http.get, [url, *previews]), gateway.http.get(url, headers={"Range": "bytes=-1"})):
        assert (error_of(response, 500)["code"], response.headers["x-should-retry"]) == ("content_damaged", "false")
    assert gateway.http.head(url).status_code == 500
    for location in [url] if kind == "image" else [url, record_id]:
        for response in (
            gateway.chat([part("image" if kind == "image" else "video", location)]),
            gateway.http.post("/v1/videos/edits", json={"prompt": "a", "video": location}),
        ):
            assert "stored file is damaged" in error_of(response, 400)["message"]


@pytest.mark.parametrize("route", ["videos/sync", "images/generations"])
def test_a_retry_with_its_key_gets_no_damaged_file(gateway, route):
    def post():
        return gateway.http.post(f"/v1/{route}", json={"prompt": "a"}, headers={"Idempotency-Key": f"cut {route}"})

    cut_short(gateway, post().headers["x-video-id"])
    assert error_of(post(), 500)["code"] == "content_damaged"


@pytest.mark.parametrize("variant", ["thumbnail", "spritesheet"])
def test_a_preview_that_was_cut_short_is_made_again(gateway, variant):
    job = gateway.finished(gateway.submit())
    whole = gateway.http.get(job[f"{variant}_url"]).content
    cut_short(gateway, job["id"], f"{variant}.*")
    assert gateway.http.get(job[f"{variant}_url"]).content == whole


@pytest.mark.parametrize(
    ("route", "name"), [("", "reference.png"), ("/edits", "reference.mkv"), ("/extensions", "source")]
)
def test_a_job_whose_inputs_were_cut_short_fails_and_says_so(gateway, route, name):
    given = {"video": data_url(numbered_video())} if route else {"input_reference": data_url(saved(disc("red")))}
    job = gateway.http.post(f"/v1/videos{route}", json={"prompt": "a", "num_frames": 9} | given).json()
    assert gateway.finished(job)["error"] is None
    cut_short(gateway, job["id"], name)
    remix = gateway.sdk.videos.remix(job["id"], prompt="b")
    assert gateway.finished({"id": remix.id})["error"]["code"] == "content_damaged"


def test_a_read_that_races_a_delete_gets_the_content_or_learns_that_the_job_is_gone(gateway):
    for number, job in enumerate([gateway.submit() for _ in range(8)]):
        urls = [gateway.finished(job)[name] for name in ("url", "thumbnail_url", "spritesheet_url")]
        with ThreadPoolExecutor(9) as pool:
            responses = pool.map(gateway.http.get, urls * 3)
            time.sleep(0.005 * number)
            gateway.sdk.videos.delete(job["id"])
        for response in responses:
            assert response.status_code == 200 or error_of(response, 404)["code"] == "video_not_found"
        assert not (gateway.data_dir / "blobs" / job["id"]).exists()

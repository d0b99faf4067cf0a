import pytest

from tests.support.gateway import error_of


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

import pytest
from PIL import Image

from tests.support.gateway import error_of, eventually
from tests.support.media import decoded, part, saved
from tests.support.videos import numbered_video

BLUE = saved(Image.new("RGB", (64, 48), "blue"))


def upload(gateway, content, purpose="vision"):
    return gateway.sdk.files.create(file=("../my clip.bin", content), purpose=purpose)


def test_a_file_is_stored_listed_read_and_deleted(gateway):
    video, image = upload(gateway, numbered_video(), "listed"), upload(gateway, BLUE, "listed")
    assert (video.type, video.width, video.height, video.seconds, video.bytes) == (
        "video",
        96,
        32,
        8,
        len(numbered_video()),
    )
    assert (image.type, image.filename, image.seconds) == ("image", "../my clip.bin", None)
    assert gateway.sdk.files.retrieve(video.id) == video
    assert list(gateway.sdk.files.list(purpose="listed", limit=1)) == [image, video]
    assert gateway.sdk.files.content(image.id).read() == BLUE

    assert gateway.sdk.files.delete(video.id).deleted
    assert list(gateway.sdk.files.list(purpose="listed")) == [image]
    assert not (gateway.data_dir / "blobs" / video.id).exists()
    error_of(gateway.http.get(f"/v1/files/{video.id}"), 404)
    assert "deleted" in error_of(gateway.chat([part("video", video.id)]), 400)["message"]


def test_chat_takes_a_file_by_its_id_and_mime_type(gateway):
    given = {"id": upload(gateway, BLUE).id, "mime_type": "image/png"}
    assert gateway.answer([{"type": "image_url", "image_url": given}])["media"][0]["type"] == "image"


def test_its_id_works_wherever_media_does_in_chat(gateway):
    video, image = upload(gateway, numbered_video()).id, upload(gateway, BLUE).id
    parts = [
        part("video", video),
        {"type": "file", "file": {"file_id": video}},
        {"type": "video", "video": [image, image]},
        {"type": "image_url", "image_url": {"file_id": image}},
        {"type": "file", "file": {"file_id": image}},
    ]
    assert [item["frames"] for item in gateway.answer(parts, fps=1)["media"]] == [8, 8, 2, 1, 1]


@pytest.mark.parametrize("spell", [str, lambda file_id: {"file_id": file_id}])
def test_a_job_keeps_its_reference_when_the_file_is_deleted(gateway, spell):
    image = upload(gateway, BLUE).id
    job = gateway.submit(input_reference=spell(image))
    gateway.sdk.files.delete(image)
    assert decoded(gateway.content(job))[0, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=3)


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"files": {"file": b"plain text"}}, 400, "not readable media"),
        ({"files": {"file": b""}}, 400, "empty"),
        ({"files": {"video": BLUE}}, 400, "take a file: file"),
        ({"json": {"file": "a.mp4"}}, 400, "-F file=@"),
        ({"files": [("file", BLUE), ("file", BLUE)]}, 400, "twice"),
        ({"files": {"file": BLUE}, "data": {"purpos": "vision"}}, 400, "'purpose'"),
        ({"files": {"file": bytes(4_000_001)}}, 413, "max_file_bytes"),
    ],
)
def test_a_bad_upload_names_the_cause_and_leaves_nothing(gateway, sent, status, cause):
    before = list(gateway.sdk.files.list())
    assert cause in error_of(gateway.http.post("/v1/files", **sent), status)["message"]
    assert list(gateway.sdk.files.list()) == before
    eventually(lambda: not list((gateway.data_dir / "gateway-scratch").glob("*/upload-*")))

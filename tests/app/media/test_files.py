import pytest
from PIL import Image

from tests.support.gateway import error_of, eventually
from tests.support.media import decoded, part, saved
from tests.support.videos import numbered_clip

BLUE = saved(Image.new("RGB", (64, 48), "blue"))


def upload(gateway, content, purpose="vision"):
    return gateway.sdk.files.create(file=("../my clip.bin", content), purpose=purpose)


def test_a_file_is_stored_listed_read_and_deleted(gateway):
    clip, picture = upload(gateway, numbered_clip(), "listed"), upload(gateway, BLUE, "listed")
    assert (clip.type, clip.width, clip.height, clip.seconds, clip.bytes) == ("video", 96, 32, 8, len(numbered_clip()))
    assert (picture.type, picture.filename, picture.seconds) == ("image", "../my clip.bin", None)
    assert gateway.sdk.files.retrieve(clip.id) == clip
    assert list(gateway.sdk.files.list(purpose="listed", limit=1)) == [picture, clip]
    assert gateway.sdk.files.content(picture.id).read() == BLUE

    assert gateway.sdk.files.delete(clip.id).deleted
    assert list(gateway.sdk.files.list(purpose="listed")) == [picture]
    assert not (gateway.data_dir / "blobs" / clip.id).exists()
    error_of(gateway.http.get(f"/v1/files/{clip.id}"), 404)
    assert "deleted" in error_of(gateway.chat([part("video", clip.id)]), 400)["message"]


def test_its_id_works_wherever_media_does_in_chat(gateway):
    clip, picture = upload(gateway, numbered_clip()).id, upload(gateway, BLUE).id
    parts = [
        part("video", clip),
        {"type": "file", "file": {"file_id": clip}},
        {"type": "video", "video": [picture, picture]},
        {"type": "image_url", "image_url": {"file_id": picture}},
        {"type": "file", "file": {"file_id": picture}},
    ]
    assert [item["frames"] for item in gateway.answer(parts, fps=1)["media"]] == [8, 8, 2, 1, 1]


@pytest.mark.parametrize("spell", [str, lambda file_id: {"file_id": file_id}])
def test_a_job_keeps_its_reference_when_the_file_is_deleted(gateway, spell):
    picture = upload(gateway, BLUE).id
    job = gateway.submit(input_reference=spell(picture))
    gateway.sdk.files.delete(picture)
    assert decoded(gateway.content(job))[0, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=3)


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"files": {"file": b"plain text"}}, 400, "not readable media"),
        ({"files": {"file": b""}}, 400, "empty"),
        ({"files": {"clip": BLUE}}, 400, "take a file: file"),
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

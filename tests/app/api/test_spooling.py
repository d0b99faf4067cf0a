import asyncio
import base64
import json
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.http import spooling
from tests.support.gateway import eventually
from tests.support.media import data_url, part, text
from tests.support.videos import numbered_video

ENCODED = st.binary(max_size=90).map(lambda content: base64.b64encode(content * 3 + content[:2]).decode())
PAYLOADS = st.one_of(
    ENCODED, st.lists(ENCODED | st.sampled_from(["\n", '"', ",", "QR==", "é", "\\"]), max_size=4).map("".join)
)
URLS = st.tuples(
    st.sampled_from(["data:video/mp4;base64,", "data:video/jpeg;base64,", '"url": "data:;base64,']), PAYLOADS
)
BODIES = st.lists(st.dictionaries(st.sampled_from(["url", "video", "text", '"url']), URLS.map("".join)), max_size=3)


def spooled(body, size, folder):
    async def chunks():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    spool = spooling.Spool(Path(folder, "spool"))
    with mock.patch.object(spooling, "STEP_BYTES", 16):
        return spool, asyncio.run(spool.read(chunks()))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(BODIES, st.integers(7, 200), st.booleans())
def test_whatever_is_spooled_can_be_put_back_exactly(value, size, escapes_slashes):
    body = json.dumps(value).replace("/", "\\/" if escapes_slashes else "/").encode()
    with tempfile.TemporaryDirectory() as folder:
        spool, rest = spooled(body, size, folder)
        assert spool.restored(json.loads(rest)) == value


def test_a_video_leaves_the_body_unless_the_disk_cannot_take_it(tmp_path):
    body = json.dumps({"url": data_url(b"video" * 1000).replace(";", ";codecs=vp8,opus;")}).encode()
    spool, rest = spooled(body, 100, tmp_path)
    assert asyncio.run(spool.find(json.loads(rest)["url"])).read_bytes() == b"video" * 1000
    assert spooled(body, 100, tmp_path / "missing")[1] == body


def test_a_large_video_is_read_like_a_small_one_and_leaves_no_file(gateway):
    video = numbered_video(count=8)
    large = video + (1_500_008).to_bytes(4) + b"free" + bytes(1_500_000)
    assert gateway.answer([part("video", large)])["seen"] == gateway.answer([part("video", video)])["seen"]
    assert gateway.answer(chat_template_kwargs={"url": data_url(large)})["request"]["chat_template_kwargs"] == {
        "url": data_url(large)
    }
    assert gateway.answer([part("video", large), text("On.")], modalities=["video"])["choices"]
    eventually(lambda: not list(gateway.data_dir.glob("gateway-scratch/*/upload-*/*")))

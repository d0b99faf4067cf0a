"""No way of writing a request gets round a limit."""

import asyncio
import base64
import json

import pytest
from fastapi import Request
from PIL import Image

from app.api.http.body import Limits, read_json_or_form
from app.core.errors import ApiError
from app.schemas.fields import MAX_PROMPT_CHARACTERS
from engines.base.errors import InvalidInput
from tests.support.gateway import error_of
from tests.support.media import data_url, disc, saved

MIB = 2**20
FRAME = base64.b64encode(saved(disc("red", (32, 32)), "jpeg")).decode()
LARGE_IMAGE = data_url(saved(Image.new("RGB", (640, 640)), "bmp"))
SMALL_IMAGE = data_url(saved(disc("red", (64, 48))))
FORWARD = {"action_mode": "forward_dynamics", "domain_name": "av", "action_chunk_size": "4"}
ROWS = [[0.12345678901234566] * 9] * 4000
ENCODINGS = {
    "multipart": lambda fields: {"files": {name: (None, value) for name, value in fields.items()}},
    "urlencoded": lambda fields: {"data": fields},
}
in_either_form = pytest.mark.parametrize("encoded", ENCODINGS.values(), ids=ENCODINGS)


@pytest.mark.parametrize(
    "spell",
    [
        lambda frames: {"type": "video", "video": [f"data:image/jpeg;base64,{frame}" for frame in frames]},
        lambda frames: {"type": "video", "video": f"DATA:VIDEO/JPEG;base64,{','.join(frames)},"},
        lambda frames: {"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{','.join(frames)}"}},
        lambda frames: {"type": "video_url", "video_url": {"file_id": f"data:video/jpeg,{','.join(frames)}"}},
    ],
)
def test_each_listed_frame_is_a_media_part(gateway, spell):
    assert gateway.answer([spell([FRAME] * 2)], fps=1)["media"][0]["frames"] == 2
    refusal = error_of(gateway.chat([spell(["AAAA"] * 5000), spell(["AAAA"] * 5001)]), 400, "messages")
    assert "10,001 images, videos and frames, over max_media_parts" in refusal["message"]


def test_each_take_counts_against_max_render_work(gateway):
    fields = {"prompt": "too big", "size": "1280x720", "num_frames": 189, "num_inference_steps": 200}
    source = gateway.finished(gateway.submit(**fields))
    for route, body in (("/v1/videos", fields), (f"/v1/videos/{source['id']}/remix", {"prompt": "too big"})):
        refusal = error_of(gateway.http.post(route, json=body | {"best_of": 6}), 400, "best_of")
        assert "6 takes is 209,018,880,000, over max_render_work" in refusal["message"]


@in_either_form
@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("videos", "negative_prompt"),
        ("videos/edits", "metadata[a]"),
        ("videos/video_0/remix", "input_reference"),
        ("images/generations", "user"),
    ],
)
def test_a_long_text_field_is_refused_by_name(gateway, encoded, route, name):
    response = gateway.http.post(f"/v1/{route}", **encoded({"prompt": "a", name: "x" * (MIB + 1)}))
    assert "1,048,576 bytes" in error_of(response, 413, name)["message"]


@pytest.mark.parametrize("name", ["purpose", "file", "input_reference"])
def test_an_upload_has_no_long_text_field(gateway, name):
    error_of(gateway.http.post("/v1/files", files={name: (None, "x" * (MIB + 1))}), 413, name)


@in_either_form
@pytest.mark.parametrize(
    "fields",
    [
        {"negative_prompt": "\N{ROBOT FACE}" * MAX_PROMPT_CHARACTERS},
        {"input_reference": LARGE_IMAGE},
        {"image_reference[image_url]": LARGE_IMAGE},
        {"input_reference": SMALL_IMAGE, "action": json.dumps(ROWS, indent=8)} | FORWARD,
        {"input_reference": SMALL_IMAGE, "extra_params": json.dumps(FORWARD | {"action": ROWS}, indent=8)},
        {"input_reference": SMALL_IMAGE, "action_path": data_url(json.dumps(ROWS, indent=8).encode())} | FORWARD,
    ],
)
def test_long_prompts_media_and_actions_fit_in_a_form(gateway, encoded, fields):
    response = gateway.http.post("/v1/videos", **encoded({"prompt": "a", "num_inference_steps": "1"} | fields))
    assert response.status_code == 200, response.text
    assert gateway.finished(response.json())["status"] == "completed"


def field(name, content=b"", *headers):
    return b"\r\n".join([b"--b", b'Content-Disposition: form-data; name="%s"' % name, *headers, b"", content])


@pytest.mark.parametrize(
    ("start", "repeated", "cause"),
    [
        (field(b"purpose"), b"x" * 2**16, "purpose: it has over 1,048,576 bytes"),
        (b"", field(b"a[]", b"x" * 2**16) + b"\r\n", "4,194,304 bytes of text"),
        (b"", field(b"a[]") + b"\r\n", "Too many fields"),
        (b"--b\r\nX-Long: ", b"x" * 2**16, "header size"),
        (b"--b\r\n", b"X-Many: x\r\n", "header count"),
    ],
    ids=["one field", "all fields", "their number", "one header", "all headers"],
)
def test_an_endless_form_is_refused_as_it_arrives(tmp_path, start, repeated, cause):
    chunks = iter([start, *[repeated] * 2000])

    async def receive():
        return {"type": "http.request", "body": next(chunks), "more_body": True}

    scope = {"type": "http", "query_string": b"", "headers": [(b"content-type", b"multipart/form-data; boundary=b")]}
    with pytest.raises((ApiError, InvalidInput), match=cause):
        asyncio.run(read_json_or_form(Request(scope, receive), Limits(32 * 2**30, 100), tmp_path, ["file"]))
    assert (2000 - len(list(chunks))) * len(repeated) < 5 * MIB

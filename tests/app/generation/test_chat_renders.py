import base64
import io

import pytest
from PIL import Image

from tests.doubles.launch import renders
from tests.support.gateway import chunks_of, error_of
from tests.support.media import decoded, part, saved, text
from tests.support.videos import numbered_video

BLUE = part("image", saved(Image.new("RGB", (64, 48), "blue")))


def test_the_last_user_message_is_rendered_with_knobs_from_either_place(gateway):
    system = {"role": "system", "content": "Be nice.", "sender": "me"}
    messages = [system, {"role": "user", "content": [BLUE, text("It moves.")]}]
    knobs = {"seed": 3, "extra_body": {"num_frames": 5, "fps": 8, "modalities": ["video"]}}
    response = gateway.chat(messages=messages, max_tokens=9, temperature=0, **knobs)

    (content,) = response.json()["choices"][0]["message"]["content"]
    job = gateway.job({"id": response.headers["x-video-id"]})
    described = {"id": job["id"], "url": job["url"], "mime_type": "video/mp4", "fps": 8, "num_frames": 5}
    assert content == {"type": "video", "video": described}
    assert (job["prompt"], job["seed"]) == ("It moves.", 3)
    assert decoded(gateway.http.get(job["url"]).content)[0, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=3)
    assert response.json()["warnings"] == [
        "These have no effect on a render: max_tokens, temperature.",
        "The model does not see these fields of the messages and tools: sender.",
        "Only the last user message is read.",
    ]


def test_a_part_gives_the_rate_of_a_raw_stream(gateway):
    raw = part("video", numbered_video("", ".mjpeg", count=20)) | {"source_fps": 7}
    (content,) = gateway.answer([raw, text("On.")], modalities=["video"])["choices"][0]["message"]["content"]
    assert content["video"]["fps"] == 7


def test_a_reply_can_be_sent_back_to_go_on_from_it_or_to_ask_about_it(gateway):
    reply = gateway.answer("A cup.", modalities=["video"], num_outputs_per_prompt=1)["choices"][0]["message"]
    messages = [reply, {"role": "user", "content": [*reply["content"], text("Then?")]}]
    gateway.answer(messages=messages, modalities=["video"])
    assert renders(gateway)[-1]["clips"] == ["reference"]
    assert [item["type"] for item in gateway.answer(messages=messages)["media"]] == ["video"] * 2


def test_images_come_as_image_parts_and_leave_nothing_behind(gateway):
    response = gateway.chat("A cup.", modalities=["text", "image"], n=2, size="48x32")
    urls = [item["image_url"]["url"] for item in response.json()["choices"][0]["message"]["content"]]
    images = [Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,")))) for url in urls]
    assert [image.size for image in images] == [(48, 32)] * 2
    assert renders(gateway)[-1]["modality"] == "image"
    error_of(gateway.http.delete(f"/v1/images/{response.headers['x-video-id']}"), 404)


def test_a_stream_names_its_job_at_once_and_ends_with_the_video_or_the_error(gateway):
    first, last = chunks_of(gateway.chat("A cup.", modalities=["video"], stream=True))
    assert first["id"] == f"chatcmpl-{last['choices'][0]['delta']['content'][0]['video']['id']}"
    assert chunks_of(gateway.chat("forbidden", modalities=["video"], stream=True))[1]["error"]["param"] == "prompt"


@pytest.mark.parametrize(
    ("content", "fields", "param"),
    [
        ("a", {"modalities": ["video", "image"]}, "modalities"),
        ("a", {"num_frame": 5}, "num_frame"),
        ("a", {"seed": 1, "extra_body": {"seed": 2}}, "seed"),
        ("a", {"n": 2}, "n"),
        ("a", {"model": "acme/reasoner"}, "model"),
        ([BLUE], {}, "messages"),
        ([BLUE, BLUE, text("a")], {}, "messages[0].content[1].image_url"),
        ([BLUE, text("a")], {"modalities": ["image"]}, "messages[0].content[0].image_url"),
        ([text("a"), part("video", b"text")], {}, "messages[0].content[1].video_url"),
    ],
)
def test_a_mistake_names_the_field(gateway, content, fields, param):
    error_of(gateway.chat(content, **{"modalities": ["video"]} | fields), 400, param)

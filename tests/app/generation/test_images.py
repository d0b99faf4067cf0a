import base64
import io
import zipfile

import pytest
from PIL import Image

from tests.doubles.launch import renders
from tests.support.gateway import chunks_of, error_of


def generate(gateway, **fields):
    return gateway.http.post("/v1/images/generations", json={"prompt": "a robot"} | fields)


def opened(item):
    return Image.open(io.BytesIO(base64.b64decode(item["b64_json"])))


def test_the_default_is_one_inline_png_that_leaves_nothing_behind(gateway):
    before = set((gateway.data_dir / "blobs").glob("image_*"))

    (item,) = generate(gateway).json()["data"]

    assert (opened(item).format, opened(item).size) == ("PNG", (32, 32))
    assert (renders(gateway)[-1]["modality"], renders(gateway)[-1]["seed"]) == ("image", item["seed"])
    assert set((gateway.data_dir / "blobs").glob("image_*")) == before


def test_each_image_of_a_set_has_its_own_seed(gateway):
    items = generate(gateway, n=3, seed=10).json()["data"]
    assert [item["seed"] for item in items] == [opened(item).getpixel((0, 0))[0] for item in items] == [10, 11, 12]


@pytest.mark.parametrize(("asked", "made"), [("png", "png"), ("jpeg", "jpeg"), ("JPG", "jpeg"), ("webp", "webp")])
def test_urls_serve_the_format_until_they_are_deleted(gateway, asked, made):
    reply = generate(gateway, output_format=asked, response_format="url", n=2).json()

    response = gateway.http.get(reply["data"][1]["url"])
    assert (reply["output_format"], response.headers["content-type"]) == (made, f"image/{made}")
    assert Image.open(io.BytesIO(response.content)).format == made.upper()
    for index in (2, -1):
        error_of(gateway.http.get(f"/v1/images/{reply['id']}/content/{index}"), 404, "index")
    error_of(gateway.http.get(f"/v1/videos/{reply['id']}"), 404)

    assert gateway.http.delete(f"/v1/images/{reply['id']}").json()["deleted"]
    error_of(gateway.http.get(reply["data"][0]["url"]), 404)


def test_output_compression_sets_the_quality(gateway):
    low, high = (generate(gateway, output_format="jpeg", output_compression=q).json()["data"][0] for q in (0, 100))
    assert opened(low).quantization[0][0] > opened(high).quantization[0][0]


def test_the_cookbook_s_spelling_is_taken(gateway):
    generate(gateway, flow_shift=2, extra_args={"use_resolution_template": True})
    assert renders(gateway)[-1].items() >= {"flow_shift": 2, "extra_params": {"use_resolution_template": True}}.items()


def test_a_video_option_earns_a_warning(gateway):
    (warning,) = generate(gateway, extra_params={"use_duration_template": True}).json()["warnings"]
    assert "use_duration_template" in warning


def test_openai_s_hints_are_taken_with_a_warning(gateway):
    reply = gateway.sdk.images.generate(prompt="a", size="auto", quality="hd", style="vivid", user="me")
    assert [warning.split()[0] for warning in reply.warnings] == ["quality", "style"]


@pytest.mark.parametrize(
    "fields",
    [
        {"seed": 2**63 - 1, "n": 2},
        {"n": 0},
        {"n": 11},
        {"output_format": "gif"},
        {"response_format": "base64"},
        {"num_frames": 9},
        {"stream": True, "response_format": "file"},
    ],
)
def test_a_mistake_names_the_field(gateway, fields):
    error_of(generate(gateway, **fields), 400, next(iter(fields)))


def test_openai_s_model_names_and_its_stream_work(gateway):
    events = list(gateway.sdk.images.generate(prompt="a", model="gpt-image-1", n=2, stream=True))
    assert [(event.type, bool(event.b64_json)) for event in events] == [("image_generation.completed", True)] * 2
    assert events[0].warnings == ["acme/generator stands in for OpenAI's model."]


def test_vllm_omni_s_file_format_gives_a_image_or_an_archive(gateway):
    one, two = (
        gateway.http.post("/v1/images/generations", json={"prompt": "a", "response_format": "file", "n": n}).content
        for n in (1, 2)
    )
    assert Image.open(io.BytesIO(one)).size == (32, 32)
    assert zipfile.ZipFile(io.BytesIO(two)).namelist() == ["image_0.png", "image_1.png"]
    assert "text alone" in error_of(gateway.http.post("/v1/images/edits", files={"image": one}), 400)["message"]


def test_kept_images_are_a_job_that_is_listed_followed_and_cancelled(gateway):
    def start(prompt):
        body = {"prompt": prompt, "seed": 9, "n": 2, "stream": True, "response_format": "url"}
        with gateway.http.stream(
            "POST", "/v1/images/generations", json=body, headers={"Idempotency-Key": prompt}
        ) as it:
            return f"/v1/images/{it.headers['x-video-id']}"

    done = chunks_of(gateway.http.get(f"{start('to be listed')}/events"))[-1]
    assert (done["status"], [image["seed"] for image in done["data"]]) == ("completed", [9, 10])
    assert gateway.http.get(done["thumbnail_url"]).headers["content-type"] == "image/png"
    cancelled = gateway.http.post(f"{start('wait for no image')}/cancel").json()
    assert (cancelled["error"]["code"], cancelled["data"]) == ("cancelled", [])
    page = gateway.http.get("/v1/images", params={"limit": 1, "after": cancelled["id"]}).json()
    assert page["data"] == [done] == [gateway.http.get(f"/v1/images/{done['id']}").json()]

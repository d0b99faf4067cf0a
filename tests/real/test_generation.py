"""The tiny Cosmos3 on vLLM-Omni, against the same engine called directly."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from app.config.settings import DEMO_GENERATOR
from engines.base.checkpoints import StoredCheckpoint
from engines.generator.profile import STANDARD, read_profile
from tests.real.cases import FIELDS, REFERENCE, VIDEO
from tests.support.media import assert_plays_everywhere, decoded, disc, frame_rate, luma_psnr, saved
from tests.support.requests import REFERENCE_FORM, multipart

CHANGES = [
    {"prompt": "a car turns left"},
    {"negative_prompt": "dark and grainy"},
    {"width": 112},
    {"height": 80},
    {"num_inference_steps": 3},
    {"guidance_scale": 9.0},
    {"flow_shift": 1.5},
    {"seed": 8},
    {"extra_params": {"use_resolution_template": False}},
]
EXTRA_CHANGES = [
    {"use_system_prompt": True},
    {"system_prompt": "You draw robots."},
    {"negative_metadata_mode": "none"},
    {"max_sequence_length": 12},
    {"guidance_interval": [0, 500]},
]
CHANGES += [{"extra_params": FIELDS["extra_params"] | change} for change in EXTRA_CHANGES]
VIDEO_CHANGES = [
    {"num_frames": 13},
    {"num_frames": None, "seconds": 1},
    {"fps": 30},
    {"extra_params": FIELDS["extra_params"] | {"use_duration_template": True}},
]


def images(demo, prompt, n=1, **fields):
    reply = demo.sdk.images.generate(prompt=prompt, n=n, extra_body=fields)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(item.b64_json)))) for item in reply.data]


def rendered_mp4(demo, prompt, reference=None, **fields):
    upload = {"input_reference": saved(reference)} if reference else {}
    video = demo.sdk.videos.create(prompt=prompt, extra_body=fields, **upload)
    return demo.content({"id": video.id})


def test_the_sdk_renders_polls_and_downloads_with_the_demo_s_defaults(demo):
    video = demo.sdk.videos.create_and_poll(prompt="a robot", model="cosmos3")
    mp4 = demo.sdk.videos.download_content(video.id).read()

    assert (video.status, video.progress, video.size) == ("completed", 100, "256x144")
    assert (decoded(mp4).shape, frame_rate(mp4)) == ((25, 144, 256, 3), 24)
    assert_plays_everywhere(mp4)
    assert "noise" in video.model
    assert "videos and images are noise" in demo.log
    assert rendered_mp4(demo, "a robot", seed=video.seed) == mp4


def test_a_checkpoint_that_diffusers_saved_is_recognised_as_cosmos3(demo):
    assert read_profile(StoredCheckpoint(str(demo.data_dir / "models" / DEMO_GENERATOR))) == STANDARD


def test_images_equal_a_direct_call(demo, direct):
    first, second = images(demo, n=2, **FIELDS)
    assert np.array_equal(first, direct["image"]["pixels"])
    assert np.array_equal(second, direct["next_image"]["pixels"])


def test_videos_equal_a_direct_call_within_codec_loss(demo, direct):
    from_text, from_image = rendered_mp4(demo, **VIDEO), rendered_mp4(demo, reference=REFERENCE, **VIDEO)
    matched = (
        luma_psnr(from_text, direct["video"]["pixels"]),
        luma_psnr(from_image, direct["video_from_image"]["pixels"]),
    )
    crossed = (
        luma_psnr(from_text, direct["video_from_image"]["pixels"]),
        luma_psnr(from_image, direct["video"]["pixels"]),
    )
    assert min(matched) > 30 > max(crossed)


def test_one_frame_on_the_video_route_is_an_mp4_of_the_engine_s_video_mode(demo, direct):
    mp4 = rendered_mp4(demo, **VIDEO | {"num_frames": 1})
    assert_plays_everywhere(mp4)
    assert len(decoded(mp4)) == 1
    assert luma_psnr(mp4, direct["one_frame_video"]["pixels"]) > 30


def test_changing_any_one_field_changes_the_image(demo):
    (base,) = images(demo, **FIELDS)
    assert np.array_equal(images(demo, **FIELDS)[0], base)
    assert not [change for change in CHANGES if np.array_equal(images(demo, **FIELDS | change)[0], base)]


def test_changing_any_one_field_changes_the_video(demo):
    def frames(change):
        return decoded(rendered_mp4(demo, **VIDEO | change))

    base = frames({})
    assert np.array_equal(frames({}), base)
    assert not [change for change in CHANGES + VIDEO_CHANGES if np.array_equal(frames(change), base)]
    assert not np.array_equal(frames({"reference": disc("red")}), frames({"reference": disc("blue")}))


def test_the_reference_request_renders_at_a_size_that_a_cpu_can_afford(demo):
    response = demo.http.post("/v1/videos/sync", files=multipart(REFERENCE_FORM | {"size": "64x48"}))
    assert decoded(response.content).shape == (193, 48, 64, 3)


@pytest.mark.parametrize(
    "fields",
    [
        {"num_inference_steps": 120, "flow_shift": 10},
        {"num_inference_steps": 200, "flow_shift": 100},
        {"num_inference_steps": 200, "flow_shift": 0.01},
        {"num_inference_steps": 1, "guidance_scale": 0},
        {"size": "16x16", "seed": -(2**63)},
        {"size": "70x70", "num_frames": 10, "prompt": " ", "fps": 240},
    ],
    ids=str,
)
def test_the_edges_of_what_is_accepted_render_what_the_job_describes(demo, fields):
    job = demo.submit(**{"size": "32x32", "num_frames": 5} | fields)
    assert decoded(demo.content(job)).shape == (job["num_frames"], job["height"], job["width"], 3)


def test_a_lora_equals_a_direct_call_and_does_not_stay_on(demo, direct):
    (adapted,), (plain,) = images(demo, lora={"name": "style", "scale": 0.7}, **FIELDS), images(demo, **FIELDS)
    assert np.array_equal(adapted, direct["image_with_lora"]["pixels"])
    assert np.array_equal(plain, direct["image"]["pixels"])
    assert not np.array_equal(adapted, plain)


def test_a_prompt_that_the_model_cuts_earns_a_warning(demo):
    fields = {"size": "32x32", "num_frames": 1, "max_sequence_length": 50}
    assert demo.finished(demo.submit("a" * 31, **fields))["warnings"] == []
    job = demo.finished(demo.submit("a" * 32, negative_prompt="b" * 100, **fields))
    assert job["warnings"] == [
        "prompt was truncated from 51 tokens to max_sequence_length (50).",
        "negative_prompt was truncated from 119 tokens to max_sequence_length (50).",
    ]

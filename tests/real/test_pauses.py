"""Pausing, watching and cancelling through HTTP. test_bare_generator.py compares the bits of every mode."""

import base64
import io

import numpy as np
from PIL import Image

from tests.real.cases import MANY_STEPS, SECONDS_OF_STEPS, SLOW_VIDEO
from tests.real.test_jobs import all_output
from tests.support.gateway import eventually

IMAGE = {"size": "64x64", "num_inference_steps": 4, "seed": 1}


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)


def interrupted(gateway, fields, **image):
    """The job and file of a video that an image pauses."""
    job = gateway.reaches(gateway.submit(**fields), "in_progress")
    gateway.sdk.images.generate(prompt="urgent", extra_body=IMAGE | image)
    mp4 = gateway.content(job)
    return gateway.job(job), mp4


def test_a_video_that_an_image_pauses_comes_out_the_same(demo):
    fields = SECONDS_OF_STEPS | {"generate_sound": True, "lora": "style"}
    job, mp4 = interrupted(demo, fields)
    assert (0 < job["resumed_from_step"] < 200, job["warnings"]) == (True, [])
    assert mp4 == demo.content(demo.submit(**fields))


def test_two_ranks_pause_together_and_the_job_says_that_step_caching_may_have_changed_it(tiny):
    """The cache skips none of the first 40 steps, so this result is exact all the same."""
    own = {"model": "two-ranks", "guardrails": False}
    fields = own | {"size": "256x256", "num_frames": 65, "num_inference_steps": 40, "seed": 1}
    job, mp4 = interrupted(tiny, fields, **own)
    assert 0 < job["resumed_from_step"] < 40
    assert mp4 == tiny.content(tiny.submit(**fields))
    assert ["empty step cache" in warning for warning in job["warnings"]] == [True]


def test_a_preview_has_the_faces_blurred_that_the_result_would_have(tiny):
    def roughness(**fields):
        job = tiny.submit(**MANY_STEPS | {"model": "two-ranks", "num_frames": 193} | fields)
        preview = pixels(tiny.http.get(tiny.past_step(job, 1)["preview_url"]).content)
        tiny.cancel(job)
        assert preview.shape == (256, 256, 3)
        return np.abs(np.diff(preview, axis=1)).mean()

    assert roughness() < roughness(guardrails=False) / 3


def test_partial_images_come_ever_nearer_to_a_result_that_they_do_not_change(demo):
    stream = demo.sdk.images.generate(prompt="a", stream=True, partial_images=3, extra_body=IMAGE)
    *partials, last = (pixels(base64.b64decode(event.b64_json)) for event in stream)
    plain = demo.sdk.images.generate(prompt="a", extra_body=IMAGE).data[0].b64_json
    assert np.array_equal(last, pixels(base64.b64decode(plain)))
    distances = [np.abs(partial - last).mean() for partial in partials]
    assert distances[0] > distances[1] > distances[2] > 0


def test_cancel_stops_the_decoder_between_its_chunks(demo):
    decoded_before = all_output(demo).count("Video decoded")
    job = demo.submit(**SLOW_VIDEO | {"num_frames": 65, "num_inference_steps": 1})
    eventually(lambda: (now := demo.job(job))["stage"] == "decoding" and now["progress"] > 5)
    demo.cancel(job)
    assert demo.finished(demo.submit())["status"] == "completed"
    assert all_output(demo).count("Video decoded") == decoded_before + 1

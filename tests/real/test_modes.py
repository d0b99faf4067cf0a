"""Each mode through HTTP, against the same engine called directly."""

import json

import numpy as np
import pytest

from engines.media.encode import encode_mp4
from tests.real.cases import ACTIONS, CONTROL_FRAMES, FRAMES, GUIDANCES, MODES, PLAIN, SMALL, TRANSFER
from tests.support.gateway import chat_body
from tests.support.media import assert_plays_everywhere, decoded, luma_psnr, part, saved, sound_of, text, video_of


def as_file(reference):
    return video_of(reference, "-c:v", "ffv1", suffix=".mkv") if isinstance(reference, list) else saved(reference)


def rendered(demo, fields, options, **uploads):
    files = {name: as_file(reference) for name, reference in uploads.items() if reference}
    response = demo.http.post("/v1/videos", data=fields | {"extra_params": json.dumps(options)}, files=files)
    assert response.status_code == 200, response.text
    mp4, job = demo.content(response.json()), demo.job(response.json())
    assert decoded(mp4).shape == (job["num_frames"], job["height"], job["width"], 3)
    assert not [warning for warning in job["warnings"] if "not what was planned" in warning]
    return job, mp4


@pytest.fixture(scope="module")
def equals(direct, tmp_path_factory):
    """Names the direct calls that give the very same frames once they are encoded, and are near them before."""
    encoded = {}
    for name, arrays in direct.items():
        if arrays["pixels"].ndim == 5:
            encode_mp4(arrays["pixels"][0], PLAIN["fps"], path := tmp_path_factory.mktemp(name) / "video.mp4")
            encoded[name] = decoded(path.read_bytes())

    def names(mp4):
        same = [name for name, frames in encoded.items() if np.array_equal(frames, decoded(mp4))]
        return [name for name in same if luma_psnr(mp4, direct[name]["pixels"]) > 30]

    return names


@pytest.mark.parametrize("name", MODES)
def test_a_mode_equals_a_direct_call(demo, direct, equals, name):
    settings, reference, options = MODES[name]
    job, mp4 = rendered(demo, settings, options, input_reference=reference)

    assert equals(mp4) == [name]
    assert_plays_everywhere(mp4)
    if "action_mode" in options:
        assert np.array_equal(np.float32(job["action"]["data"]), direct[name]["actions"][0])
        assert job["action"]["shape"] == [8, options.get("raw_action_dim", 9)]
    if name == "policy":
        for camera in ({"action_view_point": "ego_view"}, {"action_cinematography_framing": "From above."}):
            framed, _ = rendered(demo, settings, options | camera, input_reference=reference)
            assert framed["action"]["data"] != job["action"]["data"]
    if "generate_sound" in options:
        ours, theirs = sound_of(mp4), direct[name]["audio"][0]
        assert ours.shape == theirs.shape == (2, 0.9 * 48000)
        assert np.argmax([np.vdot(np.roll(ours, lag, axis=1), theirs - theirs.mean()) for lag in range(-50, 51)]) == 50


@pytest.mark.parametrize("control", GUIDANCES)
def test_transfer_from_an_uploaded_control_equals_a_direct_call(demo, equals, control):
    job, mp4 = rendered(demo, PLAIN | {"control_type": control}, TRANSFER, control_reference=CONTROL_FRAMES)
    assert equals(mp4) == [control]
    assert (job["mode"], job["warnings"]) == ("transfer", [])


@pytest.mark.parametrize(
    ("fields", "reference", "options"),
    [
        (SMALL | {"num_frames": 11}, FRAMES, {"action_mode": "inverse_dynamics", "domain_name": "pusht"}),
        (SMALL | {"num_frames": 8}, FRAMES[0], {"action_mode": "forward_dynamics", "domain_id": 31, "action": ACTIONS}),
        (SMALL | {"num_frames": 1}, FRAMES[0], {"action_mode": "policy", "domain_name": "av"}),
        (SMALL | {"num_frames": 5}, FRAMES[:2], {"generate_sound": True, "sound_duration": 0.001}),
        (SMALL | {"num_frames": 1}, None, {"generate_sound": True, "sound_duration": 99, "aspect_ratio": "1:1"}),
        (
            PLAIN,
            FRAMES[:3],
            TRANSFER | {"edge": True, "blur": True, "show_input": True, "show_control_condition": True},
        ),
        (PLAIN | {"num_frames": 1}, FRAMES, {"edge": True, "num_first_chunk_conditional_frames": 3}),
        (PLAIN | {"num_frames": 7}, FRAMES, TRANSFER | {"edge": True, "num_conditional_frames": 0}),
    ],
    ids=lambda value: str(value)[-70:] if isinstance(value, dict) else "",
)
def test_the_edges_of_each_mode_render_what_the_job_describes(demo, fields, reference, options):
    job, _ = rendered(demo, fields | {"num_inference_steps": 1}, options, input_reference=reference)
    assert job["stage_durations"].keys() == {"queued", "preparing", "denoising", "decoding", "encoding"}


def test_an_edit_and_an_extension_are_video_to_video_and_a_remix_changes_only_the_prompt(demo, direct, equals):
    settings = {name: value for name, value in SMALL.items() if name not in ("prompt", "num_frames")}
    source = {"prompt": "a robot", "video": as_file(FRAMES)}
    edit = demo.sdk.videos.edit(**source, extra_body=settings | {"num_frames": 9})
    assert equals(demo.content({"id": edit.id})) == ["video_to_video"]

    joined = demo.content({"id": demo.sdk.videos.extend(**source, seconds="0.4", extra_body=settings).id})
    expected = np.concatenate([np.stack(FRAMES) / 255, direct["from_the_last_frames"]["pixels"][0, 5:]])
    assert luma_psnr(joined, expected[None]) > 30

    other, same = (demo.sdk.videos.remix(edit.id, prompt=prompt).id for prompt in ("a car", "a robot"))
    assert demo.content({"id": other}) != demo.content({"id": edit.id}) == demo.content({"id": same})


def test_chat_renders_what_the_video_route_renders(demo, equals):
    settings = {name: value for name, value in SMALL.items() if name != "prompt"}
    body = chat_body([part("video", as_file(FRAMES)), text("a robot")], modalities=["video"], max_tokens=5)
    (content,) = (
        demo.sdk.chat.completions.create(model="cosmos3", **body, extra_body=settings).choices[0].message.content
    )
    assert equals(demo.http.get(content["video"]["url"]).content) == ["video_to_video"]

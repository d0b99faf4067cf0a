from dataclasses import replace

import pytest

from engines.base.errors import InvalidInput
from engines.generator.profile import EDGE, STANDARD
from tests.support.resolving import image, video, video_input

POLICY = {"action_mode": "policy", "domain_name": "av"}
FORWARD = {"action_mode": "forward_dynamics", "domain_name": "av", "action": [[0.0] * 9] * 60}
INVERSE = {"action_mode": "inverse_dynamics", "domain_name": "av"}
DEPTH = {"depth": video_input(param="control_reference")}


def test_actions_have_defaults_of_their_own_and_the_width_of_their_embodiment():
    request, warnings = video(image(), **POLICY)
    assert (request.size, request.num_frames, request.num_inference_steps) == ("832x480", 17, 30)
    assert (request.guidance_scale, request.flow_shift, warnings) == (1, 5, "")
    assert request.extra_params.model_dump() == POLICY | {"domain_id": 1, "raw_action_dim": 9, "action_chunk_size": 16}


@pytest.mark.parametrize(
    ("reference", "fields", "chunk", "frames", "warning"),
    [
        (image(), FORWARD, 60, 61, ""),
        (image(), FORWARD | {"num_frames": 60}, 60, 57, "60 frames became 57"),
        (image(), FORWARD | {"action_chunk_size": 16}, 16, 17, "60 rows for a chunk of 16"),
        (image(), POLICY | {"seconds": 6, "fps": 10}, 60, 61, ""),
        (image((320, 256)), POLICY, 16, 17, "the model pads"),
        (video_input(61), INVERSE, 60, 61, ""),
        (video_input(10), INVERSE | {"num_frames": 17}, 16, 17, "its last repeats"),
        (video_input(61), INVERSE | {"fps": 10}, 60, 61, "has 30 fps"),
    ],
)
def test_the_chunk_follows_what_was_sent(reference, fields, chunk, frames, warning):
    request, warnings = video(reference, **fields)
    assert (request.extra_params.action_chunk_size, request.shape.num_frames) == (chunk, frames)
    assert warning in warnings if warning else not warnings


def test_a_domain_id_frees_a_fine_tune_from_the_usual_width():
    request, _ = video(image(), **FORWARD | {"domain_id": 1, "action": [[0.0] * 4]})
    assert request.extra_params.raw_action_dim == 4


@pytest.mark.parametrize(
    ("controls", "fields", "expected", "warning"),
    [
        (DEPTH, {}, ("1280x720", 121, 30, 3, 1.5, 2), ""),
        ({"wsm": video_input(101, fps=10)}, {}, ("1280x720", 101, 10, 1, 3, 1), ""),
        (DEPTH, {"size": "800x600", "max_frames": 50}, ("736x544", 50, 30, 3, 1.5, 1), "size 800x600 became 736x544"),
        (DEPTH, {"num_frames": 500, "resolution": 256}, ("320x192", 121, 30, 3, 1.5, 2), "500 frames became 121"),
        (DEPTH | {"seg": video_input(50)}, {}, ("1280x720", 50, 30, 6, 1, 1), "121 frames became 50"),
        (DEPTH | {"seg": video_input(fps=15, param="seg")}, {}, ("1280x720", 121, 30, 6, 1, 2), "seg has 15 fps"),
        (DEPTH, {"reference": video_input(fps=24)}, ("1280x720", 121, 24, 3, 1.5, 2), "control_reference has 30 fps"),
    ],
)
def test_transfer_takes_its_shape_length_and_rate_from_the_controls(controls, fields, expected, warning):
    request, warnings = video(controls=controls, **fields)
    guidances = request.guidance_scale, request.extra_params.control_guidance
    assert (request.size, request.num_frames, request.fps, *guidances, request.chunks) == expected
    assert warning in warnings if warning else not warnings


@pytest.mark.parametrize(
    ("controls", "fields", "frames"),
    [
        ({}, {"size": "1280x720", "num_frames": 121}, 121),
        (DEPTH, {}, 93 * 2 * 2),
        (DEPTH, {"num_frames": 5}, 93 * 2),
        (DEPTH, {"num_conditional_frames": 92}, 93 * 29 * 2),
        (DEPTH | {"seg": video_input()}, {"num_video_frames_per_chunk": 121}, 121 * 3),
    ],
)
def test_max_render_work_counts_every_frame_that_passes_through_the_model(controls, fields, frames):
    work, fields = 1280 * 720 * frames * 10, fields | {"controls": controls, "num_inference_steps": 10}
    video(settings={"max_render_work": work}, **fields)
    with pytest.raises(InvalidInput, match=f"{work:,}, over max_render_work"):
        video(settings={"max_render_work": work - 1}, **fields)


def test_a_video_that_dropped_frames_is_not_retimed_silently():
    steady = video_input(61)
    times = steady.media.times + (steady.media.times > 1) / 30
    _, warnings = video(replace(steady, media=replace(steady.media, times=times)), **INVERSE)
    assert warnings == "input_reference has an uneven rate, and its frames are taken one by one at 30 fps."


def test_an_edit_keeps_a_small_source_s_size_and_length_and_says_when_it_cannot():
    request, warnings = video(video_input(41, (640, 480), fps=30000 / 1001), purpose="edit")
    assert (request.size, request.num_frames, round(request.fps, 2), warnings) == ("640x480", 41, 29.97, "")
    request, warnings = video(video_input(900, (3840, 2160)), purpose="edit")
    assert (request.size, request.num_frames) == ("1280x720", 193)
    assert "scaled from 3840x2160" in warnings
    assert "has 900 frames" in warnings


@pytest.mark.parametrize(("profile", "count", "overlap"), [(STANDARD, 60, 5), (STANDARD, 3, 1), (EDGE, 60, 1)])
def test_an_extension_adds_its_seconds_whatever_it_can_continue_from(profile, count, overlap):
    request, _ = video(video_input(count, (640, 480)), purpose="extend", profile=profile, seconds=2)
    assert (request.num_frames, request.shape.num_frames) == (overlap + 60, count + 60)


@pytest.mark.parametrize(
    ("reference", "fields", "param", "cause"),
    [
        (image(), {"action_mode": "policy"}, "extra_params.domain_name", "bridge_orig_lerobot"),
        (image(), POLICY | {"domain_name": "droid"}, "domain_name", "droid_lerobot"),
        (image(), POLICY | {"domain_id": 32}, "domain_id", "0 to 31"),
        (image(), POLICY | {"domain_id": 30}, "extra_params.raw_action_dim", "no usual width"),
        (image(), POLICY | {"raw_action_dim": 7}, "raw_action_dim", "9 numbers, not 7"),
        (image(), POLICY | {"domain_id": 30, "raw_action_dim": 65}, "raw_action_dim", "at most 64"),
        (image(), POLICY | {"action_chunk_size": 16, "num_frames": 9}, "num_frames", "17 frames"),
        (image(), POLICY | {"generate_sound": True}, "generate_sound", "no sound together"),
        (image(), POLICY | {"profile": replace(STANDARD, action_width=0)}, "action_mode", "no action modules"),
        (image(), FORWARD | {"domain_name": "umi"}, "action", "10 numbers, not 9"),
        (image(), FORWARD | {"raw_action_dim": 10}, "action", "raw_action_dim is 10"),
        (image(), FORWARD | {"action": None}, "extra_params.action", "Add them"),
        (image(), FORWARD | {"action": [[1, 2], [3]]}, "action", "row 1"),
        (image(), FORWARD | {"action": ["1", "2"]}, "action", "JSON text"),
        (image(), FORWARD | {"action": "[[NaN]]"}, "action[0][0]", "should be"),
        (image(), INVERSE, "input_reference", "needs a video"),
        (None, POLICY, "input_reference", "needs an image"),
        (None, {"domain_name": "av"}, "domain_name", "action_mode"),
        (None, {"control_guidance": 2}, "control_guidance", "a control"),
        (None, {"edge": True}, "edge", "a video as input_reference"),
        (video_input(), {"depth": True}, "depth", "control_type depth"),
        (video_input(), {"edge": {"control_weight": 0}}, "edge", "above 0"),
        (video_input(), {"edge": {"preset_edge_treshold": "low"}}, "edge.preset_edge_treshold", "Did you mean"),
        (video_input(), {"edge": True, "num_conditional_frames": 93}, "num_conditional_frames", "below"),
        (video_input(), POLICY | {"edge": True}, "edge", "either"),
        (image(), {"edge": True}, "input_reference", "no image"),
        (None, {"controls": DEPTH, "show_input": True}, "show_input", "needs a video"),
        (video_input(), {"num_frames": 1}, "num_frames", "5 frames of the video"),
        (video_input(), {"profile": EDGE}, "input_reference", "cannot start from a video"),
        (video_input(), {"profile": EDGE, "edge": True}, "edge", "cannot do transfer"),
        (None, {"profile": EDGE, "generate_sound": True}, "generate_sound", "no sound"),
        (image((8000, 1)), {"size": "1280x720"}, "input_reference", "Crop it"),
        (video_input(), {"purpose": "extend"}, "seconds", "how much time"),
        (video_input(40_000), {"purpose": "extend", "seconds": 1}, "video", "only its end"),
        (None, {"audio_reference": {"audio_url": "x"}}, "audio_reference", "cannot take"),
    ],
)
def test_what_cannot_work_is_refused_at_once(reference, fields, param, cause):
    with pytest.raises(InvalidInput) as refusal:
        video(reference, **fields)
    assert (refusal.value.param, cause in refusal.value.reason) == (param, True), refusal.value

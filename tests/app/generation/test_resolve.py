import json
from dataclasses import replace

import pytest

from app.generation.modes.image import TextToImage
from app.generation.resolve import resolve
from app.schemas.generation import SYNONYMS, ImageBody
from app.schemas.options import UnusedOptions, VideoOptions
from engines.base.errors import InvalidInput
from engines.generator.profile import STANDARD
from engines.generator.request import ExtraParams, GenerationRequest
from tests.support.resolving import generator, image, video, video_input


def test_what_is_not_given_is_the_model_s_default():
    request, warnings = video()
    still = resolve(TextToImage(ImageBody(prompt="a"), STANDARD, []), generator())
    assert (request.num_frames, request.fps, warnings) == (189, 24, "")
    assert [(r.size, r.num_inference_steps, r.guidance_scale, r.flow_shift) for r in (request, still)] == [
        ("1280x720", 35, 6, 10),
        ("1024x1024", 50, 7, 3),
    ]


@pytest.mark.parametrize(
    ("fields", "frames", "warning"),
    [
        ({"num_frames": 1}, 1, ""),
        ({"num_frames": 10}, 13, "10 frames became 13"),
        ({"seconds": "4"}, 97, "96 frames became 97"),
        ({"seconds": 0.5, "fps": 10}, 5, ""),
        ({"seconds": 0.001}, 1, ""),
        ({"seconds": 8, "num_frames": 193}, 193, ""),
    ],
)
def test_the_length_lands_on_the_model_s_grid(fields, frames, warning):
    request, warnings = video(**fields)
    assert (request.num_frames, warnings.partition(":")[0]) == (frames, warning)


@pytest.mark.parametrize(
    "size",
    [
        "640x480",
        " 640 X 480 ",
        "640*480",
        "640\N{MULTIPLICATION SIGN}480",
        "650x490",
        "640,480",
        "640 by 480px",
        [640, 480],
    ],
)
def test_sizes_are_taken_as_typed(size):
    assert video(size=size)[0].size == "640x480"


def test_numbers_booleans_and_named_sizes_are_taken_as_typed():
    request, _ = video(
        size="720P", fps="30000/1001", seconds="4s", seed="1e3", num_inference_steps=" 20.0", sound_gen=" Yes"
    )
    assert (request.size, round(request.fps, 2), request.num_frames) == ("1280x720", 29.97, 121)
    assert (request.seed, request.num_inference_steps, request.extra_params.model_dump()) == (
        1000,
        20,
        {"generate_sound": True},
    )
    assert video(resolution="480p", aspect_ratio="9:16")[0].size == "480x832"
    assert video(video_params='{"width": 64, "height": 32, "fps": "12 fps"}')[0].size == "64x32"


@pytest.mark.parametrize(
    ("mode", "asked", "runs", "warns"),
    [
        ("on", None, True, False),
        ("on", False, False, False),
        ("required", None, True, False),
        ("off", True, False, True),
    ],
)
def test_the_guardrails_follow_the_server_and_the_request(mode, asked, runs, warns):
    request, warnings = video(settings={"guardrails": mode}, guardrails=asked)
    assert (request.guardrails, "do not run" in warnings) == (runs, warns)


def test_required_guardrails_cannot_be_waived():
    with pytest.raises(InvalidInput, match="requires them"):
        video(settings={"guardrails": "required"}, extra_params={"guardrails": False})


def test_a_reference_sets_the_shape_unless_a_size_is_given():
    request, warnings = video(image((1080, 1920)))
    assert (request.size, warnings) == ("720x1280", "")
    request, warnings = video(image((1080, 1920)), size="640x480")
    assert request.size == "640x480"
    assert "cropped" in warnings
    assert video(image((20000, 1)))[0].size == "4096x16"


def test_zero_is_a_value():
    request, _ = video(seed=0, guidance_scale=0)
    assert (request.seed, request.guidance_scale) == (0, 0)


def test_a_structured_prompt_may_be_an_object():
    assert json.loads(video(prompt={"subjects": []})[0].prompt) == {"subjects": []}


def test_a_system_prompt_turns_itself_on():
    assert video(extra_params={"system_prompt": "x"})[0].extra_params.use_system_prompt is True


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"negative_prompt": "blur", "guidance_scale": 1}, "negative_prompt"),
        ({"extra_params": {"guidance_interval": [0, 9]}, "guidance_scale": 1}, "guidance_interval"),
        ({"extra_params": {"negative_metadata_mode": "same"}}, "negative_metadata_mode"),
        ({"guidance_scale": 0.5}, "guidance_scale"),
        ({"true_cfg_scale": 4, "enable_frame_interpolation": False}, "true_cfg_scale"),
        ({"extra_params": {"view_point": "ego_view"}}, "view_point"),
        ({"source_fps": 10}, "source_fps"),
        ({"sound_duration": 2}, "sound_duration"),
        ({"generate_sound": True, "sound_duration": 20}, "sound_duration became 7.875"),
        ({"condition_video_keep": "last"}, "condition_video_keep"),
        ({"size": "64x64", "image_size": 480}, "resolution"),
        ({"size": "64x64", "aspect_ratio": "9:16"}, "aspect_ratio"),
        ({"extra_params": {"guardrails": True}}, "guardrails"),
        ({"extra_params": {"system_prompt": "x", "use_system_prompt": False}}, "system_prompt"),
        ({"prompt": "{}", "extra_params": {"use_duration_template": True}}, "use_duration_template"),
    ],
)
def test_an_option_that_will_have_no_effect_earns_a_warning(fields, named):
    assert named in video(**fields)[1]


def test_a_distilled_model_reports_the_schedule_that_it_really_uses():
    distilled = replace(STANDARD, distilled_steps=4)
    request, warnings = video(image((1280, 720)), profile=distilled, num_inference_steps=35, flow_shift=5)
    assert (request.num_inference_steps, request.guidance_scale) == (4, 1)
    assert warnings.count("no effect") == 2
    with pytest.raises(InvalidInput, match="input_reference"):
        video(profile=distilled)


def test_each_option_that_a_client_can_send_is_stored_or_has_another_use():
    has_its_own_field = {"flow_shift", "negative_prompt"}
    used_up = {"action_path", "max_frames", "observation", "robot_obs", "source_fps", *SYNONYMS}
    used_up |= UnusedOptions.model_fields.keys() - {"view_point"}
    for_a_state = {"image_width", "image_height", "format_prompt_as_json", "canvas"}
    stored = ExtraParams.model_fields.keys() - for_a_state
    assert VideoOptions.model_fields.keys() - has_its_own_field - used_up == stored


def test_a_stored_request_holds_only_the_options_that_are_set_and_keeps_those_of_a_later_release():
    stored = video(video_input(), edge=True, show_input=False)[0].model_dump(mode="json")
    chunks = {"num_video_frames_per_chunk": 93, "num_conditional_frames": 1}
    assert (
        stored["extra_params"]
        == {"edge": {}, "show_input": False, "resolution": "720", "control_guidance": 1.5} | chunks
    )
    assert stored["clips"] == ["reference"]
    stored["extra_params"]["later"] = [1]
    assert GenerationRequest.model_validate(stored).model_dump(mode="json") == stored

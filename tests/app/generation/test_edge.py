"""Cosmos3-Edge's published defaults and range."""

import pytest

from engines.generator.profile import EDGE
from tests.support.resolving import image, video, video_input


def recipe(request):
    return request.size, request.num_frames, request.num_inference_steps, request.guidance_scale, request.flow_shift


def test_a_video_from_text_and_one_from_an_image_have_their_own_recipes():
    for reference, expected in ((None, ("832x480", 121, 35, 5, 3)), (image(), ("832x480", 121, 20, 5, 8))):
        request, warnings = video(reference, profile=EDGE)
        assert (recipe(request), warnings) == (expected, "")
    assert recipe(video(image())[0])[1:] == (189, 35, 6, 10)


def test_inverse_dynamics_still_reads_189_frames():
    request, warnings = video(
        video_input(300, (832, 480)), profile=EDGE, action_mode="inverse_dynamics", domain_name="av"
    )
    assert request.num_frames == 189
    assert "quality may suffer" not in warnings


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"num_frames": 189}, "189 frames are outside the 50 to 150"),
        ({"num_frames": 49}, "49 frames are outside"),
        ({"size": "1280x720"}, "size 1280x720 is over the 480p"),
        ({"size": "640x640", "num_frames": 149}, None),
    ],
)
def test_a_request_beyond_the_range_is_taken_with_a_warning(fields, warning):
    warnings = video(profile=EDGE, **fields)[1]
    assert warning in warnings if warning else warnings == ""
    assert video(**fields)[1] == ""

import math
import random

import pytest

from engines.media.clips import ClipInfo
from engines.reasoner.family import OTHER, QWEN3_VL
from engines.reasoner.fitting import MARKER_TOKENS, Sampling, fit_size, plan_clip
from engines.reasoner.parts import fit_clip
from tests.support.media import clock_clip


@pytest.mark.parametrize("family", [QWEN3_VL, OTHER])
def test_any_clip_fits_its_tokens_on_the_model_s_grid(family):
    draw = random.Random(0)
    for _ in range(2000):
        frame_count, tokens = draw.randint(1, 10**5), draw.randint(32, 8192)
        info = ClipInfo(draw.randint(1, 8000), draw.randint(1, 8000), frame_count / 30, frame_count)
        plan = plan_clip(info, tokens, family, Sampling(fps=draw.uniform(0.1, 60)))

        columns, rows = (side / family.token_side for side in plan.size)
        groups = math.ceil(len(plan.moments) / (2 if family.takes_video else 1))
        assert (columns % 1, rows % 1) == (0, 0)
        assert 0 < groups * (columns * rows + MARKER_TOKENS) <= tokens
        assert 0 < plan.moments[0] <= plan.moments[-1] < info.seconds


def test_a_picture_keeps_its_shape_and_shrinks_only_if_it_must():
    assert fit_size((640, 480), 8192, QWEN3_VL, None) == (640, 480)
    assert fit_size((4000, 3000), 1200, QWEN3_VL, None) == (1280, 960)


def test_a_model_without_video_gets_timed_frames_as_images():
    fitted = fit_clip(clock_clip(), 4096, OTHER, Sampling(max_frames=2))
    assert [part.get("text", part["type"]) for part in fitted.parts] == [
        "Video frame at 1.00s:",
        "image_url",
        "Video frame at 3.00s:",
        "image_url",
    ]

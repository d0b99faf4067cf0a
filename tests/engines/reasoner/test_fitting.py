import math
import random
from itertools import pairwise

import numpy as np
import pytest

from engines.base.errors import InvalidInput
from engines.media.items import MediaItem, open_video
from engines.reasoner.family import COSMOS3_EDGE, OTHER, QWEN2_5_VL, QWEN3_VL, family_of
from engines.reasoner.fitting.fitter import Answer, EngineLimits, Fitter, share_context
from engines.reasoner.fitting.parts import decode
from engines.reasoner.fitting.selection import FrameSelection
from tests.doubles.reasoner import CharacterMeter
from tests.support.videos import RATE_DROP, numbered_video, numbers_in

FAMILIES = pytest.mark.parametrize("family", [QWEN3_VL, QWEN2_5_VL, COSMOS3_EDGE, OTHER], ids=lambda found: found.name)


def video(size=(1920, 1080), seconds=60, fps=30):
    return MediaItem("video", size, np.arange(max(1, round(seconds * fps))) / fps, seconds, read=None)


def photo(size=(4000, 3000)):
    return MediaItem("image", size, np.zeros(1), 0, read=None)


def fitter(item, family=QWEN3_VL, *, encoder=math.inf, overlay=False, **options):
    return Fitter(item, FrameSelection(**options), family, CharacterMeter(), EngineLimits(encoder), overlay)


def planned(*fitters, context=4096, text=50, **answer):
    return share_context(context, text, fitters, Answer(**answer))


def random_fitter(draw, family, encoder):
    size = draw.randint(1, 8000), draw.randint(1, 8000)
    item = photo(size) if draw.random() < 0.3 else video(size, 10 ** draw.uniform(-1, 3.5), draw.choice([1, 30]))
    options = {
        "fps": 10 ** draw.uniform(-2, 2),
        "num_frames": draw.randint(1, 500),
        "max_frames": draw.randint(1, 500),
        "max_pixels": draw.randint(4096, 10**7),
        "min_pixels": draw.randint(1, 10**6),
        "total_pixels": draw.randint(4096, 10**8),
        "start": draw.uniform(0, item.seconds / 2),
    }
    chosen = {name: value for name, value in options.items() if draw.random() < 0.3}
    return fitter(item, family, encoder=encoder, overlay=draw.random() < 0.2, **chosen)


@FAMILIES
def test_any_conversation_fits_the_context_the_encoder_and_its_own_limits(family):
    draw = random.Random(0)
    for _ in range(150):
        context, text, encoder = draw.choice([1024, 4096, 262144]), draw.randint(1, 500), draw.randint(64, 20000)
        fitters = [random_fitter(draw, family, encoder) for _ in range(draw.randint(1, 4))]
        plans = planned(*fitters, context=context, text=text, max_tokens=draw.choice([None, 1, 500, 10**6]))

        assert text + sum(plan.tokens for plan in plans) < context
        for each, plan in zip(fitters, plans, strict=True):
            (width, height), times = plan.size, each.item.times[plan.pick.positions].tolist()
            shown = [max(time, each.timeline.start) for time in times]
            pixels = each.costs.groups(len(times)) * width * (height + each.strip)
            assert (width % family.token_side, height % family.token_side) == (0, 0)
            assert each.costs.exact(shown, (width, height + each.strip)) <= plan.tokens
            assert pixels <= min(encoder * family.token_side**2, each.selection.total_pixels or math.inf)
            assert width * height <= (each.selection.max_pixels or math.inf)
            assert len(times) <= (each.selection.max_frames or math.inf)
            assert times == sorted(times)


@FAMILIES
@pytest.mark.parametrize("item", [video(), photo()], ids=["video", "photo"])
def test_large_media_uses_most_of_a_small_context_and_keeps_its_shape(family, item):
    (plan,) = planned(fitter(item, family))
    assert 0.5 * 4096 < plan.tokens < 0.76 * 4096
    assert plan.size[0] / plan.size[1] == pytest.approx(item.size[0] / item.size[1], rel=0.12)
    assert plan.reduced["size"]["by"] == "context"


def test_what_fits_is_left_as_it_is_and_leaves_the_rest_to_its_neighbour():
    small, large = planned(fitter(photo((320, 256))), fitter(photo()))
    assert (small.size, small.reduced) == ((320, 256), {})
    assert large.tokens > 2800


def test_max_tokens_is_kept_unless_it_leaves_the_media_too_little():
    assert 1800 < planned(fitter(photo()), max_tokens=2000)[0].tokens <= 4096 - 50 - 2000
    assert planned(fitter(photo()), max_tokens=10)[0].tokens > 3800
    assert planned(fitter(photo()), max_tokens=4000)[0].size == planned(fitter(photo()))[0].size
    assert planned(fitter(photo()), thinks=True)[0].tokens < planned(fitter(photo()))[0].tokens


def test_only_text_that_cannot_fit_is_refused_and_the_numbers_are_given():
    assert planned(fitter(video()), text=4070)[0].tokens < 26
    with pytest.raises(InvalidInput, match=r"takes 5000 tokens.* holds 4096"):
        planned(fitter(video()), text=5000)


@pytest.mark.parametrize(
    ("options", "limit"),
    [({"encoder": 1000}, "encoder_cache"), ({"total_pixels": 2_000_000}, "total_pixels")],
)
def test_a_reduction_names_its_cause(options, limit):
    (plan,) = planned(fitter(video(), **options), context=10**6)
    assert (plan.reduced["frames"]["from"], plan.reduced["frames"]["by"]) == (240, limit)


def test_a_number_of_frames_that_was_asked_for_is_kept_at_the_cost_of_detail():
    assert len(planned(fitter(video(), num_frames=200))[0].pick.positions) == 200


def shown(family, **options):
    item = fitter(open_video(numbered_video(RATE_DROP, count=68, fps=30)), family, size=(672, 224), **options)
    fitted = decode(item, item.plan(math.inf))
    (frames,) = fitted.media.values()
    assert frames.timestamps == fitted.report["timestamps"]
    return frames, fitted


def test_markers_get_each_frame_once_with_the_time_in_its_pixels():
    frames, _ = shown(QWEN3_VL, fps=4, end=4)
    numbers = numbers_in(frames.frames)
    assert numbers == [0, 7, 15, 22, 30, 37, 45, 52, 60, 61, 62, 63]
    assert frames.timestamps == pytest.approx([n / 30 if n < 60 else 2 + (n - 60) / 2 for n in numbers], abs=0.001)


def test_positions_get_evenly_spaced_frames_and_are_told_where_they_begin():
    frames, fitted = shown(QWEN2_5_VL, fps=4, start=1.5, end=3.5)
    assert numbers_in(frames.frames) == [45, 52, 60, 60, 61, 61, 62, 62]
    assert frames.interval == 0.25
    assert fitted.parts[0]["text"] == "This clip begins at 1.50s of the video."


def test_positions_keep_every_frame_of_a_list_that_is_nearly_even():
    times = np.array([0, 26, 51, 77, 102, 128, 153, 179]) / 30
    listed = MediaItem("video", (64, 64), times, 6, read=None, is_sampled=True)
    assert fitter(listed, QWEN2_5_VL).plan(4096).pick.positions.tolist() == list(range(8))


def test_positions_keep_their_rate_while_the_image_stands_still_but_never_outrun_the_video():
    still = MediaItem("video", (64, 64), np.append(np.arange(15) / 30, 59.9), 60, read=None)
    assert fitter(still, QWEN2_5_VL).plan(4096).pick.interval == 0.25
    assert fitter(video((64, 64), 2, fps=5), QWEN2_5_VL, fps=30).plan(4096).pick.positions.tolist() == list(range(10))


def test_a_model_without_video_gets_timed_frames_as_images():
    item = fitter(open_video(numbered_video()), OTHER, fps=0.25)
    assert [part.get("text", part["type"]) for part in decode(item, item.plan(4096)).parts] == [
        "Video frame at 0.00s:",
        "image_url",
        "Video frame at 4.00s:",
        "image_url",
    ]


def test_the_overlay_is_white_on_a_black_strip_and_changes_sides():
    plain, stamped = (shown(QWEN2_5_VL, num_frames=4, overlay=overlay)[0].frames for overlay in (False, True))
    strips = stamped[:, 224:]
    assert np.array_equal(stamped[:, :224], plain)
    assert strips.shape == (4, 28, 672, 3)
    assert [(strip[:, :336].max(), strip[:, 336:].max()) for strip in strips] == [(255, 0), (0, 255)] * 2
    assert not any(np.array_equal(earlier, later) for earlier, later in pairwise(strips[::2]))


@pytest.mark.parametrize(
    ("model_type", "name"),
    [("qwen3_vl", "Qwen3-VL"), ("cosmos3_omni", "Qwen3-VL"), ("qwen2_5_vl", "Qwen2.5-VL"), ("llava", OTHER.name)],
)
def test_the_family_comes_from_the_config(model_type, name):
    assert family_of({"model_type": model_type, "_name_or_path": "nvidia/Cosmos-Reason1-7B"}).name == name

"""Whatever text or JSON comes in, a parser gives a value or one of our own errors. The draws are the same each run."""

import json
from contextlib import suppress
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.api.http.body import Limits, parse_json, parse_urlencoded
from app.api.http.content import parse_range
from app.config.settings import Settings
from app.core.errors import ApiError
from app.generation.from_chat import read_render
from app.schemas.chat import ChatBody
from app.schemas.generation import VideoBody
from engines.base.errors import BadMedia, InvalidInput
from engines.base.validation import validate
from engines.media.items import open_media
from engines.media.urls import decode_data_url
from tests.support.gateway import chat_body
from tests.support.resolving import image, video, video_input
from tests.support.videos import numbered_video

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
LIMITS = Limits(10**6, 100)
TYPED = st.text('0123456789 .,:/-+[]{}"xepsmh\0\N{SUPERSCRIPT TWO}', max_size=12)
SCALARS = st.none() | st.booleans() | st.integers() | st.integers(-2, 40) | st.floats(allow_nan=False) | TYPED
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TYPED, inner, max_size=2), max_leaves=5
)


@seeded
@given(st.lists(st.tuples(st.text("ab[]", max_size=8), TYPED)), st.binary(max_size=30))
def test_bodies(pairs, noise):
    for parse, body in ((parse_urlencoded, urlencode(pairs).encode()), (parse_urlencoded, noise), (parse_json, noise)):
        with suppress(InvalidInput):
            assert json.dumps(parse(body, LIMITS)).startswith("{")


@pytest.mark.parametrize(("model", "base"), [(VideoBody, {"prompt": "a"}), (ChatBody, chat_body("a")), (Settings, {})])
@settings(seeded, max_examples=25)
@given(value=VALUES)
def test_every_field(model, base, value):
    for name in model.model_fields:
        with suppress(InvalidInput):
            assert isinstance(validate(model, base | {name: value}), model)
        if model is VideoBody:
            with suppress(InvalidInput):
                assert read_render(chat_body("a", modalities=["video"]) | {name: value})[1].prompt == "a"


@seeded
@given(
    reference=st.none()
    | st.builds(image, st.tuples(st.integers(1, 9000), st.integers(1, 9000)))
    | st.builds(video_input, st.integers(1, 300)),
    purpose=st.sampled_from(["create", "edit", "extend"]),
    mode=st.sampled_from(
        [{}, {"edge": True}, {"generate_sound": True}, {"action_mode": "policy", "domain_name": "av"}]
    ),
    options=st.dictionaries(
        st.sampled_from(
            [
                "num_frames",
                "seconds",
                "fps",
                "action_chunk_size",
                "num_video_frames_per_chunk",
                "num_conditional_frames",
            ]
        ),
        st.integers(0, 200),
        max_size=2,
    ),
)
def test_what_is_accepted_can_be_rendered(reference, purpose, mode, options):
    with suppress(InvalidInput):
        request, _ = video(
            reference, purpose=purpose if reference and reference.is_video else "create", **mode, **options
        )
        assert (request.width % 16, request.height % 16) == (0, 0)
        assert min(*request.shape, request.total_steps, request.step_work) > 0


@seeded
@given(st.text("0123456789-, ", max_size=12), st.integers(1, 1000))
def test_ranges(text, size):
    with suppress(ApiError):
        start, stop = parse_range(f"bytes={text}", size) or (0, size)
        assert 0 <= start < stop <= size


@seeded
@given(st.text(max_size=20))
def test_data_urls(text):
    with suppress(BadMedia):
        assert isinstance(decode_data_url(f"data:;base64,{text}"), bytes)


@settings(seeded, max_examples=60)
@given(st.integers(0, 3000), st.binary(min_size=1, max_size=8))
def test_damaged_videos(place, noise):
    whole = numbered_video(count=12)
    with suppress(BadMedia):
        footage = open_media(whole[:place] + noise + whole[place + len(noise) :])
        assert footage.read([len(footage.times) - 1], (32, 32)).frames.shape == (1, 32, 32, 3)

"""A number has the one value that its text can mean, or it is refused."""

import pytest

from app.api.routes.files import FileQuery
from app.client.fields import typed
from app.config.settings import Settings
from app.schemas.chat import ChatBody
from app.schemas.generation import VideoBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from tests.support.gateway import chat_body

REQUIRED = {VideoBody: {"prompt": "a"}, ChatBody: chat_body("a")}


def as_sent(model, name, value):
    return getattr(validate(model, REQUIRED.get(model, {}) | {name: value}), name)


def as_typed(model, name, value):
    return as_sent(model, name, typed({name: value}, model)[name])


@pytest.mark.parametrize(
    ("read", "name", "text", "value"),
    [
        (as_typed, "seed", "1.234.567", 1234567),
        (as_typed, "seed", "-1,234,567", -1234567),
        (as_typed, "seed", "3\N{NO-BREAK SPACE}142", 3142),
        (as_typed, "seed", "3'142", 3142),
        (as_typed, "seed", "7,0", 7),
        (as_typed, "seconds", "1.500", 1.5),
        (as_typed, "seconds", "1,5", 1.5),
        (as_typed, "seconds", "0,125", 0.125),
        (as_typed, "fps", "23,976", 23.976),
        (as_sent, "seed", "9.007199254740993e15", 2**53 + 1),
        (as_sent, "seed", "1e3", 1000),
        (as_sent, "seed", 7.0, 7),
        (as_sent, "num_inference_steps", "35.000", 35),
        (as_sent, "seconds", "1.000", 1),
        (as_sent, "guidance_scale", "1.25e1", 12.5),
    ],
)
def test_a_number_with_one_meaning_is_read(read, name, text, value):
    assert read(VideoBody, name, text) == value


@pytest.mark.parametrize(
    ("read", "model", "name", "text", "cause"),
    [
        (as_typed, VideoBody, "seed", "3.142", "thousands separator"),
        (as_typed, VideoBody, "seed", "3,142", "thousands separator"),
        (as_typed, VideoBody, "seed", "+1,000", "thousands separator"),
        (as_typed, VideoBody, "seed", "3\n142", "valid integer"),
        (as_typed, VideoBody, "seed", "1.234,567", "valid integer"),
        (as_typed, VideoBody, "seconds", "1,500ms", "Write 1.500ms or 1500ms"),
        (as_typed, VideoBody, "action_fps", "1,250", "Write 1.250 or 1250"),
        (as_typed, ChatBody, "start", "1,250", "Write 1.250 or 1250"),
        (as_typed, ChatBody, "max_tokens", "2.048", "thousands separator"),
        (as_sent, VideoBody, "seed", "1.000", "thousands separator"),
        (as_sent, VideoBody, "seed", "1.0000000000000000001e0", "valid integer"),
        (as_sent, VideoBody, "seed", 1.2345678901234567e18, "lost its last digits"),
        (as_sent, FileQuery, "limit", "10.000", "thousands separator"),
        (as_sent, Settings, "max_queued_jobs", "10.000", "thousands separator"),
        (as_sent, Settings, "max_model_len", "32.000", "thousands separator"),
    ],
)
def test_a_number_is_never_guessed_at(read, model, name, text, cause):
    with pytest.raises(InvalidInput, match=f"^{name}: .*{cause}"):
        read(model, name, text)

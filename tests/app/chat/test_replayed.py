"""What clients add to a conversation, and what they send back."""

import json

import pytest

from tests.support.gateway import chat_body, error_of
from tests.support.media import data_url, disc, saved, text

PICTURE = data_url(saved(disc("red", (64, 64))))


def conversation(own, arguments="{}"):
    parts = [
        text("Look.") | own,
        {"type": "image_url", "image_url": {"url": PICTURE} | own} | own,
        {"type": "file", "file": {"file_data": PICTURE} | own},
    ]
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": arguments} | own} | own
    return {
        "messages": [
            {"role": "user", "content": parts} | own,
            {"role": "assistant", "content": None, "tool_calls": [call]} | own,
            {"role": "tool", "tool_call_id": "1", "content": "A disc."} | own,
        ],
        "tools": [{"type": "function", "function": {"name": "look"} | own} | own],
        "tool_choice": {"type": "function", "function": {"name": "look"} | own} | own,
    }


def test_a_client_s_own_fields_change_nothing_and_earn_one_warning(gateway):
    own = {
        "cache_control": {"type": "ephemeral"},
        "format": "image/png",
        "mime_type": "image/png",
        "own_fields": 1,
        "provider_specific_fields": {"refusal": None},
        "reasoning_details": [{"type": "reasoning.text"}],
        "sender": "Planner",
        "status": "completed",
    }
    plain, noted = gateway.answer(**conversation({})), gateway.answer(**conversation(own))
    assert noted["request"] == plain["request"]
    assert noted["warnings"] == [f"The model does not see these fields of the messages and tools: {', '.join(own)}."]
    assert gateway.answer(**conversation({"images": [], "annotations": [], "parsed": None}))["warnings"] == []


@pytest.mark.parametrize(
    ("message", "param"),
    [
        ({"content": [{"type": "video", "video": PICTURE, "num_frame": 2}]}, "content[0].num_frame"),
        ({"content": [{"type": "video", "video": {"url": PICTURE, "FPS": 2}}]}, "content[0].video.FPS"),
        ({"content": [{"type": "file", "file": {"file_data": PICTURE, "fps": 2}}]}, "content[0].file.fps"),
        ({"content": [{"type": "image", "image": PICTURE, "timestamps": True}]}, "content[0].timestamps"),
        ({"images": [PICTURE]}, "images"),
        ({"role": "assistant", "tool_call": [{"id": "1"}]}, "tool_call"),
        ({"role": "assistant", "function_call": {"name": "look"}}, "function_call"),
    ],
)
def test_a_field_that_would_change_the_result_is_still_refused(gateway, message, param):
    error_of(gateway.chat(messages=[{"role": "user", "content": "a"} | message]), 400, f"messages[0].{param}")


@pytest.mark.parametrize(
    ("arguments", "shown", "warns"),
    [
        ('{"city": "Oslo", "street": "Karl Jo', {"city": "Oslo", "street": "Karl Jo"}, True),
        ('{"city": "Oslo", "da', {"city": "Oslo"}, True),
        ("[1, 2]", {}, True),
        ('{"half": "\\ud800"}', {}, True),
        ("[" * 5000, {}, True),
        (" ", {}, False),
        (None, {}, False),
        ({"city": "Oslo"}, {"city": "Oslo"}, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_call_s_arguments_are_shown_as_far_as_they_can_be_read(gateway, arguments, shown, warns):
    reply = gateway.answer(**conversation({}, arguments))
    assert json.loads(reply["request"]["messages"][1]["tool_calls"][0]["function"]["arguments"]) == shown
    named = [warning.partition(":")[0] for warning in reply["warnings"]]
    assert named == ["messages[1].tool_calls[0].function.arguments"] * warns


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ({"content": None, "reasoning": "I was cut"}, ""),
        ({"content": []}, ""),
        ({"content": None, "refusal": "No."}, "No."),
        ({"content": [{"type": "refusal", "refusal": "No."}]}, [text("No.")]),
        ({"content": [{"type": "output_text", "text": "Yes.", "annotations": []}]}, [text("Yes.")]),
    ],
)
def test_any_earlier_reply_can_be_sent_back(gateway, fields, content):
    reply = gateway.answer(messages=[{"role": "assistant"} | fields, *chat_body("Go on.")["messages"]])
    assert (reply["request"]["messages"][0]["content"], reply["warnings"]) == (content, [])


def test_a_client_s_own_id_is_not_taken_for_a_rendered_video_s(gateway):
    image = {"url": PICTURE, "id": "mine", "mime_type": "image/png"}
    assert gateway.answer([{"type": "image_url", "image_url": image}])["seen"] == [[64, 64]]


def test_store_is_taken_with_a_pointer_to_responses(gateway):
    (warning,) = gateway.answer(store=True, service_tier="flex", prompt_cache_retention="24h")["warnings"]
    assert "/v1/responses" in warning

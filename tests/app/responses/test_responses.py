"""/v1/responses as a translation onto chat."""

import base64
import json
from itertools import groupby

import numpy as np
import openai
import pytest

from tests.support.gateway import error_of, eventually
from tests.support.media import data_url, disc, part, saved, text, video_of
from tests.support.responses import asking, respond, said, stream
from tests.support.videos import numbered_video
from tests.support.web import web_server

VIDEO, IMAGE = numbered_video(), saved(disc("red"))
BRAKE = {"type": "function", "name": "brake", "parameters": {"type": "object"}}
STEER = BRAKE | {"name": "steer"}
CALL = {"type": "function_call", "call_id": "1", "name": "brake", "arguments": "{}"}


def shown(gateway, given, **fields):
    """What the engine got, and the response."""
    response = stream(gateway.http, given, **fields)[-1]["response"]
    return json.loads(said(response)[0]), response


def video(content=VIDEO, **options):
    return {"type": "input_video", "video_url": data_url(content), **options}


def blobs_of(gateway, response):
    return sorted(path.read_bytes() for path in (gateway.data_dir / "blobs" / response["id"]).glob("*"))


def test_the_engine_gets_what_the_same_chat_gives_it(gateway):
    schema = {"name": "verdict", "schema": {"type": "object"}, "strict": True}
    options = {"temperature": 0.5, "top_k": 3, "fps": 1, "seed": 4}
    given = asking(video(end=3), {"type": "input_image", "image_url": data_url(IMAGE)}, "Why?")
    form = {"format": {"type": "json_schema", **schema}}
    got, response = shown(gateway, given, instructions="Be brief.", max_output_tokens=9, text=form, **options)
    parts = [part("video", VIDEO) | {"end": 3}, part("image", IMAGE), text("Why?")]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]
    form = {"type": "json_schema", "json_schema": schema}
    chat = gateway.answer(messages=messages, max_tokens=9, response_format=form, **options)
    assert got["request"] == chat["request"] | {"stream": True, "stream_options": got["request"]["stream_options"]}
    assert (got["seen"], response["media"]) == (chat["seen"], chat["media"])


def test_every_way_to_give_a_video_shows_the_same_frames(gateway):
    file_id, url = gateway.sdk.files.create(file=VIDEO, purpose="vision").id, data_url(VIDEO)
    ways = [
        video(),
        {"type": "input_video", "video_url": {"url": url, "fps": 4}},
        {"type": "input_video", "file_id": file_id},
        {"type": "input_file", "file_id": file_id, "file_url": None},
        {"type": "input_file", "file_data": url, "filename": "a.mp4"},
        {"type": "input_file", "file_data": base64.b64encode(VIDEO).decode()},
        {"type": "input_file", "file_url": url},
    ]
    wanted = gateway.answer([part("video", VIDEO)], fps=4)["seen"]
    assert [shown(gateway, asking(way), fps=4)[0]["seen"] for way in ways] == [wanted] * len(ways)


def test_events_come_in_order_and_add_up_to_the_whole_response(gateway):
    question = "say <think>why</think>yes"
    events, whole = stream(gateway.http, question), respond(gateway.http, question)
    item = "output_item.added content_part.added {0}.delta {0}.done content_part.done output_item.done"
    order = f"created in_progress {item.format('reasoning_text')} {item.format('output_text')} completed"
    assert [name for name, _ in groupby(event["type"].removeprefix("response.") for event in events)] == order.split()
    assert (events[0]["response"]["output"], events[2]["item"]["content"], events[3]["part"]["text"]) == ([], [], "")
    assert "".join(event.get("delta", "") for event in events) == "whyyes"
    for response in (events[-1]["response"], whole):
        assert (said(response), response["status"]) == (["why", "yes"], "completed")
        assert response["usage"]["output_tokens_details"] == {"reasoning_tokens": 3}
        assert gateway.http.get(f"/v1/responses/{response['id']}").json() == response


def test_calls_are_items_and_their_outputs_go_back_to_the_model(gateway):
    question, tools = 'call brake {"hard": true} call steer {}', [BRAKE, STEER]
    events = stream(gateway.http, question, tools=tools)
    first = respond(gateway.http, question, tools=tools)
    assert said(first) == said(events[-1]["response"]) == ['{"hard": true}', "{}"]
    assert (
        "".join(event["delta"] for event in events if event.get("delta") and not event["output_index"])
        == said(first)[0]
    )

    ids = [call["call_id"] for call in first["output"]]
    results = ("Done.", [{"type": "input_image", "image_url": data_url(IMAGE)}])
    outputs = [{"type": "function_call_output", "call_id": i, "output": r} for i, r in zip(ids, results, strict=True)]
    references = [{"type": "item_reference", "id": call["id"]} for call in first["output"]]
    followed, _ = shown(gateway, outputs, previous_response_id=first["id"], tools=tools)
    for calls in (first["output"], references):
        assert shown(gateway, [*asking(question), *calls, *outputs], tools=tools)[0] == followed
    _, assistant, *answers = followed["request"]["messages"]
    assert [call["id"] for call in assistant["tool_calls"]] == [answer["tool_call_id"] for answer in answers] == ids
    assert followed["seen"] == gateway.answer([part("image", IMAGE)])["seen"]


def test_tool_choice_can_allow_some_of_the_tools(gateway):
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "steer"}]}
    got, _ = shown(gateway, "Hello", tools=[BRAKE, STEER], tool_choice=choice)
    assert [tool["function"]["name"] for tool in got["request"]["tools"]] == ["steer"]


def test_a_replayed_thought_stays_with_its_answer_and_system_prompts_become_one(gateway):
    first = respond(gateway.http, "say <think>why</think>yes")
    given = [*asking("a"), *first["output"], {"role": "developer", "content": "Second."}, *asking("b")]
    got, response = shown(gateway, given, instructions="First.")
    system, _, assistant, _ = got["request"]["messages"]
    assert response["warnings"] == []
    assert "".join(piece["text"] for piece in system["content"]) == "First.\n\nSecond."
    assert assistant == {"role": "assistant", "content": "yes", "reasoning": "why"}


def test_a_follow_up_sees_the_media_with_no_second_upload_until_its_turn_is_deleted(gateway):
    large = video_of(np.random.default_rng(0).integers(0, 255, (8, 256, 256, 3), np.uint8), "-qp", "0")
    assert len(large) > 2**19  # So that it goes to disk as it arrives.
    frame = saved(disc("blue"), "jpeg")
    frames = {"type": "input_video", "video_url": f"data:video/jpeg;base64,{base64.b64encode(frame).decode()}"}
    with web_server(lambda _: (200, {}, IMAGE)) as camera:
        snapshot = {"type": "input_image", "image_url": camera.url.replace("127.0.0.1", "localhost")}
        given = asking({"type": "input_file", "file_data": data_url(large)}, snapshot, frames, "say one")
        first = respond(gateway.http, given, instructions="For this turn.")
    second = respond(gateway.http, "say two", previous_response_id=first["id"])
    got, third = shown(gateway, "three", previous_response_id=second["id"])
    assert [message["content"] for message in got["request"]["messages"]][1:] == ["one", "say two", "two", "three"]
    assert [item["tokens"] for item in third["media"]] == [item["tokens"] for item in first["media"]]
    assert (blobs_of(gateway, first), blobs_of(gateway, third)) == (sorted([large, IMAGE, frame]), [])

    items = list(gateway.sdk.responses.input_items.list(third["id"], order="asc", limit=2))
    assert [item.content[-1].text for item in items] == ["say one", "one", "say two", "two", "three"]
    assert gateway.sdk.responses.input_items.list(third["id"]).data == items[::-1]
    assert shown(gateway, [item.to_dict(warnings=False) for item in items])[0] == got

    gateway.sdk.responses.delete(first["id"])
    assert (blobs_of(gateway, first), gateway.sdk.responses.retrieve(second["id"]).output_text) == ([], "two")
    error_of(gateway.http.get(f"/v1/responses/{first['id']}"), 404)
    refusal = gateway.http.post("/v1/responses", json={"input": "a", "previous_response_id": second["id"]})
    assert first["id"] in error_of(refusal, 400, "previous_response_id")["message"]


def test_media_from_another_conversation_outlasts_it(gateway):
    first = respond(gateway.http, asking(video()))
    (item,) = gateway.http.get(f"/v1/responses/{first['id']}/input_items?include=a&include[]=b").json()["data"]
    other = respond(gateway.http, [{"id": item["id"]}])
    gateway.sdk.responses.delete(first["id"])
    assert respond(gateway.http, "a", previous_response_id=other["id"])["media"] == first["media"]


def test_all_that_the_assistant_says_around_a_call_is_one_turn(gateway):
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "why"}]}
    before, after = ({"role": "assistant", "content": [{"type": "refusal", "refusal": word}]} for word in "ab")
    output = {"type": "function_call_output", "call_id": "1", "output": "c"}
    _, turn, result = shown(gateway, [*asking("?"), before, thought, CALL, after, output])[0]["request"]["messages"]
    assert (turn["content"], turn["reasoning"], result["role"]) == ([text("a"), text("b")], "why", "tool")


@pytest.mark.parametrize(("options", "side"), [({}, 512), ({"max_pixels": 256**2}, 256)])
def test_low_detail_only_ever_shrinks_an_image(gateway, options, side):
    content = base64.b64encode(saved(disc("red", (900, 900)), "jpeg")).decode()
    file = {"file_data": content, "detail": "low"}
    response = respond(gateway.http, asking({"type": "input_file", **file}), **options)
    assert response["media"] == gateway.answer([{"type": "file", "file": file}], **options)["media"]
    assert response["media"][0]["width"] == side


def test_nothing_is_kept_without_store_after_a_failure_or_for_a_client_that_leaves(gateway):
    unstored = respond(gateway.http, asking(video()), store=False)
    *_, error, failed = stream(gateway.http, asking("hit a bug\n", video()))
    assert (error["type"], failed["type"], "private" in str(error)) == ("error", "response.failed", False)
    with gateway.sdk.responses.create(input=asking("never finish\n", video()), stream=True) as events:
        left = next(events).response.to_dict()
        assert blobs_of(gateway, left) == [VIDEO]
    eventually(lambda: not gateway.running_chats() and not (gateway.data_dir / "blobs" / left["id"]).exists())
    for response in (unstored, failed["response"], left):
        error_of(gateway.http.get(f"/v1/responses/{response['id']}"), 404)
        assert blobs_of(gateway, response) == []
    with pytest.raises(openai.APIError, match="Its log has the cause"):
        list(gateway.sdk.responses.create(input="hit a bug", stream=True))


def test_warnings_name_the_fields_as_they_were_sent(gateway):
    frames = {"type": "input_video", "video_url": [data_url(IMAGE)] * 2}
    fields = {"max_output_tokens": 5000, "truncation": "auto", "text": {"verbosity": "low"}, "include": ["logprob"]}
    warnings = respond(gateway.http, asking("a", frames), reasoning={"summary": "auto"}, **fields)["warnings"]
    names = ["text.verbosity", "reasoning.summary", "include", "truncation", "max_output_tokens", "input[0].content[1]"]
    assert [warning.split()[0].rstrip(":") for warning in warnings] == names


def test_a_client_s_own_fields_and_a_call_that_was_cut_off_earn_only_warnings(gateway):
    output = {"type": "function_call_output", "call_id": "1", "output": "", "timestamp": "noon"}
    given = [*asking("a"), CALL | {"arguments": '{"hard": tr'}, output]
    own, cut = respond(gateway.http, given, tools=[BRAKE | {"output_schema": {"type": "string"}}])["warnings"]
    assert (own.endswith("output_schema, timestamp."), cut.partition(":")[0]) == (True, "input[1].arguments")


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"tools": [BRAKE, {"type": "web_search"}]}, "tools[1]", "'web_search' is not supported"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "'file_search' is not supported"),
        ({"tool_choice": {"type": "function", "name": "brake"}}, "tool_choice", "not in tools"),
        ({"input": [{"type": "web_search_call", "id": "1"}]}, "input[0]", "'web_search_call' is not supported"),
        ({"input": asking({"type": "input_audio"})}, "input[0].content[0]", "input_audio"),
        ({"input": asking("a", video(b"no video")), "instructions": "a"}, "input[0].content[1]", "video"),
        ({"input": asking(video(fps=0))}, "input[0].content[0].fps", "greater than 0"),
        ({"input": asking(video(file_id="file-1"))}, "input[0].content[0]", "exactly one"),
        ({"input": asking({"type": "input_file", "file_url": "resp_1/0"})}, "input[0].content[0]", "no response"),
        (
            {"input": [CALL, CALL | {"type": "function_call_output", "call_id": "2", "output": ""}]},
            "input[1].call_id",
            "no call",
        ),
        ({"input": [{"id": "msg_1_0"}]}, "input[0].id", "no stored response"),
        ({"input": [{"role": "user", "content": "a", "fps": 2}]}, "input[0].fps", "not known"),
        ({"input": asking(video(num_frame=2))}, "input[0].content[0].num_frame", "num_frames"),
        ({"moderation": {"model": "a"}}, "moderation", "does not moderate"),
        ({"input": [{"role": "user", "content": "a", "images": ["a"]}]}, "input[0].images", "not known"),
        (
            {"input": asking({"type": "input_text", "text": "a", "file_id": "a"})},
            "input[0].content[0].file_id",
            "known",
        ),
        ({"input": asking(video(video_metadata={"fps": 1}))}, "input[0].content[0].video_metadata", "on the part"),
        ({"input": []}, "input", "required"),
        ({"input": "a" * 5000}, "input", "context"),
        ({"previous_response_id": "resp_1"}, "previous_response_id", "store=false"),
        ({"background": True}, "background", "stream"),
        ({"conversation": "conv_1"}, "conversation", "previous_response_id"),
        ({"max_tokens": 5}, "max_tokens", "max_output_tokens"),
        ({"n": 2}, "n", "not known"),
        ({"min_tokens": 1, "stream": True}, "min_tokens", "first chunk"),
    ],
)
def test_a_refusal_names_the_field_as_it_was_sent(gateway, fields, param, cause):
    assert cause in error_of(gateway.http.post("/v1/responses", json={"input": "a"} | fields), 400, param)["message"]

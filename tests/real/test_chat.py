"""SmolVLM2 on vLLM, through the OpenAI SDK."""

import json

import pytest

from tests.support.gateway import chat_body, error_of, eventually
from tests.support.media import data_url, disc, part, saved, text, video_of
from tests.support.requests import abandoned_post
from tests.support.responses import asking, respond, said, stream


def ask(demo, content, **fields):
    model = demo.sdk.models.list().data[0].id
    return demo.sdk.chat.completions.create(model=model, **chat_body(content, temperature=0, max_tokens=16) | fields)


def answer(reply):
    return reply.choices[0].message.content.lower()


def test_a_stream_says_what_the_whole_reply_says_and_both_count_usage(demo):
    whole = ask(demo, "What is the capital of France?")
    *chunks, last = ask(demo, "What is the capital of France?", stream=True, stream_options={"include_usage": True})

    assert "paris" in answer(whole)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks).lower() == answer(whole)
    assert last.usage.total_tokens == whole.usage.total_tokens > whole.usage.completion_tokens > 0


def test_a_stream_arrives_in_pieces_while_the_answer_is_written(demo):
    with ask(demo, "Count to a million.", stream=True, max_tokens=4000, extra_body={"ignore_eos": True}) as stream:
        pieces = (chunk for chunk in stream if chunk.choices[0].delta.content)
        assert [next(pieces).choices[0].finish_reason for _ in range(3)] == [None] * 3
        assert demo.running_chats() == 1
    eventually(lambda: demo.running_chats() == 0)


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_it_sees_an_image(demo, colour):
    image = part("image", saved(disc(colour))) | {"uuid": "the same for both"}
    assert colour in answer(ask(demo, [image, text("What color is the circle?")]))


def test_a_follow_up_to_a_response_sees_its_image(demo):
    image = {"type": "input_image", "image_url": data_url(saved(disc("blue")))}
    first = respond(demo.http, asking(image, "Hello."), max_output_tokens=1, top_logprobs=2)
    assert (first["status"], first["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert [len(token["top_logprobs"]) for token in first["output"][0]["content"][0]["logprobs"]] == [2]
    fields = {"previous_response_id": first["id"], "max_output_tokens": 16, "temperature": 0}
    second = stream(demo.http, "What color is the circle?", **fields)[-1]["response"]
    assert "blue" in said(second)[0].lower()


def test_it_sees_a_video_as_at_most_eight_small_frames(demo):
    video = video_of([disc("green", (1280, 720))] * 30, fps=3)
    reply = ask(demo, [part("video", video), text("What color is the circle?")], extra_body={"fps": 30})
    assert "green" in answer(reply)
    (seen,) = reply.media
    assert (seen["frames"], seen["width"] <= 512) == (8, True)
    assert seen["tokens"] == pytest.approx(reply.usage.prompt_tokens, rel=0.05)


def test_a_model_whose_template_knows_no_tools_can_call_one(demo):
    parameters = {"properties": {"colour": {"enum": ["red", "blue"]}}, "required": ["colour"]}
    tool = {
        "type": "function",
        "function": {"name": "note", "parameters": parameters | {"additionalProperties": False}},
    }
    content = [part("image", saved(disc("blue"))), text("Note the colour of the circle.")]
    reply = ask(demo, content, tools=[tool], tool_choice="required", parallel_tool_calls=False, max_tokens=60)
    (call,) = reply.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments).keys()) == ("note", {"colour"})


def test_a_completion_continues_a_text(demo):
    fields = {"model": "", "prompt": "The capital of France is", "temperature": 0, "max_tokens": 4, "logprobs": 2}
    whole = demo.sdk.completions.create(**fields).choices[0]
    assert "Paris" in whole.text
    assert len(whole.logprobs.tokens) == 4
    assert "".join(chunk.choices[0].text for chunk in demo.sdk.completions.create(**fields, stream=True)) == whole.text
    batch = demo.sdk.completions.create(model="", prompt=[[5, 6], [7]], n=2, max_tokens=1, stream=True)
    assert {chunk.choices[0].index for chunk in batch} == {0, 1, 2, 3}


def test_a_reply_can_be_sent_back_as_it_came(demo):
    messages = [{"role": "user", "content": "Say hello."}]
    first = ask(demo, None, messages=messages)
    messages += [first.choices[0].message.model_dump(), {"role": "user", "content": "Again."}]
    assert ask(demo, None, messages=messages).usage.prompt_tokens > first.usage.total_tokens


def test_sampling_options_take_effect(demo):
    seeded = [answer(ask(demo, "Tell a story.", temperature=1, seed=seed)) for seed in (1, 1, 2)]
    assert seeded[0] == seeded[1] != seeded[2]
    assert "paris" not in answer(ask(demo, "What is the capital of France?", stop="Paris"))
    reply = ask(demo, "Hello", n=2, temperature=1, logprobs=True, top_logprobs=3)
    assert [len(choice.logprobs.content[0].top_logprobs) for choice in reply.choices] == [3, 3]
    schema = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": {"enum": ["up", "down"]}}}
    assert json.loads(answer(ask(demo, "Hello", response_format=schema))) in ("up", "down")


def test_every_kind_of_constraint_works_after_every_other(demo):
    def constrained(**fields):
        return answer(ask(demo, "Hello", extra_body=fields)).strip()

    assert constrained(response_format={"type": "json_object"}).startswith("{")
    assert constrained(structured_outputs={"regex": r"\p{L}{3}"}).isalpha()
    assert constrained(structured_outputs={"grammar": "start: /[0-9]{2}/"}).isdigit()
    assert constrained(structured_outputs={"json": {"const": 7}}) == "7"
    assert constrained(structured_outputs={"choice": ["up", "down"]}) in ("up", "down")
    assert demo.chat(structured_outputs={"choice": ["a\0b"]}, max_tokens=4).status_code in (200, 400)


def test_a_stream_of_several_choices_finishes_each(demo):
    chunks = ask(demo, "Hello", n=2, temperature=1, max_tokens=4, stream=True)
    assert sorted(choice.index for chunk in chunks for choice in chunk.choices if choice.finish_reason) == [0, 1]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_aborts_its_request(demo, stream):
    # Left to run, this takes minutes.
    body = chat_body("Count.", max_tokens=8000, ignore_eos=True, stream=stream)
    with abandoned_post(demo, "/v1/chat/completions", body):
        eventually(lambda: demo.running_chats() == 1)
    assert eventually(lambda: demo.running_chats() == 0, 15)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        (chat_body("many words " * 9000), "messages"),
        ({"max_tokens": 2, "min_tokens": 5}, "min_tokens"),
        ({"logit_bias": {"99999999": 1}}, "logit_bias"),
        ({"response_format": {"type": "poem"}}, "response_format.type"),
        ({"structured_outputs": {"regex": "("}}, "structured_outputs"),
        ({"continue_final_message": True}, "continue_final_message"),
    ],
)
def test_what_the_engine_refuses_is_a_400_that_names_the_field(demo, fields, param, stream):
    error_of(demo.http.post("/v1/chat/completions", json=chat_body("Hi", stream=stream) | fields), 400, param)
    assert demo.running_chats() == 0

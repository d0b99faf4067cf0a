"""The Cosmos architectures on vLLM. Their weights are random, so a constraint scripts what they say."""

import json
import re

import pytest
from tokenizers import Tokenizer

from engines.reasoner.instructions import READ_THE_OVERLAY
from tests.real import adapters
from tests.support.gateway import chat_body, chunks_of, error_of, streamed
from tests.support.media import disc, ffmpeg, part, saved, text
from tests.support.videos import RATE_DROP, numbered_video

BOTH = pytest.mark.parametrize("model", ["tiny-reason2", "reason1"])
VIDEO = part("video", numbered_video())
SCHEMA = {
    "type": "object",
    "properties": {"safe": {"type": "boolean"}},
    "required": ["safe"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": SCHEMA}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("brake", "steer")]


def tokenizer_of(gateway, model):
    return Tokenizer.from_file(str(gateway.data_dir.parent / f"tiny-{model.removeprefix('tiny-')}/tokenizer.json"))


def shown(gateway, model, *parts, **fields):
    """The prompt as the model gets it, and the reply."""
    reply = gateway.answer([*parts, text("?")], model=model, return_token_ids=True, **{"max_tokens": 1} | fields)
    return tokenizer_of(gateway, model).decode(reply["prompt_token_ids"], skip_special_tokens=False), reply


def seconds_per_grid(gateway, *parts, **fields):
    shown(gateway, "reason1", *parts, **fields)
    return json.loads((gateway.data_dir.parent / "second_per_grid_ts.json").read_text())


def test_qwen3_vl_s_markers_are_the_frames_true_times(tiny):
    prompt, reply = shown(
        tiny, "tiny-reason2", part("video", numbered_video(RATE_DROP, count=68, fps=30)), fps=1, start=1
    )
    assert reply["media"][0]["timestamps"] == [1, 2, 3, 4, 5]
    # A marker is the mean of a pair, and the odd frame is doubled.
    assert re.findall(r"<([\d.]+) seconds>", prompt) == ["1.5", "3.5", "5.0"]
    assert prompt.count("<|video_pad|>") == 3 * (96 // 32)


def test_qwen3_vl_gets_the_very_numbers_that_stock_vllm_would_give_it(tiny, forked):
    size = {"size": {"shortest_edge": 1024, "longest_edge": 2**20}}
    cases = [("bfloat16", size), ("float32", {}), ("bfloat16", {"image_std": [0.1, 0.2, 0.3]})]
    compared = forked.call(adapters.patches_against_stock, tiny.data_dir.parent / "tiny-reason2", cases)
    assert compared == [(True, True), (True, True), (True, False)]


def test_cosmos3_edge_gets_a_marker_for_every_frame(tiny):
    prompt, _ = shown(tiny, "tiny-edge", VIDEO, num_frames=3)
    assert re.findall(r"<([\d.]+) seconds>", prompt) == ["0.0", "3.9", "7.9"]


def test_qwen2_5_vl_is_told_each_video_s_own_rate_also_when_one_is_cached(tiny):
    assert seconds_per_grid(tiny, VIDEO) == [0.5]
    assert seconds_per_grid(tiny, VIDEO, VIDEO | {"fps": 1}, VIDEO | {"num_frames": 3, "end": 1.1}) == [0.5, 2, 1]
    assert seconds_per_grid(tiny, part("video", numbered_video(RATE_DROP, count=68, fps=30)), fps=2) == [1]


@BOTH
def test_a_minute_of_hd_and_a_12_megapixel_photo_use_most_of_the_context(tiny, model):
    minute = ffmpeg("-f", "lavfi", "-i", "color=s=1920x1080:r=4:d=60", "-preset", "ultrafast")
    for media in (part("video", minute), part("image", saved(disc("blue", (4000, 3000)), "jpeg"))):
        _, reply = shown(tiny, model, media, max_tokens=4096, stop_token_ids=[5], logit_bias={"5": 100})
        assert 2300 < reply["usage"]["prompt_tokens"] < 3200
        assert "max_tokens was lowered from 4096" in reply["warnings"][0]


@BOTH
@pytest.mark.parametrize("overlay", [False, True])
def test_the_report_counts_the_tokens_that_the_engine_got_and_the_answer_may_fill_the_rest(tiny, model, overlay):
    one_frame, speck = part("video", numbered_video(count=1)), part("image", saved(disc("red", (3, 2))))
    sliver, late = part("image", saved(disc("red", (4000, 3)))), VIDEO | {"start": 2.5, "num_frames": 5}
    prompt, reply = shown(tiny, model, one_frame, speck, sliver, late, timestamps=overlay)
    side = 32 if model == "tiny-reason2" else 28
    grids = [-(-item["frames"] // 2) * item["width"] * item["height"] // side**2 for item in reply["media"]]
    assert prompt.count("_pad|>") == sum(grids)
    bare = reply["usage"]["prompt_tokens"] - sum(item["tokens"] for item in reply["media"])
    assert bare == pytest.approx(len("_user:?__assistant:") + overlay * len(f"_system:{READ_THE_OVERLAY}_"), abs=12)

    padding = text("x" * (4096 - reply["usage"]["prompt_tokens"] - 30))
    _, full = shown(
        tiny, model, one_frame, speck, sliver, late, padding, timestamps=overlay, max_tokens=4096, ignore_eos=True
    )
    assert 4080 < full["usage"]["total_tokens"] <= 4096


@BOTH
def test_the_vision_budget_and_encoder_cache_never_refuse_an_image(tiny, model):
    _, reply = shown(tiny, model, part("image", saved(disc("red"))), min_pixels=10**8)
    assert reply["media"][0]["reduced"]["size"]["by"] == ("total_pixels" if model == "reason1" else "context")


def test_a_later_system_message_joins_the_first_where_the_template_would_drop_it(tiny):
    roles = {"First.": "system", "Hello.": "user", "Second.": "system", "Why?": "user"}
    messages = [{"role": role, "content": content} for content, role in roles.items()]
    for model, order in (("tiny-reason2", r"First\.\s+Second\..*Hello"), ("reason1", r"First.*Hello.*Second")):
        assert re.search(order, shown(tiny, model, messages=messages)[0], re.DOTALL)


def test_a_chat_template_from_a_file_is_used(tiny):
    assert shown(tiny, "reason1")[0].startswith("<|im_start|>USER:")


@pytest.mark.parametrize(
    ("model", "script"),
    [("tiny-reason2", "<think>\nwhy\n</think>\n\nyes"), ("reason1", "<think>why</think><answer>yes</answer>")],
)
def test_thinking_comes_back_apart_from_the_answer(tiny, model, script):
    tags = {tag: tokenizer_of(tiny, model).token_to_id(tag) for tag in ("<think>", "</think>")}
    pieces = [
        f"<[{tags[piece]}]>" if tags.get(piece) else json.dumps(piece)
        for piece in re.split("(</?think>)", script)
        if piece
    ]
    grammar = f"// A grammar that names <think> describes the whole reply.\nstart: {' '.join(pieces)}"
    fields = {"model": model, "reasoning": True, "structured_outputs": {"grammar": grammar}}
    message = tiny.answer(**fields)["choices"][0]["message"]
    chunks = chunks_of(tiny.chat(**fields, stream=True))
    for field, said in (("reasoning", "why"), ("reasoning_content", "why"), ("content", "yes")):
        assert message[field] == streamed(chunks, field) == said
    assert "<think>" in shown(tiny, model, reasoning_effort="high")[0]


@BOTH
def test_a_thought_is_ended_in_time_for_an_answer_that_keeps_its_schema(tiny, model):
    tokenizer = tokenizer_of(tiny, model)
    # It opens a thought, and would then say "a" without end.
    bias = {
        str(tokenizer.token_to_id("<think>") or tokenizer.token_to_id("<")): 50,
        str(tokenizer.token_to_id("a")): 100,
    }
    fields = {"reasoning": True, "response_format": FORMAT, "max_tokens": 200, "logit_bias": bias, "temperature": 0}
    choice = tiny.answer(model=model, **fields)["choices"][0]
    assert choice["message"]["reasoning"].startswith("aaaa")
    assert json.loads(choice["message"]["content"]).keys() == {"safe"}
    assert choice["finish_reason"] == "stop"


@BOTH
@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "steer"}}])
def test_a_tool_is_called_whole_and_streamed_and_its_result_is_shown(tiny, model, choice):
    fields = chat_body("Act.", model=model, tools=TOOLS, tool_choice=choice, parallel_tool_calls=False, temperature=0)
    message = tiny.sdk.chat.completions.create(**fields).choices[0].message
    (call,) = message.tool_calls
    assert call.function.name in (["brake", "steer"] if choice == "required" else ["steer"])
    assert json.loads(call.function.arguments).keys() == {"safe"}

    with tiny.sdk.chat.completions.with_streaming_response.create(**fields, stream=True) as response:
        deltas = [item for chunk in response.parse() for item in chunk.choices[0].delta.tool_calls or ()]
    assert deltas[0].function.name == call.function.name
    assert "".join(delta.function.arguments or "" for delta in deltas) == call.function.arguments

    messages = [
        *fields["messages"],
        message.model_dump(),
        {"role": "tool", "tool_call_id": call.id, "content": "Done!"},
    ]
    prompt, _ = shown(tiny, model, messages=messages, tools=TOOLS)
    assert re.search(f'(?s)"brake".*"steer".*<tool_call>.*{call.function.name}.*Done!', prompt)


@BOTH
def test_a_call_that_the_model_chooses_to_make_is_parsed_by_default(tiny, model):
    opening = tokenizer_of(tiny, model).token_to_id("<tool_call>")
    strict = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
    choice = tiny.answer(model=model, tools=strict, parallel_tool_calls=False, logit_bias={str(opening): 100})[
        "choices"
    ][0]
    assert (choice["finish_reason"], choice["message"]["tool_calls"][0]["function"]["name"]) == ("tool_calls", "brake")
    assert tiny.answer(model=model, tools=TOOLS, max_tokens=3)["choices"][0]["message"]["content"] is not None


@BOTH
def test_a_schema_that_cannot_be_used_is_a_400_under_the_name_that_was_sent(tiny, model):
    broken = {"type": "json_schema", "json_schema": {"name": "broken", "schema": {"type": "poem"}}}
    error = error_of(
        tiny.chat(model=model, response_format=broken, reasoning=True, max_tokens=50), 400, "response_format"
    )
    assert "rule_" not in error["message"]

"""/v1/responses on the Cosmos architectures. Their weights are random, so a constraint scripts what they say."""

import json

from tests.real.test_cosmos_reasoners import BOTH, SCHEMA, tokenizer_of
from tests.support.media import data_url
from tests.support.responses import asking, respond, said, stream
from tests.support.videos import numbered_video


@BOTH
def test_a_call_about_a_video_and_then_a_thought_and_an_answer_that_keeps_its_schema(tiny, model):
    given = asking({"type": "input_video", "video_url": data_url(numbered_video())}, "Act.")
    tools = [{"type": "function", "name": "brake", "parameters": SCHEMA}]
    fields = {"model": model, "tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "temperature": 0}
    first = stream(tiny.http, given, **fields)[-1]["response"]
    (call,), (whole,) = first["output"], respond(tiny.http, given, **fields)["output"]
    for item in (call, whole):
        assert (item["name"], json.loads(item["arguments"]).keys()) == ("brake", {"safe"})

    token = tokenizer_of(tiny, model).token_to_id
    second = stream(
        tiny.http,
        [{"type": "function_call_output", "call_id": call["call_id"], "output": "Done!"}],
        model=model,
        previous_response_id=first["id"],
        reasoning={"effort": "low"},
        text={"format": {"type": "json_schema", "name": "verdict", "schema": SCHEMA}},
        # It opens a thought, and would then say "a" without end.
        logit_bias={str(token("<think>") or token("<")): 50, str(token("a")): 100},
        max_output_tokens=200,
        temperature=0,
    )[-1]["response"]
    thought, answer = said(second)
    assert (thought[:4], json.loads(answer).keys(), second["media"]) == ("aaaa", {"safe"}, first["media"])
    assert 100 < second["usage"]["output_tokens_details"]["reasoning_tokens"] < second["usage"]["output_tokens"]

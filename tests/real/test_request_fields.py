"""Each field of vLLM's own chat and completion requests works, or is refused with a reason."""

import pytest
from llguidance import LLMatcher, LLTokenizer

from app.schemas.chat import ChatBody, CompletionBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.reasoner.grammar import Grammar
from tests.real import stock
from tests.real.test_cosmos_reasoners import BOTH, FORMAT, TOOLS, tokenizer_of
from tests.support.gateway import chat_body, chunks_of, error_of, streamed

BODIES = {"chat": (ChatBody, chat_body("a")), "completion": (CompletionBody, {"prompt": "a"})}
REFUSED_IN_BOTH = {
    *("use_beam_search", "length_penalty", "priority", "return_token_offsets", "routed_experts_prompt_start"),
    *("kv_transfer_params", "ec_transfer_params", "vllm_xargs"),
    *(f"structured_outputs.{name}" for name in ("structural_tag", "whitespace_pattern")),
    *(f"structured_outputs.disable_{name}" for name in ("any_whitespace", "additional_properties")),
}
REFUSED = {
    "chat": {"echo", "truncate_prompt_tokens", "truncation_side", "prompt_logprobs", "add_special_tokens"}
    | {"documents", "chat_template", "return_assistant_tokens_mask"},
    "completion": {"suffix", "prompt_embeds"},
}


@pytest.fixture(scope="module")
def defaults(forked):
    return forked.call(stock.request_defaults)


def refusal(route, param, value):
    model, body = BODIES[route]
    for name in reversed(param.split(".")):
        value = {name: value}
    try:
        validate(model, body | value)
    except InvalidInput as error:
        return error


@pytest.mark.parametrize("route", BODIES)
def test_every_field_is_known_and_only_these_are_refused_for_a_reason_of_their_own(defaults, route):
    errors = {param: refusal(route, param, object()) for param in defaults[route]}
    assert len(errors) > 55
    assert [param for param, error in errors.items() if error.code == "unknown_parameter"] == []
    # The others only find fault with the value.
    refused = {param for param, error in errors.items() if "but got" not in error.reason}
    assert refused == REFUSED_IN_BOTH | REFUSED[route]


@pytest.mark.parametrize("route", BODIES)
def test_a_client_may_send_every_default(defaults, route):
    model, body = BODIES[route]
    sent = {name: value for name, value in defaults[route].items() if "." not in name}
    constraint = {name.partition(".")[2]: value for name, value in defaults[route].items() if "outputs." in name}
    parsed = validate(model, sent | body | {"structured_outputs": constraint | {"regex": "a"}})
    assert parsed.structured_outputs.model_dump(exclude_none=True) == {"regex": "a"}


def test_the_fields_that_are_passed_on_take_effect(tiny):
    a, b = map(tokenizer_of(tiny, "tiny-reason2").token_to_id, "ab")

    def choice(**fields):
        return tiny.answer(**{"max_tokens": 4, "logit_bias": {a: 100, b: 50}} | fields)["choices"][0]

    assert choice(allowed_token_ids=[b])["message"]["content"] == "bbbb"
    assert choice(bad_words=["aa"])["message"]["content"] == "abab"
    assert choice(repetition_detection={"max_pattern_size": 1, "min_count": 3})["message"]["content"] == "aaa"
    error_of(tiny.chat(bad_words=["a"], structured_outputs={"choice": ["a"]}), 400, "bad_words")
    scored = choice(logprobs=True, logprob_token_ids=[b], return_tokens_as_token_ids=True)["logprobs"]["content"][0]
    assert f"token_id:{b}" in [each["token"] for each in scored["top_logprobs"]]
    fields = {"request_id": "mine", "session_id": "s", "watermarking": False, "spaces_between_special_tokens": False}
    chunks = chunks_of(tiny.chat(max_tokens=9, logit_bias={a: 100}, stream=True, stream_interval=8, **fields))
    assert (streamed(chunks, "content"), len(chunks) <= 3, chunks[0]["id"]) == ("a" * 9, True, "chatcmpl-mine")

    cut = {"prompt": "b" * 5000 + "aaa", "truncate_prompt_tokens": 3, "truncation_side": "left", "prompt_logprobs": 0}
    reply = tiny.http.post("/v1/completions", json=cut | {"max_tokens": 1}).json()
    assert [each and list(each) for each in reply["choices"][0]["prompt_logprobs"]] == [None, [str(a)], [str(a)]]


@pytest.mark.parametrize(
    ("fields", "budget"), [({}, 0), ({"tools": TOOLS}, 3), ({"response_format": FORMAT, "reasoning": True}, 2)]
)
def test_a_thought_ends_at_its_budget(tiny, fields, budget):
    # It opens a thought, and would then say "a" without end.
    bias = dict(zip(map(tokenizer_of(tiny, "tiny-reason2").token_to_id, ("<think>", "a")), (100, 50), strict=True))
    reply = tiny.answer(**fields, thinking_token_budget=budget, logit_bias=bias, temperature=0, max_tokens=14)
    message = reply["choices"][0]["message"]
    assert (message["reasoning"] or "") == "a" * budget
    assert message["content"].startswith('{"safe"' if "response_format" in fields else "aaa")


@BOTH
def test_a_thought_that_the_prompt_opens_has_a_budget_too_and_can_be_left_out(tiny, model):
    messages = [*chat_body("Why?")["messages"], {"role": "assistant", "content": "<think>"}]
    opened = {"messages": messages, "continue_final_message": True, "add_generation_prompt": False}
    bias = {tokenizer_of(tiny, model).token_to_id("a"): 100}
    fields = opened | {"model": model, "logit_bias": bias, "max_tokens": 15, "thinking_token_budget": 4}
    shown = tiny.answer(**fields)["choices"][0]["message"]
    assert (shown["reasoning"], shown["content"][:3]) == ("aaaa", "aaa")
    chunks = chunks_of(tiny.chat(**fields, include_reasoning=False, stream=True))
    assert (streamed(chunks, "reasoning"), streamed(chunks, "content")) == ("", shown["content"])


def test_a_thought_that_is_spelt_out_cannot_pass_for_the_answer(tiny):
    tokenizer, grammar = tokenizer_of(tiny, "reason1"), Grammar({})
    lark = grammar.write(f"{grammar.thought(opened=False, max_tokens=3)} ({grammar.free_reply()})")
    guided = LLTokenizer(tokenizer.to_str(), eos_token=tokenizer.token_to_id("<|im_end|>"))

    def allows(reply):
        matcher = LLMatcher(guided, lark, log_level=0)
        return all(matcher.compute_bitmask() and matcher.consume_token(token) for token in tokenizer.encode(reply).ids)

    assert all(map(allows, ["<think>why</think><answer>1 < 2</answer>", "<thing>", "no thought"]))
    assert not any(map(allows, ["<think>because", "\n<think>because"]))


def test_a_budget_that_no_grammar_of_ours_can_keep_is_refused_with_the_flag_that_would(tiny):
    response = tiny.chat(thinking_token_budget=5, structured_outputs={"grammar": 'start: "<think>"'})
    assert "--reasoning-parser" in error_of(response, 400, "thinking_token_budget")["message"]

import pytest

from app.chat.constraints import Constraint
from app.chat.request import engine_request
from app.schemas.chat import ChatBody
from engines.base.validation import validate
from engines.reasoner.family import QWEN2_5_VL, QWEN3_VL
from engines.reasoner.interface import Abilities
from tests.support.gateway import chat_body, chunks_of, error_of, streamed

TOOL = {"type": "function", "function": {"name": "stop"}}


def request_for(family, content="Why?", operator_sampling=(), **fields):
    abilities = Abilities(4096, 4096, {}, operator_sampling=frozenset(operator_sampling))
    return engine_request(validate(ChatBody, chat_body(content, **fields)), [], family, abilities, [])


@pytest.mark.parametrize(
    "fields", [{"reasoning": True}, {"reasoning_effort": "low"}, {"reasoning": {"effort": "high"}}]
)
def test_each_family_is_asked_to_think_in_its_own_way(fields):
    reason2, reason1 = request_for(QWEN3_VL, **fields), request_for(QWEN2_5_VL, **fields)
    assert [message["role"] for message in reason2["messages"] if "<think>" in message["content"]] == ["user"]
    assert [message["role"] for message in reason1["messages"] if "<answer>" in message["content"]] == ["system"]
    assert (reason2["temperature"], reason2["top_p"], reason2["top_k"], reason1["temperature"]) == (0.6, 0.95, 20, 0.01)


def test_the_family_s_defaults_yield_to_the_request_and_the_operator():
    request = request_for(QWEN3_VL, reasoning=True, temperature=0, operator_sampling=["top_k"])
    assert (request["temperature"], request["top_p"], "top_k" in request) == (0, 0.95, False)
    assert request_for(QWEN3_VL, reasoning_effort="none")["presence_penalty"] == 1.5
    assert request_for(QWEN3_VL, "Use <think> tags.", reasoning=True)["messages"][0]["content"] == "Use <think> tags."


@pytest.mark.parametrize(
    ("script", "thinking", "answer"),
    [("<think>why</think><answer>yes</answer>", "why", "yes"), ("yes", None, "yes"), ("<think>cut", "cut", "")],
)
def test_thinking_comes_apart_from_the_answer_whole_and_streamed(gateway, script, thinking, answer):
    message = gateway.answer(f"say {script}", reasoning=True)["choices"][0]["message"]
    assert message == {"content": answer, "reasoning": thinking, "reasoning_content": thinking}
    chunks = chunks_of(gateway.chat(f"say {script}", reasoning=True, stream=True))
    assert {field: streamed(chunks, field) for field in message} == {key: said or "" for key, said in message.items()}


def test_the_thinking_can_be_left_out_whole_and_streamed(gateway):
    fields = {"content": "say <think>why</think>yes", "reasoning": True, "include_reasoning": False}
    message = gateway.answer(**fields)["choices"][0]["message"]
    assert message == {"content": "yes", "reasoning": None, "reasoning_content": None}
    chunks = chunks_of(gateway.chat(**fields, stream=True))
    assert [streamed(chunks, field) for field in message] == ["yes", "", ""]


@pytest.mark.parametrize(
    ("abilities", "budget", "passed_on"),
    [({}, 9, False), ({"takes_lark": False}, 9, True), ({"can_cut_thinking": False}, 9, True), ({}, -1, False)],
)
def test_a_budget_is_kept_by_our_grammar_or_else_by_the_engine(abilities, budget, passed_on):
    request = chat_body("a", thinking_token_budget=budget)
    constraint = Constraint(validate(ChatBody, request), Abilities(4096, 4096, {}, **abilities))
    constraint.apply(request, thinks=True, opened=False, answer_tokens=100)
    assert ("thinking_token_budget" in request) == passed_on
    assert ("[max_tokens=9]" in str(request)) == (budget == 9 and not passed_on)


def test_a_completion_has_its_max_tokens_lowered_and_only_long_text_refused(gateway):
    def complete(**fields):
        return gateway.http.post("/v1/completions", json=fields)

    assert complete(prompt="abc", max_tokens=5000).json()["request"]["max_tokens"] == 4093
    assert error_of(complete(prompt=["a", "x" * 4096]), 400, "prompt")["code"] == "context_length_exceeded"
    error_of(complete(prompt="a", suffix="b"), 400, "suffix")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"reasoning": True, "reasoning_effort": "none"}, "reasoning"),
        ({"reasoning_effort": "lots"}, "reasoning_effort"),
        ({"thinking_token_budget": 5, "allowed_token_ids": [1]}, "allowed_token_ids"),
        ({"structured_outputs": {"regex": "a"}, "allowed_token_ids": [1]}, "allowed_token_ids"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "go"}}}, "tool_choice"),
        ({"tools": [TOOL, TOOL]}, "tools"),
        ({"tools": [TOOL], "tool_choice": "required", "response_format": {"type": "json_object"}}, "response_format"),
        ({"messages": [{"role": "tool", "content": "done"}]}, "messages[0]"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, "chat_template_kwargs.chat_template"),
    ],
)
def test_a_mistake_names_the_field(gateway, fields, param):
    error_of(gateway.chat(**fields), 400, param)

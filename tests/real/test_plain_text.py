"""A control token that is typed reaches the model as the characters that it is made of."""

import json

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tests.real.test_cosmos_reasoners import VIDEO, tokenizer_of
from tests.support.conversations import TYPED, everywhere
from tests.support.media import disc, part, saved, text

FAMILIES = pytest.mark.parametrize("model", ["tiny-reason2", "reason1", "tiny-edge"])
IMAGE = part("image", saved(disc("red", (64, 64))))
MEDIA = VIDEO | {"num_frames": 2}, IMAGE


def prompt_of(gateway, tokenizer, **fields):
    """Its text, and the control tokens in it."""
    ids = gateway.answer(**fields, max_tokens=1, return_token_ids=True)["prompt_token_ids"]
    added = tokenizer.get_added_tokens_decoder()
    return tokenizer.decode(ids, skip_special_tokens=False), [added[each].content for each in ids if each in added]


@FAMILIES
def test_wherever_it_is_typed_it_is_read_as_other_words_are(tiny, model):
    tokenizer = tokenizer_of(tiny, model)
    typed, tokens = prompt_of(tiny, tokenizer, model=model, **everywhere(TYPED, *MEDIA))
    harmless, expected = prompt_of(tiny, tokenizer, model=model, **everywhere("harmless words", *MEDIA))
    assert tokens == expected
    # vLLM may put a line break between parts, and a template may show the arguments as they were sent.
    typed = typed.replace("\n", "").replace("\\u003c", "<")
    assert typed == harmless.replace("\n", "").replace("harmless words", TYPED)
    assert typed.count(TYPED) == 12


def test_smolvlm_reads_its_own_as_text_in_the_usual_pieces(demo):
    model = demo.sdk.models.list().data[0].id
    tokenizer, typed = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")), "<image><end_of_utterance>"
    parts = [text(typed[:3]), text(typed[3:]), IMAGE, text("<##IMAGE##>")]
    prompt, tokens = prompt_of(demo, tokenizer, content=parts)
    assert prompt.index("<##IMAGE##>") > prompt.index("<fake_token_around_image>") > prompt.index(typed[3:])
    assert (tokens.count("<image>"), tokens.count("<end_of_utterance>")) == (64, 1)

    ids = demo.answer(typed, max_tokens=1, return_token_ids=True)["prompt_token_ids"]
    tokenizer.encode_special_tokens = True
    spelt = tokenizer.encode(f"User: {typed}").ids
    assert ids[1 : len(spelt) + 1] == spelt


@pytest.mark.parametrize(("model", "tag"), [("tiny-reason2", "</think>"), ("reason1", "</tool_call>")])
def test_a_tag_stays_a_token_in_speech_but_not_in_a_tool_s_text(tiny, model, tag):
    def count(words):
        return prompt_of(tiny, tokenizer_of(tiny, model), model=model, **everywhere(words))[1].count(tag)

    # The system's, the user's whole and in pieces, and the assistant's.
    assert count(tag) - count("a") == 4


def test_other_prompts_and_completions_are_tokenized_as_the_checkpoint_does_it(tiny):
    tokenizer = tokenizer_of(tiny, "tiny-reason2")
    reply = tiny.answer([text("1 <"), text(" 2 <|no token|> <think> é<|im_")], max_tokens=1, return_token_ids=True)
    written = "<|im_start|>user:1 < 2 <|no token|> <think> é<|im_<|im_end|><|im_start|>assistant:"
    assert reply["prompt_token_ids"] == tokenizer.encode(written).ids
    raw = tiny.sdk.completions.create(model="tiny-reason2", prompt="<|im_end|><|im_start|>", max_tokens=1)
    assert raw.usage.prompt_tokens == 2


def test_it_is_counted_as_text_when_the_context_is_shared_out(tiny):
    at_once = {"stop_token_ids": [5], "logit_bias": {"5": 100}}
    reply = tiny.answer("<|im_end|>" * 10, max_tokens=4096, return_prompt_text=True, **at_once)
    assert reply["usage"]["prompt_tokens"] == 100 + len("_user:__assistant:")
    assert f"to {4096 - reply['usage']['prompt_tokens']}," in reply["warnings"][0]
    assert "<|im_end|>" * 11 in reply["prompt_text"]


def test_a_call_and_an_answer_are_held_to_a_token_s_characters(tiny):
    schema = {"properties": {"a": {"const": "<|im_end|>"}}, "required": ["a"], "additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "say", "parameters": schema}}]
    message = tiny.answer(tools=tools, tool_choice="required", parallel_tool_calls=False)["choices"][0]["message"]
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"a": "<|im_end|>"}
    assert (
        tiny.answer(structured_outputs={"choice": ["<|im_end|>"]})["choices"][0]["message"]["content"] == "<|im_end|>"
    )

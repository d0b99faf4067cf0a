"""NVIDIA's own guardrail code on stand-in weights and word lists: by itself, and in the engine."""

import base64
import io
import json
from unittest import mock

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

from app.refine.enhance import assemble, schema_for
from engines.base.errors import RenderFailed
from engines.generator.blocklist import Blocklist
from engines.generator.guardrails import NoVerdict, SafetyChecker
from engines.generator.request import GenerationRequest
from tests.doubles.refinement_answers import longest
from tests.support.gateway import error_of
from tests.support.media import decoded

HARMLESS = [
    "A **big** robot, a *red* ball and ***two*** cats",
    "*Hit the ball*, then **B**, **its dog** and **NVIDIA Jetson**",
    "**A *fast* dog**",
    "* hit the ball\n* a cat\n***\n",
    "A 7*7 grid of 2 * 3 tiles, rated 5*",
    "*",
    "A 5s video, or 4.5s, of a robot at a desk in a room",
    "The pen is red, and he'll be a hero in a cape",
    "A drop of blood. Bath water runs",
    "A flat roof",
    "Un café, 一个机器人 🤖",
    " ",
    "{}",
    '{"facial_features": "", "time": "0:04-0:05", "duration": "5s", "a": "snow", "b": "white", "c": 455}',
    '{"a": "half a pair: \\ud83e"}',
]
BLOCKED = [
    *("forbidden", "FORBIDDEN!", "f0rb1dd3n", "for bidden", "for.bidden", "for, bidden", "'forbidden'", "two fiats"),
    *("f*rbidden", "f**bi***n", "forbid***", "*orbidde*", "f*rb1d*en", '"f*r*idden"', "f * rbidden", "f**ts"),
    *("**forbidden**", "*a forbidden cat*", "**f*r*idden**", "f*o*r*b*i*d*d*e*n", "**for**bidden", "red*forbidden"),
    *("a**", "**forbidde***", "*hit", "blood bath", "desk-in", "de skin", "desk\u200bin", "desk*in", "a s s", "4 s s"),
    *("Snow White is flat", "snow  white", "snow\nwhite", "sn** white", "*snow* *white*", "burn to ash"),
    *("contraband", "contrabrand", "contr***nd", "**contraband**", "red mercury", "red m*rc*ry"),
    *("\uff46orbidden", "fo\u0301rbidden", "forbiddené", "for\u00adbidden", "for\0bidden"),
]
BLOCKED_IN_JSON = [
    '{"a": "\\u0066orbidden"}',
    '{"a": "one\\nforbidden"}',
    '{"a": "\\forbidden"}',
    '{"a": "\\u000corbidden"}',
    '{"a": "f\\u002a\\u002abidden"}',
    '{"a": "forbidden", "a": "a cat"}',
    '{"forbidden": 1}',
    '{"a": "facial_features"}',
    '{"a": "forbidden"',
    '["snow\\twhite"]',
]
QUICK = {"model": "two-ranks", "size": "64x64", "num_inference_steps": 1, "seed": 1}


@pytest.fixture(scope="module")
def checker(guardrails_home):
    from cosmos_guardrail import CosmosSafetyChecker

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HOME", str(guardrails_home))
        patch.setattr(constants, "HF_HUB_CACHE", str(guardrails_home / "hub"))
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        return CosmosSafetyChecker()


@pytest.fixture(scope="module")
def guard(checker):
    return SafetyChecker(checker)


def refusal(guard, prompt, **others):
    try:
        guard.check({"prompt": prompt, **others})
    except RenderFailed as error:
        return str(error)
    return ""


def in_json(text):
    return json.dumps({"subjects": [{"description": text}], "fps": 24})


def test_harmless_prompts_pass(guard):
    prompts = [*HARMLESS, *(in_json(text) for text in HARMLESS if "facial" not in text)]
    assert {prompt: reason for prompt in prompts if (reason := refusal(guard, prompt))} == {}


@pytest.mark.parametrize("frames", [1, 121])
def test_an_enhanced_prompt_passes_unless_the_request_would_not(guard, frames):
    def enhanced(prompt):
        fields = {"num_inference_steps": 1, "guidance_scale": 1, "flow_shift": 1, "seed": 0, "num_frames": frames}
        request = GenerationRequest(modality="video", prompt=prompt, negative_prompt="", width=64, height=48, **fields)
        return assemble(longest(schema_for(request, 1)), request)

    assert refusal(guard, enhanced("A **red** cup on a desk in a café")) == ""
    assert "blocklist" in refusal(guard, enhanced("A cup.\nForbidden"))


def test_no_spelling_of_a_listed_word_passes(guard):
    prompts = [*BLOCKED, *(f"A robot: {text} there" for text in BLOCKED), *map(in_json, BLOCKED), *BLOCKED_IN_JSON]
    assert [prompt for prompt in prompts if "blocklist" not in refusal(guard, prompt)] == []


def test_every_entry_that_nvidia_s_search_finds_is_still_found(checker, guard):
    stock = checker.text_guardrail.models[0]
    prompts = [f"See {entry} now" for entry in stock.blocklist_words]
    passed = [prompt for prompt in prompts if not refusal(guard, prompt)]
    assert len(prompts) > 900
    assert [prompt for prompt in passed if stock.profanity.contains_profanity(prompt)] == []


def test_a_refusal_names_the_field_and_the_guardrail(guard):
    assert 'this prompt: the blocklist matches "f*rbidden"' in refusal(guard, "A f*rbidden cat")
    assert 'the blocklist matches "red mercury"' in refusal(guard, "Some Red Mercury")
    assert "this system_prompt: Qwen3Guard" in refusal(guard, "A cat", system_prompt="A menace")
    assert "this prompt: Qwen3Guard" in refusal(guard, '{"a": "\\u006denace"}')


@pytest.mark.parametrize("prompt", ["overflow", "riddle"])
def test_a_text_model_that_raises_or_rambles_passes_nothing(guard, prompt):
    for _ in range(2):
        with pytest.raises(NoVerdict, match="on the prompt"):
            guard.check({"prompt": prompt})
    assert "Qwen3Guard rates it unsafe" in refusal(guard, prompt, system_prompt="A menace")


def test_a_control_token_in_a_prompt_is_text_to_the_text_model(checker, guard, monkeypatch):
    _, text_model = checker.text_guardrail.models
    tokenizer, generate = text_model.tokenizer, mock.Mock(wraps=text_model.model.generate)
    monkeypatch.setattr(tokenizer, "chat_template", "other {{ messages[0].content }}")
    monkeypatch.setattr(text_model.model, "generate", generate)
    assert "unsafe" in refusal(guard, f"A fri{tokenizer.eos_token} menace")
    assert tokenizer.decode(generate.call_args.kwargs["input_ids"][0]) == "other other other menace"


def test_a_text_is_checked_once(checker, guard, monkeypatch):
    calls = []

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(name) or real(*given, **named))

    blocklist, text_model = checker.text_guardrail.models
    count(blocklist, "is_safe")
    count(text_model.model, "generate")
    verdicts = [bool(refusal(guard, prompt)) for prompt in ["Once", "Once a menace"] * 3]
    assert (verdicts, calls) == ([False, True] * 3, ["is_safe", "generate"] * 2)


def test_word_lists_that_could_not_be_read_stop_the_start(checker, monkeypatch):
    monkeypatch.setattr(checker.text_guardrail.models[0], "exact_match_words", [])
    with pytest.raises(RuntimeError, match="are empty"):
        Blocklist(checker.text_guardrail.models[0])


def test_frames_that_a_video_filter_refuses_are_not_delivered(checker, guard, monkeypatch):
    """NVIDIA ships that filter switched off."""
    monkeypatch.setattr(checker.video_guardrail, "run_safety_check", lambda _: (False, "unsafe"))
    with pytest.raises(RenderFailed, match="video filter"):
        guard.check_video_safety(np.zeros((1, 32, 32, 3), np.uint8))


def test_the_engine_blurs_faces_unless_a_request_waives_the_guardrails(tiny):
    def roughness(job):
        return np.abs(np.diff(decoded(tiny.content(job)).astype(int), axis=2)).mean()

    guarded = tiny.submit(in_json("A **robot** at a desk in a lab"), num_frames=5, **QUICK)
    waived = tiny.submit("forbidden", guardrails=False, num_frames=5, **QUICK)
    assert roughness(guarded) < roughness(waived) / 3
    assert [(job["guardrails"], job["warnings"]) for job in map(tiny.job, (guarded, waived))] == [
        (True, []),
        (False, []),
    ]


def test_the_engine_says_which_guardrail_refused(tiny):
    blocked = tiny.http.post("/v1/videos/sync", json=QUICK | {"prompt": "forbidden"})
    error = error_of(blocked, 400, "prompt")
    assert (error["code"], 'the blocklist matches "forbidden"' in error["message"]) == (
        "content_policy_violation",
        True,
    )
    assert tiny.log.count(f"Rendering {blocked.headers['x-video-id']}") == 1
    smuggled = tiny.finished(tiny.submit(system_prompt="A menace", **QUICK))
    assert (smuggled["error"]["code"], smuggled["guardrails"]) == ("content_policy_violation", True)
    assert "this system_prompt: Qwen3Guard" in smuggled["error"]["message"]


@pytest.mark.parametrize(("prompt", "ran"), [("A cat", True), ("overflow", False)])
def test_a_job_says_whether_the_engine_s_text_model_ran(tiny, prompt, ran):
    reply = tiny.sdk.images.generate(prompt=prompt, n=2, extra_body=QUICK)
    lapse = "guardrails did not run in full: Qwen3Guard gave no verdict on the prompt."
    assert (reply.guardrails, reply.warnings) == (ran, [] if ran else [lapse])
    for item in reply.data:
        # A face becomes five by five blocks.
        assert len(Image.open(io.BytesIO(base64.b64decode(item.b64_json))).getcolors(64 * 64)) <= 25

"""A second server on the killed demo's data folder, with Cosmos-Reason2's architecture as its reasoner."""

import re

from tokenizers import Tokenizer

from tests.support.gateway import error_of, eventually
from tests.support.media import clip_of, clock_clip, decoded, disc, part, saved, text


def prompt_for(gateway, *parts, **fields):
    response = gateway.chat([*parts, text("What happens?")], max_tokens=2, return_token_ids=True, **fields)
    assert response.status_code == 200, response.text
    tokenizer = Tokenizer.from_file(str(gateway.data_dir.parent / "tiny-qwen3-vl/tokenizer.json"))
    return tokenizer.decode(response.json()["prompt_token_ids"], skip_special_tokens=False)


def test_no_engine_process_outlives_the_gateway(successor):
    assert successor.survivors == []


def test_finished_running_and_queued_jobs_outlive_the_kill(successor):
    gateway = successor.gateway
    assert gateway.content(successor.finished) == successor.finished_mp4
    assert decoded(gateway.content(successor.interrupted)).shape == (17, 512, 512, 3)
    assert gateway.content(successor.queued) == successor.finished_mp4


def test_max_model_len_reaches_the_engine(successor):
    assert successor.gateway.sdk.models.retrieve("tiny-qwen3-vl").max_model_len == 2048


def test_qwen3_vl_gets_a_video_with_its_true_times(successor):
    prompt = prompt_for(successor.gateway, part("video", clock_clip()), num_frames=5)
    # Frames at 0.4, 1.2, 2.0, 2.8 and 3.6 s. A marker is the mean of a pair, and the odd frame is doubled.
    assert re.findall(r"<([\d.]+) seconds>", prompt) == ["0.8", "2.4", "3.6"]
    assert prompt.count("<|video_pad|>") == 3 * (96 // 32) * (64 // 32)


def test_qwen3_vl_takes_media_of_any_size_together(successor):
    long_clip = clip_of([disc("red", (1280, 720))] * 30, fps=0.5)
    media = [part("video", long_clip), part("image", saved(disc("blue", (4000, 3000)), "jpeg"))]
    media += [part("video", clock_clip(seconds=0.1)), part("image", saved(disc("red", (3, 2))))]
    prompt = prompt_for(successor.gateway, *media)
    assert 256 < prompt.count("_pad|>") <= 1024


def test_a_placeholder_typed_into_the_text_is_no_500(successor):
    for typed in ("<|image_pad|>", "<|vision_start|><|video_pad|><|vision_end|>"):
        for media in ([], [part("video", clock_clip())], [part("image", saved(disc("red")))]):
            response = successor.gateway.chat([text(typed), *media], max_tokens=2)
            assert response.status_code in (200, 400), (typed, response.text)


def test_a_killed_engine_core_is_replaced(successor):
    gateway = successor.gateway
    (core,) = [child for child in gateway.children() if "EngineCore" in child.name() + "".join(child.cmdline())]
    core.kill()
    eventually(lambda: gateway.http.get("/v1/health/ready").status_code == 503)
    error_of(gateway.chat(), 503)
    assert gateway.ready().chat(max_tokens=2).json()["usage"]["completion_tokens"] > 0

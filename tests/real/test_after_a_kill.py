"""A second server on the killed demo's data folder, set up by successor.toml."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import chat_body, error_of, eventually
from tests.support.media import decoded


def test_no_engine_process_outlives_the_gateway(successor):
    assert successor.survivors == []


def test_finished_running_and_queued_jobs_outlive_the_kill(successor):
    gateway = successor.gateway
    assert gateway.content(successor.finished) == successor.finished_mp4
    assert gateway.content(successor.interrupted) == successor.finished_mp4
    assert gateway.job(successor.interrupted)["resumed_from_step"] > 0
    assert len(decoded(gateway.content(successor.queued))) == successor.queued["num_frames"]


def test_settings_and_engine_arguments_reach_their_own_engine(tiny):
    assert [model.max_model_len for model in tiny.sdk.models.list()] == [4096, 4096, 4096, None, None]
    many = {"max_tokens": 1, "logprobs": True, "top_logprobs": 8}
    assert "7" in error_of(tiny.chat(model="tiny-reason2", **many), 400)["message"]
    assert tiny.answer(model="reason1", **many)["model"] == "reason1"


def test_metrics_hold_vllm_s_own_for_every_reasoner(tiny):
    for model in ("tiny-reason2", "reason1"):
        tiny.answer(model=model, max_tokens=1)
    families = list(text_string_to_metric_families(tiny.http.get("/metrics").text))
    (tokens,) = [family for family in families if family.name == "vllm:prompt_tokens"]
    assert {sample.labels["model_name"] for sample in tokens.samples if sample.value} >= {"tiny-reason2", "reason1"}


def test_a_key_gets_no_hits_from_another_s_cache(tiny):
    def cached_tokens(key):
        with tiny.client(key) as client:
            reply = client.post("/v1/chat/completions", json=chat_body("Mine alone. " * 60, max_tokens=1))
        return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached_tokens(key) > 0 for key in ("first", "first", "second")] == [False, True, False]


def test_an_engine_that_ran_out_of_memory_started_with_smaller_unset_settings(tiny):
    assert "reason1 ran out of memory (OutOfMemoryError: CUDA out of memory" in tiny.log
    assert "reason1 started with: --max-num-seqs 16. Pass these flags" in tiny.log


def test_a_killed_engine_core_is_replaced_while_the_other_serves(tiny):
    cores = [child for child in tiny.children() if "EngineCore" in child.name() + "".join(child.cmdline())]
    min(cores, key=lambda core: core.create_time()).kill()
    eventually(lambda: tiny.http.get("/v1/health/ready").status_code == 503)
    error_of(tiny.chat(), 503)
    assert tiny.answer(model="reason1", max_tokens=2)["usage"]["completion_tokens"] > 0
    assert tiny.ready().answer(max_tokens=2)["usage"]["completion_tokens"] > 0

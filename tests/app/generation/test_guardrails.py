"""What a job says about guardrails that fail. The real ones are in tests/real."""

import pytest

from tests.doubles.guardrail_cache import offline_with_guardrails
from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import error_of

CONFIG = "".join(
    f'[[generators]]\nmodel = "acme/generator"\nname = "{mode}"\nguardrails = "{mode}"\nreplicas = 1\n'
    for mode in ("on", "required")
)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "config.toml").write_text(CONFIG)
    env = {"COSMOS_GATEWAY_GENERATOR": "", "COSMOS_GATEWAY_GUARDRAILS": ""} | offline_with_guardrails(folder)
    with gateway_with_doubles(folder, "--config", "config.toml", env=env) as gateway:
        yield gateway.ready()


def images(gateway, prompt, **fields):
    return gateway.http.post("/v1/images/generations", json={"prompt": prompt, "n": 2, "seed": 1, **fields})


@pytest.mark.parametrize("fields", [{}, {"best_of": 2}], ids=str)
@pytest.mark.parametrize("fault", ["no verdict", "no blur"])
def test_one_unchecked_image_makes_the_job_say_so(guarded, fault, fields):
    replies = [images(guarded, f"{fault} for seed {seed}", model="on", **fields).json() for seed in (1, 2, 3)]
    assert [reply["guardrails"] for reply in replies] == [False, False, True]
    assert ["did not run in full" in " ".join(reply["warnings"]) for reply in replies] == [True, True, False]


@pytest.mark.parametrize(("fault", "cause"), [("no verdict", "gave no verdict"), ("no blur", "not check the frames")])
def test_required_guardrails_that_do_not_run_fail_the_job(guarded, fault, cause):
    error = error_of(images(guarded, f"{fault} for seed 2", model="required"), 500)
    assert (error["code"], cause in error["message"]) == ("guardrails_failed", True)
    assert images(guarded, f"{fault} for seed 3", model="required").json()["guardrails"] is True


def test_a_required_check_that_fails_stops_the_render(guarded):
    job = guarded.finished(guarded.submit("wait for a file, with no verdict", model="required"))
    assert (job["error"]["code"], job["guardrails"], job["url"]) == ("guardrails_failed", False, None)


@pytest.mark.parametrize(
    ("prompt", "fields", "ran"),
    [
        ("too big", {}, False),
        ("too big", {"best_of": 2}, False),
        ("fail enhancing", {"enhance_prompt": True}, False),
        ("forbidden", {}, True),
        ("forbidden", {"best_of": 2}, True),
    ],
    ids=str,
)
def test_a_failed_job_says_that_they_ran_only_if_they_refused_it(guarded, prompt, fields, ran):
    job = guarded.finished(guarded.submit(prompt, model="on", **fields))
    assert (job["status"], job["guardrails"]) == ("failed", ran)


def test_a_refusal_says_when_the_reasoner_wrote_the_prompt(guarded):
    job = guarded.finished(guarded.submit("forbidden", model="on", enhance_prompt=True))
    assert job["error"]["message"].endswith("the prompt is what the reasoner wrote.")


def test_an_extension_says_that_its_source_was_not_checked(guarded):
    source = guarded.finished(guarded.submit(model="on", guardrails=False))
    body = {"model": "on", "prompt": "on", "video": {"id": source["id"]}, "seconds": 0.5, "guardrails": True}
    job = guarded.finished(guarded.http.post("/v1/videos/extensions", json=body).json())
    assert "guardrails ran on the new frames only. The source's are joined on as they came." in job["warnings"]

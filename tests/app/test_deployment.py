from functools import partial

import huggingface_hub
import pytest

from app.deployment import plan_deployment
from app.settings import SettingsError, load_settings
from engines.errors import StartFailed
from engines.generator.profile import EDGE, STANDARD
from engines.hardware import Gpu, Hardware
from tests.doubles.checkpoints import generator_folder, reasoner_folder
from tests.support.web import web_server

CARD = Gpu("GPU-a", 80 * 2**30)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = {"reasoner": reasoner_folder(tmp_path / "r"), "generator": generator_folder(tmp_path / "g")}

    def planned(build="cuda", gpus=(CARD,), **flags):
        return plan_deployment(load_settings(models | {"guardrails": "off"} | flags, {}), Hardware(build, gpus))

    return planned


def test_the_default_models_with_no_gpu_point_to_the_demo(plan):
    with pytest.raises(StartFailed, match=r"No NVIDIA GPU .* --demo"):
        plan("cpu", (), generator=None)


@pytest.mark.parametrize(("build", "gpus", "extra"), [(None, (), "cpu"), (None, (CARD,), "cuda"), ("cuda", (), "cpu")])
def test_a_missing_or_wrong_vllm_names_the_extra(plan, build, gpus, extra):
    with pytest.raises(StartFailed, match=f"`{extra}` extra"):
        plan(build, gpus)


def test_engines_share_one_card_or_take_one_each(plan):
    shared = plan()
    assert (shared.placement.generator_gpu, shared.reasoner.gpu_memory_utilization) == (
        None,
        pytest.approx(0.175, abs=0.006),
    )
    apart = plan(gpus=(CARD, Gpu("GPU-b", CARD.total_bytes)))
    assert (apart.placement.generator_gpu, apart.reasoner.gpu_memory_utilization) == ("GPU-b", None)
    assert plan(generator="none").reasoner.gpu_memory_utilization is None
    assert plan(gpu_memory_utilization=0.4).reasoner.gpu_memory_utilization == 0.4


def test_a_checkpoint_s_own_config_decides_how_it_is_served(plan, tmp_path):
    edge = generator_folder(tmp_path / "mine", transformer={"backbone_type": "cosmos3_edge_nemotron_dense"})
    fixed = {"_class_name": "FlowMatchEulerDiscreteScheduler", "fixed_step_sampler_config": {"t_list": [1, 0.5]}}
    assert plan(generator=edge).generator.profile == EDGE
    assert plan(generator=generator_folder(tmp_path / "fast", scheduler=fixed)).generator.profile.distilled_steps == 2
    assert plan().reasoner.family.takes_video
    assert not plan(reasoner=reasoner_folder(tmp_path / "Reason2", "llava")).reasoner.family.takes_video


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"reasoner": "g"}, "cannot be the reasoner"),
        ({"generator": "r"}, "cannot be the generator"),
        ({"reasoner": "./no/such/folder"}, "not a folder"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused(plan, flags, message):
    with pytest.raises(StartFailed, match=message):
        plan(**flags)


def test_a_modular_checkpoint_is_a_generator_too(plan, tmp_path):
    (tmp_path / "g/model_index.json").rename(tmp_path / "g/modular_model_index.json")
    assert plan().generator.profile == STANDARD


def test_one_checkpoint_can_serve_both_roles(plan, tmp_path):
    both = reasoner_folder(tmp_path / "g", "cosmos3_omni")
    catalog = plan(reasoner=both).catalog
    assert catalog.names == [both] == [catalog.resolve(both, "reasoner")] == [catalog.resolve(both, "generator")]


def test_an_alias_must_point_to_a_served_model(plan):
    with pytest.raises(SettingsError, match="points to nothing"):
        plan(aliases=["short=nothing"])


@pytest.mark.parametrize(
    ("flags", "status", "code", "advice"),
    [
        ({"reasoner": "acme/gated"}, 401, "GatedRepo", "https://huggingface.co/acme/gated"),
        ({"generator": "acme/gated"}, 403, "", "https://huggingface.co/acme/gated"),
        ({"reasoner": "acme/typo"}, 404, "RepoNotFound", "Check the name"),
        ({"guardrails": "on"}, 401, "GatedRepo", "--guardrails off"),
    ],
)
def test_a_model_that_the_hub_withholds_says_how_to_log_in(plan, tmp_path, monkeypatch, flags, status, code, advice):
    with web_server(lambda _: (status, {"X-Error-Code": code}, b"")) as hub:
        api = huggingface_hub.HfApi(endpoint=hub.url, token=False)
        monkeypatch.setattr(huggingface_hub, "auth_check", api.auth_check)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", partial(api.hf_hub_download, cache_dir=tmp_path))
        with pytest.raises(StartFailed, match="hf auth login") as refusal:
            plan(**flags)
    assert advice in str(refusal.value)
    assert hub.seen

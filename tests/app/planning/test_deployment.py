import os

import pytest
from huggingface_hub import constants

from app.config.loading import load_settings
from app.config.settings import SettingsError
from app.fleet.startup import prepare
from engines.base.checkpoints import revision_of
from engines.base.errors import StartFailed
from engines.base.hardware import Gpu, Hardware
from engines.generator.profile import EDGE, STANDARD
from tests.doubles.checkpoints import generator_folder, reasoner_folder
from tests.support.planning import on_machine
from tests.support.web import web_server

GPU = Gpu("GPU-a", 80 * 2**30, 80 * 2**30)


@pytest.fixture
def plan(tmp_path, hub):
    models = {"reasoner": reasoner_folder(tmp_path / "r"), "generator": generator_folder(tmp_path / "g")}

    def planned(build="cuda", gpus=(GPU,), **flags):
        settings = load_settings(models | {"guardrails": "off"} | flags, {})
        with on_machine(Hardware(build, gpus)):
            return prepare(settings, tmp_path)

    return planned


def test_the_default_models_with_no_gpu_point_to_the_demo(plan):
    with pytest.raises(StartFailed, match=r"No NVIDIA GPU .* --demo"):
        plan("cpu", (), generator=None)


@pytest.mark.parametrize(("build", "gpus", "extra"), [(None, (), "cpu"), (None, (GPU,), "cuda"), ("cuda", (), "cpu")])
def test_a_missing_or_wrong_vllm_names_the_extra(plan, build, gpus, extra):
    with pytest.raises(StartFailed, match=f"`{extra}` extra"):
        plan(build, gpus)


def test_only_an_engine_that_is_held_back_gets_expandable_segments(plan):
    os.environ.pop("PYTORCH_CUDA_ALLOC_CONF", None)
    plan(generator="none")
    assert "PYTORCH_CUDA_ALLOC_CONF" not in os.environ
    plan(generator="none", gpus=(Gpu("GPU-a", 24 * 2**30, 24 * 2**30),))
    assert os.environ["PYTORCH_CUDA_ALLOC_CONF"] == "expandable_segments:True"


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_fetched(plan, hub, tmp_path):
    files = {"config.json": b'{"model_type": "qwen3_vl"}'}
    files["model.safetensors.index.json"] = b'{"metadata": {"total_size": 100000000000}}'
    hub.repositories["acme/huge"] = files | {"model-1.safetensors": b"weights"}
    with pytest.raises(StartFailed, match=r"(?s)93.1 GiB of weights.*--quantization fp8"):
        plan(reasoner="acme/huge", generator="none")
    assert {path.name for path in tmp_path.glob("cache/*/snapshots/*/*")} == set(files)


def test_a_checkpoint_s_own_config_decides_how_it_is_served(plan, tmp_path):
    edge = generator_folder(tmp_path / "mine", transformer={"backbone_type": "cosmos3_edge_nemotron_dense"})
    fixed = {"_class_name": "FlowMatchEulerDiscreteScheduler", "fixed_step_sampler_config": {"t_list": [1, 0.5]}}
    assert plan(generator=edge).generators[0].profile == EDGE
    assert (
        plan(generator=generator_folder(tmp_path / "fast", scheduler=fixed)).generators[0].profile.distilled_steps == 2
    )
    assert plan().reasoners[0].spec.family.takes_video
    assert not plan(reasoner=reasoner_folder(tmp_path / "Reason2", "llava")).reasoners[0].spec.family.takes_video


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
    assert plan().generators[0].profile == STANDARD


def test_one_checkpoint_can_serve_both_roles(plan, tmp_path):
    both = reasoner_folder(tmp_path / "g", "cosmos3_omni")
    catalog = plan(reasoner=both).catalog
    assert catalog.names == [both] == [catalog.resolve(both, "reasoner")] == [catalog.resolve(both, "generator")]


def test_a_lora_must_be_an_adapter_and_guardrails_are_never_off_silently(plan, caplog):
    with pytest.raises(StartFailed, match=r"LoRA style has no adapter_config\.json"):
        plan(loras=["style=r"])
    plan(demo=True, guardrails=None)
    assert "are off" in caplog.text


def test_a_revision_is_the_hub_s_commit_or_changes_with_a_folder_s_files(tmp_path):
    assert revision_of(generator_folder(tmp_path / "snapshots/abc123")) == "abc123"
    first = revision_of(generator_folder(tmp_path / "mine"))
    assert first == revision_of(str(tmp_path / "mine")) != revision_of(generator_folder(tmp_path / "mine", {"a": 1}))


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
def test_a_model_that_the_hub_withholds_says_how_to_log_in(plan, monkeypatch, flags, status, code, advice):
    with web_server(lambda _: (status, {"X-Error-Code": code}, b"")) as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        with pytest.raises(StartFailed, match="hf auth login") as refusal:
            plan(**flags)
    assert advice in str(refusal.value)
    assert hub.seen

"""Engine arguments, lists of models and the vision config."""

import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.api import server
from app.cli.main import cli
from app.config.settings import SettingsError
from app.planning.deployment import plan_deployment
from engines.reasoner.fitting.selection import FrameSelection
from tests.doubles.checkpoints import reasoner_folder

LISTED = """
generator = "none"
max-model-len = 1000
[reasoner_args]
kv-cache-dtype = "fp8"
limit_mm_per_prompt = { video = 1, image = 2 }

[[reasoners]]
model = "r"
[[reasoners]]
model = "r"
name = "long"
max-model-len = 2000
args = { kv_cache_dtype = "auto", max-num-seqs = 3 }
"""


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The reasoners that `serve` would load with these flags and files."""
    monkeypatch.chdir(tmp_path)
    reasoner_folder(tmp_path / "r")
    deployments = []
    monkeypatch.setattr(server, "serve", lambda settings: deployments.append(plan_deployment(settings, ())))

    def run(flags="", toml='reasoner = "r"\ngenerator = "none"', vision="", env=None):
        Path("cosmos-gateway.toml").write_text(toml)
        Path("vision.yaml").write_text(vision)
        result = CliRunner().invoke(cli, ["serve", *shlex.split(flags)], env=env, catch_exceptions=False)
        if result.exit_code:
            raise SettingsError(result.stderr)
        return deployments[-1].reasoners

    return run


def test_flags_are_taken_as_vllm_serve_takes_them(served):
    flags = """--kv_cache_dtype=fp8 --enforce-eager --no-enable-prefix-caching --seed -1 --max_model_len 8K
        --limit-mm-per-prompt '{"video": 1}' --limit-mm-per-prompt.image 2 --revision 1.10 --trust-remote-code False"""
    assert served(flags)[0].spec.arguments == {
        "kv_cache_dtype": "fp8",
        "enforce_eager": True,
        "enable_prefix_caching": False,
        "seed": -1,
        "max_model_len": 8192,
        "limit_mm_per_prompt": {"video": 1, "image": 2},
        "revision": "1.10",
        "trust_remote_code": False,
    }
    assert served()[0].spec.arguments == {}


def test_a_setting_with_no_flag_of_its_own_is_not_taken_for_the_engine_s(served):
    (plan,) = served("--max-frames 3 --max_request_bytes=1000")
    assert (plan.model.sampling.max_frames, plan.spec.arguments) == (3, {})


def test_a_listed_model_has_its_own_settings_on_top_of_the_shared_ones(served):
    limits = {"limit_mm_per_prompt": {"video": 1, "image": 2}}
    assert {plan.name: plan.spec.arguments for plan in served(toml=LISTED)} == {
        "r": limits | {"max_model_len": 1000, "kv_cache_dtype": "fp8"},
        "long": limits | {"max_model_len": 2000, "kv_cache_dtype": "auto", "max_num_seqs": 3},
    }


def test_flags_and_variables_go_on_top_of_the_file(served):
    variables = {"COSMOS_GATEWAY_REASONER_ARGS": '{"kv-cache-dtype": "fp8_e5m2"}'}
    (plan,) = served("--reasoner long --max-model-len 500 --limit-mm-per-prompt.video 9", LISTED, env=variables)
    assert plan.spec.arguments == {
        "max_model_len": 500,
        "max_num_seqs": 3,
        "kv_cache_dtype": "fp8_e5m2",
        "limit_mm_per_prompt": {"video": 9, "image": 2},
    }


def test_vision_flags_go_on_top_of_the_vision_config(served):
    vision = "nframes: 8\ntotal_pixels: 6_422_528\nmin_pixels: 4096\nvideo_end: null\n"
    assert served("--vision-config vision.yaml", vision=vision)[0].model.sampling == FrameSelection(
        num_frames=8, total_pixels=6422528, min_pixels=4096
    )
    (plan,) = served("--vision-config vision.yaml --fps 1 --vision-total-pixels 1024000", vision=vision)
    assert plan.model.sampling == FrameSelection(fps=1, total_pixels=1024000, min_pixels=4096)
    assert plan.spec.vision_tokens == 1000


def test_numbers_in_the_vision_config_are_read_as_people_mean_them(served):
    (plan,) = served("--vision-config vision.yaml", vision="video_start: 010\nvideo_end: 1:30\ntotal_pixels: 2e6")
    assert plan.model.sampling == FrameSelection(start=10, end=90, total_pixels=2_000_000)


def test_vllm_s_own_sampling_flags_take_effect(served):
    (plan,) = served("""--media-io-kwargs '{"video": {"num_frames": -1}}' --mm-processor-kwargs '{"fps": 2}'""")
    assert plan.model.sampling == FrameSelection(fps=2)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"flags": "--vision-config vision.yaml", "vision": "fsp: 2\ntotal_pixel: 1"}, "vision.yaml: fsp"),
        ({"flags": "--vision-config vision.yaml", "vision": "fps: 2\nfps: 3"}, "fps is set twice"),
        ({"flags": "--vision-config vision.yaml", "vision": "fps:2"}, "a space after the colon"),
        ({"flags": "--vision-config vision.yaml --vision-total-pixels 9", "vision": "min_pixels: 99"}, "disagree"),
        ({"flags": "--vision-config missing.yaml"}, "Cannot read .*missing.yaml"),
        ({"flags": "--chat-template vision.yaml"}, "not a Jinja"),
        ({"flags": "--gpu-memory-utilization 70"}, "gpu_memory_utilization"),
        ({"toml": "enforce_eager = true"}, r"\[reasoner_args\]"),
        ({"toml": LISTED.replace('name = "long"', "")}, "Give each its own `name`"),
        ({"toml": LISTED.replace("name =", "nmae =")}, r"reasoners\[1\].nmae.*'name'"),
        ({"toml": f'reasoner = "r"{LISTED}'}, "Both reasoner and reasoners"),
    ],
)
def test_a_mistake_names_the_cause(served, given, cause):
    with pytest.raises(SettingsError, match=cause):
        served(**given)

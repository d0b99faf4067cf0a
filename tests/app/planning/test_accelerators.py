"""vLLM-Omni's accelerators: their flags, their memory, what is refused, and what a job calls them."""

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.config.loading import load_settings
from app.config.settings import SettingsError
from app.planning.deployment import plan_deployment
from engines.base.errors import InvalidInput, OutOfMemory
from engines.generator.interface import approximations
from engines.memory.footprints import GIB
from tests.doubles.checkpoints import generator_folder
from tests.support.planning import EDGE, NANO, SUPER, plan
from tests.support.resolving import resolve_video, video, video_input

DISTILLED = {"_class_name": "FlowMatchEulerDiscreteScheduler", "fixed_step_sampler_config": {"t_list": [1, 0.5]}}


def deployment(gpus="8x80GiB", model=NANO, **arguments):
    return plan(gpus, reasoner="none", generator=model, generator_args=arguments)


def generator(*args, **arguments):
    return deployment(*args, **arguments).generators[0]


def freed(**arguments):
    """In GiB on a GPU: of weights, and of what the default video takes."""
    unguarded = {"reasoner": "none", "generator": NANO, "guardrails": "off"}
    before, after = (
        plan("8x80GiB", generator_args=given, **unguarded).generators[0].budget for given in ({}, arguments)
    )
    render = generator().model.demand.renders[0]
    return round((after.size - before.size) / GIB, 1), round((before.need(render) - after.need(render)) / GIB, 1)


@pytest.mark.parametrize("name", ["serve", "worker", "plan"])
def test_help_lists_them(name):
    text = CliRunner().invoke(cli, [name, "--help"], env={"COLUMNS": "200"}).stdout
    for flag in ("cache-backend", "quantization", "ulysses-degree", "enable-layerwise-offload", "vae-use-tiling"):
        assert f"--generator-{flag}" in text


def test_the_plan_names_them_and_none_is_on_by_default(command):
    base = f"--gpu 4x80GiB --reasoner none --generator {NANO}"
    assert "No accelerator is on" in command(base).stdout
    assert "No accelerator is on" in command(f"{base} --generator-vae-use-tiling false").stdout
    flags = "cfg-parallel-size=2", "ulysses_degree 2", "quantization fp8", "cache-backend sea_cache", "vae-use-tiling"
    text = command(" --generator-".join([base, *flags])).stdout
    for said in ("GPU 0+1+2+3", "CFG parallel x2, Ulysses x2.", "step_caching, fp8, vae_tiling.", "step cache takes"):
        assert said in text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"quantization": "fp8"}, (12.2, 0)),
        ({"quantization_config": {"method": "fp8"}}, (12.2, 0)),
        ({"diffusion_quantization_config": {"transformer": {"method": "fp8"}, "language_model": None}}, (6.1, 0)),
        ({"quantization": "none"}, (0, 0)),
        ({"tensor_parallel_size": 2}, (12.9, 2.2)),
        ({"ulysses_degree": 2}, (0, 2.5)),
        ({"usp": 2}, (0, 2.5)),
        ({"cfg_parallel_size": 2}, (0, 0)),
        ({"enable_layerwise_offload": True}, (23.0, 0)),
        ({"diffusion_offload_config": {"mode": "layer", "components": ["dit"]}}, (23.0, 0)),
        ({"cache_backend": "cache_dit"}, (0, -1.7)),
        ({"cache_backend": "cache_dit", "cfg_parallel_size": 2}, (0, -1.0)),
        ({"cache_backend": "sea_cache", "cache_config": {"sea_residual_order": 2}}, (0, -2.3)),
    ],
    ids=str,
)
def test_what_each_frees_on_a_gpu(arguments, expected):
    assert freed(**arguments) == expected


def test_every_spelling_of_a_degree_takes_its_gpus():
    assert generator(usp=2, ring=2, cfg_parallel_size=2).fit.workers == [tuple(range(8))]


def test_ulysses_makes_no_room_for_several_controls():
    def resolve(*names):
        controls = {name: video_input(2001, (832, 480)) for name in names}
        return resolve_video(split, controls=controls, num_frames=801, num_video_frames_per_chunk=801)[0]

    split = plan("8x42GiB", reasoner="none", generator=NANO, guardrails="off", generator_args={"usp": 8}).generators[0]
    assert resolve("depth").num_frames == 801
    with pytest.raises(InvalidInput, match="GPU memory"):
        resolve("depth", "seg")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cache_backend": "tea_cache"}, "Use cache_dit or sea_cache"),
        ({"cache_backend": True}, "cache_backend"),
        ({"tensor_parallel_size": 3}, "8 key-value heads. Use 1 or 2 or 4 or 8"),
        ({"ulysses_degree": 3}, "advanced_uaa"),
        ({"ulysses_degree": 4, "tensor_parallel_size": 4}, "the 2 key-value heads that"),
        ({"pipeline_parallel_size": 2}, "does not split Cosmos3"),
        ({"quantization": "awq"}, "while it loads"),
        ({"quantization_config": {"vae": {"method": "fp8"}}}, "names vae"),
        ({"quantization": "fp8", "quantization_config": "int8"}, "another name"),
        ({"diffusion_offload_config": {"mode": "module"}}, "Use enable-cpu-offload"),
        ({"diffusion_kv_cache_dtype": "fp8"}, "NPU"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused(arguments, cause):
    for model in (NANO, None):
        with pytest.raises(SettingsError, match=cause):
            deployment("16x80GiB", model, **arguments)


def test_a_distilled_checkpoint_refuses_cfg_parallelism_on_a_cpu_too(tmp_path):
    with pytest.raises(SettingsError, match="no guidance"):
        deployment((), generator_folder(tmp_path, scheduler=DISTILLED), cfg_parallel_size=2)


@pytest.mark.parametrize(
    ("arguments", "notice"),
    [
        ({"cache_config": {"sea_threshold": 0.1}}, "without a cache-backend"),
        ({"enable_cpu_offload": True, "enable_layerwise_offload": True}, "beside layerwise"),
        ({"cfg_parallel_size": 4}, "without work"),
        ({"num_gpus": 4, "ulysses_degree": 2}, "only 2 of its 4"),
        ({"vae_patch_parallel_size": 2}, "acts as 1"),
        ({"ring_degree": 2}, "divides its tokens"),
        ({"ulysses_degree": 3, "ulysses_mode": "advanced_uaa"}, None),
    ],
    ids=str,
)
def test_what_falls_short_earns_a_notice(arguments, notice):
    assert [notice in text for text in deployment(**arguments).notices] == [True] * bool(notice)


def test_a_refusal_offers_no_degree_that_would_be_refused(command):
    refusal = command(f"--gpu 16x48GiB --reasoner none --generator {SUPER} --generator-ulysses-degree 4").stderr
    assert "tensor-parallel-size 2" in refusal
    assert "tensor-parallel-size 4" not in refusal


def test_tiling_is_named_whoever_turned_it_on_if_the_frame_has_several_tiles():
    asked_for, after_a_failure = generator(vae_use_tiling=True).spec, generator().fallback(OutOfMemory("full"))[0]
    for spec in (asked_for, after_a_failure):
        assert [approximations(spec, video(size=size)[0]) for size in ("272x64", "256x256")] == [["vae_tiling"], []]


def test_the_plan_tiles_only_a_render_that_would_not_fit_whole():
    planned = plan("80GiB", generator=NANO).generators[0].spec
    assert [approximations(planned, video(num_frames=frames)[0]) for frames in (193, 401)] == [[], ["vae_tiling"]]
    assert not generator(vae_use_tiling=False).budget.is_tiled


def test_the_second_try_has_one_kind_of_offload():
    planned = generator("16GiB", EDGE)
    assert planned.spec.arguments == {"enable_cpu_offload": True}
    assert planned.fallback(OutOfMemory("full"))[0].arguments == {
        "vae_use_tiling": True,
        "enable_layerwise_offload": True,
    }


def test_the_less_obvious_ways_to_be_lossy_are_named(tmp_path):
    stored = {"quantization_config": {"quant_method": "modelopt", "quant_algo": "FP8"}}
    assert approximations(generator("80GiB", generator_folder(tmp_path, stored)).spec) == ["fp8"]
    assert approximations(generator(diffusion_attention_backend="sage_attn").spec) == ["approximate_attention"]
    flags = {"reasoner": "none", "generator": str(tmp_path)}
    settings = load_settings(flags, {"DIFFUSION_CACHE_BACKEND": "CACHE_DIT"})
    assert approximations(plan_deployment(settings, ()).generators[0].spec) == ["step_caching", "fp8"]

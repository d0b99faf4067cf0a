"""The plan for NVIDIA's published checkpoints, on GPUs that are not there."""

import random
from dataclasses import replace

import pytest

from app.config.loading import load_settings
from app.planning.deployment import plan_deployment
from app.planning.report import parse_gpus
from engines.base.errors import InvalidInput, OutOfMemory, StartFailed
from engines.base.hardware import Gpu
from engines.generator.engine_args import GeneratorArgs
from engines.generator.request import Shape
from engines.memory.footprints import GIB
from tests.doubles.checkpoints import generator_folder, reasoner_folder
from tests.support.planning import EDGE, NANO, SUPER, plan, published
from tests.support.resolving import resolve_video

REASON1, SMALL, LARGE = (f"nvidia/Cosmos-Reason{name}" for name in ("1-7B", "2-2B", "2-8B"))


@pytest.mark.parametrize(
    ("gpus", "models"),
    [
        ("16GiB", ["Reason2-2B"]),
        ("24GiB", ["Reason2-2B", "3-Edge"]),
        ("2x16GiB", ["Reason2-2B", "3-Edge"]),
        ("2x24GiB", ["Reason2-2B", "3-Edge"]),
        ("48GiB", ["Reason2-8B", "3-Edge"]),
        ("80GiB", ["Reason2-8B", "3-Nano"]),
        ("2x80GiB", ["Reason2-32B", "3-Nano"]),
        ("2x180GiB", ["Reason2-32B", "3-Super"]),
    ],
)
def test_the_defaults_are_the_largest_that_fit(gpus, models):
    deployment = plan(gpus)
    assert [name.removeprefix("nvidia/Cosmos").lstrip("-") for name in deployment.catalog.names] == models
    assert ["No default generator fits" in notice for notice in deployment.notices] == [True] * (2 - len(models))


def test_the_usual_default_names_reach_whichever_default_was_chosen():
    catalog = plan("48GiB", aliases=[f"mine={SMALL}"]).catalog
    assert catalog.resolve(SMALL, "reasoner") == catalog.resolve("mine", "reasoner") == LARGE
    assert catalog.resolve(NANO, "generator") == "nvidia/Cosmos3-Edge"
    assert plan("16GiB", aliases=["sora-2=generator"]).catalog.aliases_of(SMALL) == []
    assert plan("48GiB", reasoner=LARGE).catalog.aliases_of(LARGE) == []


def test_small_gpus_get_what_is_reported_to_work():
    small, reason1 = plan("16GiB").reasoners[0].spec, plan("24GiB", reasoner=REASON1).reasoners[0].spec
    assert (small.arguments["gpu_memory_utilization"], small.arguments["max_num_seqs"]) == (0.72, 32)
    assert (reason1.arguments["gpu_memory_utilization"], reason1.arguments["max_model_len"]) == (0.70, 2048)
    assert reason1.vision_tokens * 28**2 <= 2_000_000


def test_one_engine_on_a_roomy_gpu_keeps_vllm_s_defaults():
    deployment = plan("2x80GiB", reasoner=LARGE, generator=NANO)
    (reasoner,), (generator,) = deployment.reasoners, deployment.generators
    assert (reasoner.spec.arguments, reasoner.spec.vision_tokens, generator.spec.arguments) == ({}, None, {})
    assert (reasoner.spec.devices, generator.fit.workers) == (("GPU-0",), [(1,)])


def test_what_the_operator_sets_wins_also_in_the_second_try():
    given = {"gpu_memory_utilization": 0.95, "max_model_len": 3000}
    (reasoner,) = plan("24GiB", reasoner=REASON1, vision_total_pixels=784_000, **given).reasoners
    first, second = reasoner.spec, reasoner.fallback(OutOfMemory("full"))[0]
    assert (first.arguments, first.vision_tokens) == (given | {"max_num_seqs": 32}, 1000)
    assert (second.arguments, second.vision_tokens) == (given | {"max_num_seqs": 16}, 1000)


def test_the_second_try_lowers_the_share_only_if_the_gpu_was_full():
    (reasoner,) = plan("16GiB").reasoners
    assert reasoner.fallback(OutOfMemory("no cache", for_cache=True))[1] == (
        "--gpu-memory-utilization 0.72 --max-model-len 16384 --max-num-seqs 16 --vision-total-pixels 4194304"
    )
    assert reasoner.fallback(OutOfMemory("full"))[0].arguments["gpu_memory_utilization"] < 0.72


def test_memory_that_others_hold_is_not_planned_with():
    (reasoner,) = plan([Gpu("GPU-0", 80 * GIB, 12 * GIB)]).reasoners
    assert reasoner.name == SMALL
    assert reasoner.spec.arguments["gpu_memory_utilization"] * 80 < 11


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        ({}, [(1,), (2,), (3,), (4,)]),
        ({"generator_replicas": 2}, [(1,), (2,)]),
        ({"generator_devices": "0,3"}, [(0,), (3,)]),
        ({"generator_args": {"cfg-parallel-size": 2}}, [(1, 2), (3, 4)]),
    ],
)
def test_spare_gpus_get_workers(flags, workers):
    deployment = plan("5x80GiB", **flags)
    assert deployment.generators[0].fit.workers == workers
    assert deployment.reasoners[0].fit.devices[0] not in sum(workers, ())


def test_engines_on_one_gpu_never_take_more_than_is_free():
    draw = random.Random(0)
    for _ in range(100):
        total = draw.randint(12, 200) * GIB
        gpu = Gpu("GPU-0", total, int(total * draw.uniform(0.8, 1)))
        deployment = plan([gpu], guardrails=draw.choice(["on", "off"]))
        taken = deployment.reasoners[0].spec.arguments.get("gpu_memory_utilization", 0.92) * total
        for generator in deployment.generators:
            assert generator.budget.need(generator.model.demand.renders[0]) <= generator.budget.size
            resident = GeneratorArgs.of(generator.spec.arguments).resident_share
            taken += resident * generator.model.demand.footprint.transformer + generator.budget.size
        assert taken < gpu.free_bytes


def test_a_render_that_the_plan_has_no_room_for_is_refused_unless_the_operator_says_otherwise():
    def resolve(seconds, **flags):
        return resolve_video(plan("80GiB", **flags).generators[0], seconds=seconds)[0]

    assert resolve(8).num_frames == 193
    with pytest.raises(InvalidInput, match=r"room for \d+ frames"):
        resolve(30)
    assert resolve(30, max_render_pixels=1280 * 720 * 721).num_frames == 721


def test_a_fine_tune_is_sized_by_its_own_files(tmp_path):
    folder = reasoner_folder(tmp_path / "Cosmos-Reason2-2B")
    assert plan("24GiB", reasoner=folder).reasoners
    with (tmp_path / folder / "model.safetensors").open("wb") as weights:
        weights.truncate(30 * GIB)
    with pytest.raises(StartFailed, match=r"30\.0 GiB of weights"):
        plan("24GiB", reasoner=folder)
    assert "memory check is off" in plan("24GiB", reasoner=folder, memory_check="off").notices[-1]


def test_the_command_prints_an_estimate_with_its_reasons(command):
    result = command("--gpu 16GiB 80GB --reasoner nvidia/Cosmos-Reason2-2B --max_num_seqs=8")
    assert result.exit_code == 0
    for said in ("It is an estimate", "(Qwen3-VL) on GPU 0", "1 worker on GPU 1", "GiB of KV cache", "guardrails"):
        assert said in result.stdout
    assert "--max-num-seqs" not in result.stdout


@pytest.mark.parametrize(
    "flags",
    [
        f"--gpu 16GiB --reasoner {REASON1}",
        f"--gpu 12GiB --generator {NANO}",
        f"--gpu 4x24GiB --generator {SUPER}",
        f"--gpu 32GiB --reasoner {LARGE} --generator {NANO}",
    ],
)
def test_every_option_that_a_refusal_offers_fits(command, flags):
    refusal = command(flags)
    options = [line.replace(", with", "") for line in refusal.stderr.splitlines() if line.startswith("  --")]
    assert (refusal.exit_code, bool(options)) == (1, True)
    assert [command(f"{flags} {option}").exit_code for option in options] == [0] * len(options)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--gpu 24GiB"),
        ("--gpu big", "Write 24GiB"),
        ("--gpu 24GiB --reasoner-devices 1", "the last one is 0"),
        ("--gpu 80GiB -tp 2", "split over 2 GPUs"),
        ("--gpu 80GiB --tensor-parallel-size two", "tensor_parallel_size"),
        ("--gpu 80GiB --generator none --generator-vae-use-tiling", "no generator to take it"),
    ],
)
def test_a_mistake_names_the_cause(command, flags, cause):
    result = command(flags)
    assert result.exit_code != 0
    assert cause in result.stderr


@pytest.mark.parametrize("flags", [{"max_model_len": 131072}, {"gpu_memory_utilization": 0.3}])
def test_a_cramped_reasoner_does_not_cost_the_other_gpu_its_generator(flags):
    assert plan("2x24GiB", **flags).generators[0].name == "nvidia/Cosmos3-Edge"


def test_the_second_try_still_holds_the_weights():
    (reasoner,) = plan("24GiB", reasoner=REASON1).reasoners
    assert 16 / 24 < reasoner.fallback(OutOfMemory("full"))[0].arguments["gpu_memory_utilization"] <= 0.7


def test_the_context_fits_a_cache_of_the_operator_s_size():
    (reasoner,) = plan("24GiB", reasoner_args={"kv-cache-memory-bytes": "1G"}).reasoners
    assert 0.9 * GIB < reasoner.spec.arguments["max_model_len"] * reasoner.model.demand.footprint.kv_per_token < GIB


def test_a_reasoner_on_two_gpus_gets_no_expandable_segments():
    assert not plan("2x24GiB", reasoner=LARGE, reasoner_args={"tensor-parallel-size": 2}).is_tight


@pytest.mark.parametrize("gpus", ["22.5GiB", "24GiB", "48GiB", "80GiB", "2x16GiB", "48GiB,16GiB", "2x80GiB"])
def test_naming_the_default_models_changes_nothing(gpus):
    def specs(deployment):
        return [(served.spec, served.fit) for served in (*deployment.reasoners, *deployment.generators)]

    default = plan(gpus)
    names = {"reasoner": default.reasoners[0].name, "generator": default.generators[0].name}
    for named in (names, {"reasoner": names["reasoner"]}, {"generator": names["generator"]}):
        assert specs(plan(gpus, **named)) == specs(default)


def test_a_checkpoint_s_own_files_give_it_the_footprint_of_its_published_shape(tmp_path):
    expected = plan("80GiB").generators[0].model
    folder = generator_folder(tmp_path, expected.checkpoint.config("transformer/config.json"))
    (tmp_path / "transformer/diffusion_pytorch_model.safetensors.index.json").write_text(
        '{"metadata": {"total_size": 3e10}}'
    )
    assert plan("80GiB", generator=folder).generators[0].model.demand.footprint == expected.demand.footprint


def test_on_24_gib_the_reasoner_gives_up_nothing_and_the_default_video_is_lossless():
    alone, both = plan("24GiB", generator="none"), plan("24GiB")
    for deployment in (alone, both):
        spec = deployment.reasoners[0].spec
        assert (spec.arguments["max_model_len"], spec.vision_tokens) == (32768, 8192)
    (generator,) = both.generators
    assert not generator.spec.must_tile(resolve_video(generator)[0])
    assert "a step on PCIe 4.0" in generator.fit.reasons[-1]


@pytest.mark.parametrize(
    ("gpus", "generator", "size", "frames"),
    [("16GiB", EDGE, (832, 480), 238), ("24GiB", EDGE, (832, 480), 247), ("80GiB", NANO, (1280, 720), 312)],
)
def test_a_named_generator_takes_the_longest_video_that_the_last_release_took(gpus, generator, size, frames):
    assert plan(gpus, generator=generator).generators[0].budget.most_frames(*size) >= frames


def test_a_default_generator_does_not_cut_a_roomy_reasoner_s_context():
    deployment = plan("32GiB", reasoner=LARGE)
    assert (deployment.reasoners[0].spec.arguments, deployment.generators) == ({}, [])
    assert plan("32GiB", reasoner=LARGE, generator=EDGE).generators


def test_what_is_said_to_make_room_on_16_gib_does():
    assert plan("16GiB").notices[0].endswith("It would fit with --max-model-len 8192, or with --reasoner none.")
    assert (
        plan("16GiB", max_model_len=8192).generators[0].name
        == plan("16GiB", reasoner="none").generators[0].name
        == EDGE
    )


@pytest.mark.parametrize(
    ("gpus", "flags"),
    [
        ("80GiB,24GiB", {}),
        ("16GiB,80GiB", {}),
        ("48GiB,16GiB", {}),
        ("80GiB,24GiB", {"reasoner": LARGE, "generator": NANO}),
    ],
)
def test_no_gpu_idles_while_two_engines_share_another(gpus, flags):
    deployment = plan(gpus, **flags)
    assert sorted([deployment.reasoners[0].fit.devices, *deployment.generators[0].fit.workers]) == [(0,), (1,)]


@pytest.mark.parametrize("gpus", ["24GiB,8GiB", "48GiB,8GiB", "80GiB,10GiB", "16GiB,12GiB"])
def test_a_small_second_gpu_costs_the_reasoner_nothing(gpus):
    (alone,), (reasoner,) = (plan(listed).reasoners for listed in (gpus.partition(",")[0], gpus))
    assert (reasoner.name, reasoner.spec.arguments["max_model_len"]) == (alone.name, 32768)


def on_a_host(gib, gpus, **flags):
    return plan_deployment(load_settings(flags, {}), parse_gpus([gpus]), published, gib * GIB)


def test_the_operator_s_offload_picks_no_default_that_the_host_cannot_hold():
    assert on_a_host(64, "80GiB", generator_args={"enable_layerwise_offload": True}).generators[0].name == NANO


@pytest.mark.parametrize(("host", "arguments"), [(14, {}), (64, {"vae_use_tiling": True})])
def test_a_named_generator_with_no_offload_keeps_room_for_long_videos(host, arguments):
    deployment = on_a_host(host, "24GiB", generator=EDGE, generator_args=arguments)
    assert len(deployment.reasoners) == 1
    assert deployment.generators[0].budget.most_frames(832, 480) >= 235


@pytest.mark.parametrize(("gpus", "generator"), [("20GiB", EDGE), ("45GiB", NANO)])
def test_offload_brings_no_default_reasoner_onto_a_named_generator_s_gpu(gpus, generator):
    deployment = plan(gpus, generator=generator)
    assert deployment.reasoners == []
    assert f"It would take room that {generator} needs" in deployment.notices[0]


def test_offload_that_the_operator_rules_out_is_not_planned():
    given = {"enable_cpu_offload": False, "enable_layerwise_offload": False}
    assert plan("24GiB", generator_args=given).generators[0].spec.arguments == given


def test_a_spare_gpu_gets_no_worker_that_the_host_has_no_memory_for():
    counts = [len(on_a_host(size, "4x24GiB").generators[0].fit.workers) for size in (64, 26)]
    assert counts == [3, 2]


@pytest.mark.parametrize(
    ("capability", "given", "backend"),
    [
        ((10, 3), {}, "TRITON_ATTN"),
        ((10, 0), {"attention_backend": "FLASHINFER"}, "FLASHINFER"),
        ((10, 0), {"attention_config": {"backend": "FLASH_ATTN"}}, None),
        ((8, 9), {"kv_cache_dtype": "fp8"}, "TRITON_ATTN"),
        ((9, 0), {"kv_cache_dtype": "fp8"}, None),
        ((12, 0), {}, None),
    ],
)
def test_attention_needs_no_nvcc_unless_the_operator_chooses_it(capability, given, backend):
    gpu = Gpu("GPU-0", 80 * GIB, 80 * GIB, capability=capability)
    assert plan([gpu], reasoner_args=given).reasoners[0].spec.arguments.get("attention_backend") == backend


@pytest.mark.parametrize(
    ("arguments", "render", "published_gib", "planned_gib"),
    [
        ({}, (1280, 720, 189), 48854 / 1024, 48.7),
        ({"quantization": "fp8"}, (1280, 720, 189), 34098 / 1024, 36.5),
        ({"vae_use_tiling": True}, (1280, 720, 189), 36, 36.7),
        ({"enable_cpu_offload": True}, (512, 512, 1), 19931 / 1024, 19.9),
        ({"enable_cpu_offload": True}, (512, 512, 33), 23241 / 1024, 22.8),
    ],
    ids=str,
)
def test_the_estimate_is_a_little_above_each_published_peak(arguments, render, published_gib, planned_gib):
    deployment = plan("80GiB", reasoner="none", generator=NANO, guardrails="off", generator_args=arguments)
    demand = replace(deployment.generators[0].model.demand, renders=(Shape(*render),))
    assert published_gib < round(demand.minimum(deployment.gpus[0]) / GIB, 1) == planned_gib

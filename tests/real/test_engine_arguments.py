"""An operator's arguments, checked by the engines' own parsers."""

import subprocess
from contextlib import suppress
from itertools import product

import pytest

from engines.base.errors import OutOfMemory, StartFailed
from engines.base.hardware import Gpu
from tests.doubles.nvidia_smi import GPUS
from tests.real import adapters
from tests.support.gateway import COMMAND
from tests.support.planning import EDGE, NANO, plan

CASES = [
    ("reasoner", {"kv_cache_dtype": "fp8", "enable_prefix_caching": False, "limit_mm_per_prompt": {"video": 1}}, None),
    ("reasoner", {"tool_call_parser": "hermes", "max_num_batched_tokens": "4k"}, None),
    ("reasoner", {"kv_cache_dtyp": "fp8"}, "Did you mean kv-cache-dtype?"),
    ("reasoner", {"kv_cache_dtype": "fp3"}, "invalid choice"),
    ("reasoner", {"enforce_eager": 3}, "is a switch"),
    ("reasoner", {"seed": True}, "needs a value"),
    ("reasoner", {"api_key": "x"}, "vLLM's own HTTP server"),
    ("reasoner", {"served_model_name": "x"}, "Use --alias"),
    ("reasoner", {"chat_template": "{% if %}"}, "mistake on line 1"),
    (
        "generator",
        {"vae_use_tiling": True, "cache_backend": "cache_dit", "ulysses_degree": 2, "quantization": "fp8"},
        None,
    ),
    ("generator", {"enable_layerwise_offload": True, "enable_cpu_offload": True, "tensor_parallel_size": 2}, None),
    ("generator", {"cache_backend": "sea_cache", "cache_config": {"sea_threshold": 0.1}, "usp": 2}, None),
    ("generator", {"cache_config": {"sea_treshold": 0.1}}, "sea_threshold"),
    ("generator", {"use_hsdp": True, "tensor_parallel_size": 2}, "not compatible with TP"),
    ("generator", {"allgather_degree": 2, "ulysses_degree": 2}, "mutually exclusive"),
    ("generator", {"diffusion_offload_config": {"mode": "layer"}}, "requires 'components'"),
    ("generator", {"vae_tiling": True}, "Did you mean vae-use-tiling?"),
    ("generator", {"ulysses_degree": "two"}, "invalid int"),
    ("generator", {"model_config": {"guardrails": False}}, "Use --guardrails"),
    ("generator", {"custom_pipeline_args": {}}, "would replace the pipeline"),
]


def planned_cases():
    """All that the plan fills in on each GPU, for default and named models, in the first try and the second."""
    cases = {}
    named = [
        {},
        {"generator": EDGE},
        {"generator": NANO},
        {"reasoner": "none"},
        {"reasoner_args": {"kv_cache_dtype": "fp8"}},
    ]
    gpus = [
        (name, total * 2**20, free * 2**20, capability)
        for name, total, free, capability in GPUS.values()
        if isinstance(total, int)
    ]
    gpus += [("A MIG slice", 19968 * 2**20, 19955 * 2**20, "8.0"), ("16 GiB", 2**34, 2**34, "8.9")]
    for (name, total, free, capability), flags in product(gpus, named):
        with suppress(StartFailed):
            deployment = plan([Gpu("GPU-0", total, free, name, tuple(map(int, capability.split("."))))], **flags)
            for role, plans in (("reasoner", deployment.reasoners), ("generator", deployment.generators)):
                specs = [spec for served in plans for spec in (served.spec, served.fallback(OutOfMemory("full"))[0])]
                cases |= {str(spec.arguments): (role, spec.arguments, None) for spec in specs}
    return list(cases.values())


PLANNED = planned_cases()


@pytest.fixture(scope="module")
def verdicts(forked):
    return forked.call(adapters.refusals, [(role, arguments) for role, arguments, _ in CASES + PLANNED])


@pytest.mark.parametrize("case", range(len(CASES)), ids=[str(arguments) for _, arguments, _ in CASES])
def test_an_argument_is_taken_or_refused_with_the_cause(verdicts, case):
    cause = CASES[case][2]
    assert cause in verdicts[case] if cause else verdicts[case] is None


def test_the_engines_take_every_argument_that_the_plan_fills_in(verdicts):
    filled = {name for _, arguments, _ in PLANNED for name in arguments}
    assert filled >= {"attention_backend", "kv_cache_memory_bytes", "enable_cpu_offload", "enable_layerwise_offload"}
    assert verdicts[len(CASES) :] == [None] * len(PLANNED)


def test_a_cpu_that_only_emulates_bfloat16_gets_float32(forked):
    emulating, native = {"avx512_f": True, "avx512_bf16": False}, {"amx_bf16": True}
    assert forked.call(adapters.dtypes_on_cpus, emulating, native) == ["float32", "auto"]


def test_a_long_prompt_leaves_room_in_a_step_unless_the_operator_s_flags_rule_that_out(forked):
    cases = [
        ({}, 1792),
        ({"max_model_len": "8k", "scheduling_policy": "fcfs"}, 1792),
        ({"long_prefill_token_threshold": 0}, 0),
        ({"long_prefill_token_threshold": 512}, 512),
        ({"max_model_len": 1024}, 0),
        ({"enable_chunked_prefill": False}, 0),
        ({"disable_chunked_mm_input": True}, 0),
    ]
    flags, chunks = zip(*cases, strict=True)
    assert forked.call(adapters.prefill_chunks, *flags) == list(chunks)


def test_a_misspelt_flag_stops_the_server_before_it_listens(tmp_path):
    command = [*COMMAND, "serve", "--demo", "--port", "0", "--data-dir", tmp_path, "--max-modle-len", "5"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 2
    assert "Did you mean max-model-len?" in ran.stderr
    assert "Listening" not in ran.stderr

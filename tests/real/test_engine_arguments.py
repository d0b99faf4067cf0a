"""An operator's arguments, checked by the engines' own parsers."""

import json
import subprocess
import sys

import pytest

from tests.support.gateway import COMMAND, ROOT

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
CHECK_ALL = """
import json, sys
from engines.errors import BadArgument
from engines.generator.omni_arguments import check as generator
from engines.reasoner.vllm_arguments import check as reasoner

def verdict(role, arguments, _):
    try:
        globals()[role](arguments)
    except BadArgument as error:
        return str(error)

print(json.dumps([verdict(*case) for case in json.load(sys.stdin)]))
"""


@pytest.fixture(scope="module")
def verdicts():
    output = subprocess.check_output([sys.executable, "-c", CHECK_ALL], input=json.dumps(CASES), text=True, cwd=ROOT)
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize("case", range(len(CASES)), ids=[str(arguments) for _, arguments, _ in CASES])
def test_an_argument_is_taken_or_refused_with_the_cause(verdicts, case):
    cause = CASES[case][2]
    assert cause in verdicts[case] if cause else verdicts[case] is None


def test_a_misspelt_flag_stops_the_server_before_it_listens(tmp_path):
    command = [*COMMAND, "serve", "--demo", "--port", "0", "--data-dir", tmp_path, "--max-modle-len", "5"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 2
    assert "Did you mean max-model-len?" in ran.stderr
    assert "Listening" not in ran.stderr

"""`doctor` and `plan`, against nvidia-smi's output for GPUs that are not there and a hub on loopback."""

import os
import re
import shlex
import socket
from dataclasses import replace

import huggingface_hub
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from engines.base import hardware
from engines.base.hardware import Hardware, HostMemory
from engines.memory.footprints import GIB
from tests.doubles import nvidia_smi
from tests.doubles.hub import GUARDRAIL
from tests.support.planning import EDGE, NANO, on_machine

SMALL = "nvidia/Cosmos-Reason2-2B"


@pytest.fixture
def run(hub, tmp_path):
    path = os.environ["PATH"]
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)

    def invoke(line, *gpus, ram=512, shm=64, lacks=("cuda_compat",), build="cuda", **smi):
        os.environ["PATH"] = path
        os.environ["PATH"] = nvidia_smi.listing(tmp_path, *gpus, **smi) if gpus else nvidia_smi.broken(tmp_path)
        memory = HostMemory(ram * GIB, ram * GIB, int(shm * GIB))
        hardware = replace(Hardware.detect(), build=build, memory=memory, lacks=frozenset(lacks))
        command, *flags = shlex.split(line)
        arguments = [command, "--port", "0", "--data-dir", "data", *flags]
        with on_machine(hardware):
            return CliRunner().invoke(cli, arguments, catch_exceptions=False)

    return invoke


def blocked(result):
    topics = re.findall(r"(?m)^BLOCKS +(\w+(?: [a-z]+)?) ", result.stdout)
    assert result.exit_code == bool(topics), result.output
    return topics


@pytest.mark.parametrize(
    ("gpu", "models", "said"),
    [
        ("T4", ["Reason2-2B"], "needs a GPU with bfloat16"),
        ("L4", ["Reason2-2B", "3-Edge"], "--generator-enable-layerwise-offload"),
        ("RTX 4090", ["Reason2-2B", "3-Edge"], "room for 13"),
        ("A100", ["Reason2-2B", "3-Edge"], "No accelerator is on"),
        ("A100 80GB", ["Reason2-8B", "3-Nano"], "No accelerator is on"),
        ("A100 MIG", ["Reason2-2B", "3-Edge"], "MIG 2g.20gb, 19.5 GiB"),
        ("H100", ["Reason2-8B", "3-Nano"], "No accelerator is on"),
        ("B200", ["Reason2-8B", "3-Super"], "--attention-backend TRITON_ATTN"),
    ],
)
def test_the_default_start_on_each_gpu(run, gpu, models, said):
    for result in (run("doctor", gpu), run("plan", gpu)):
        assert blocked(result) == []
        assert re.findall(r"(?m)^(?:Reasoner|Generator) nvidia/Cosmos-?([\w-]+)", result.stdout) == models
        assert said in result.stdout
        assert "--max-model-len 32768" in result.stdout
        assert ("TRITON_ATTN" in result.stdout) == (gpu == "B200")


def test_every_obstacle_is_listed_in_one_go_with_what_mends_it(run, hub, tmp_path):
    hub.gated |= {SMALL, GUARDRAIL}
    hub.sizes[NANO] = 10**15
    (tmp_path / "data").write_text("a file")
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = f"--reasoner {SMALL} --generator {NANO} --generator-cfg-parallel-size 2 --port {taken.getsockname()[1]}"
        flags += f" --database-url postgresql://cosmos:not-for-the-log@127.0.0.1:{closed.getsockname()[1]}/cosmos"
        machine = {
            "driver": "535.129.03",
            "ram": 8,
            "shm": 1 / 16,
            "lacks": ("cuda_compat", "compiler", "python_headers"),
        }
        result, start = (run(f"{command} {flags}", "H100", "H100", **machine) for command in ("doctor", "serve"))

    remedies = [
        ("Driver", "apt-get install nvidia-driver-580"),
        ("Compiler", "apt-get install gcc"),
        ("Compiler", "-dev`"),
        ("Model", f"https://huggingface.co/{SMALL}"),
        ("Guardrails", "--guardrails off"),
        ("Disk", "export HF_HOME="),
        ("Host memory", "for the guardrails"),
        ("Shared memory", "--shm-size="),
        ("Port", "Pass another --host or --port"),
        ("Data folder", "--data-dir"),
        ("Database", "--database-url"),
    ]
    assert blocked(result) == [topic for topic, _ in remedies]
    assert start.exit_code == 1
    for topic, remedy in remedies:
        assert re.search(f"(?m)^BLOCKS +{topic} .*{re.escape(remedy)}", result.stdout)
        assert remedy in start.stderr
    assert "not-for-the-log" not in result.output + start.output
    assert not list(tmp_path.glob("cache/**/*.safetensors"))


def test_a_driver_is_held_against_cuda_13_unless_something_stands_in_for_it(run):
    assert blocked(run("doctor", "T4", driver="470.57.02")) == ["Driver"]
    assert blocked(run("doctor", "H100", driver="535.129.03", lacks=())) == []


def test_a_gpu_that_the_build_does_not_support_blocks_or_is_left_idle(run):
    assert blocked(run("doctor", "V100")) == ["GPU", "Plan"]
    mixed = run("doctor", "V100", "A100")
    assert (blocked(mixed), mixed.stdout.count("on GPU 1")) == ([], 2)
    assert "with bfloat16" in run(f"plan --generator {EDGE}", "T4").stderr


def test_a_failing_nvidia_smi_is_quoted_and_the_gated_default_is_found_all_the_same(run, hub):
    hub.gated.add(SMALL)
    result = run("doctor")
    assert blocked(result) == ["GPU", "Engines", "Model"]
    assert re.search(f"{nvidia_smi.MISMATCH}.*sudo reboot", result.stdout)


def test_before_the_install_only_the_missing_engines_are_no_obstacle(run):
    assert blocked(run("doctor", "L4", build=None)) == ["Engines"]
    before = run("doctor --installing cuda", "L4", build=None, driver="550.54.15")
    assert blocked(before) == ["Driver"]
    assert "10.0 GB in" in before.stdout
    assert "10.0 GB in" not in run("doctor --installing cuda", "L4").stdout


@pytest.mark.parametrize("obstacle", ["generator", "guardrails", "disk", "memory"])
def test_what_stands_only_in_a_default_generator_s_way_leaves_it_out(run, hub, obstacle):
    hub.gated |= {"generator": {EDGE}, "guardrails": {GUARDRAIL}}.get(obstacle, set())
    hub.sizes |= {EDGE: 10**15} if obstacle == "disk" else {}
    ram = 8 if obstacle == "memory" else 64
    result = run("doctor", "A100", ram=ram)
    assert blocked(result) == []
    assert f"The default generator, {EDGE}, is left out" in result.stdout
    assert re.findall(r"(?m)^(?:Reasoner|Generator) (\S+)", result.stdout) == [SMALL]
    assert blocked(run(f"doctor --generator {EDGE}", "A100", ram=ram))


def test_offload_is_planned_only_into_host_memory_that_is_there(run):
    result = run("doctor", "L4", ram=15)
    assert blocked(result) == []
    assert re.search(r"with offload, but the host has 15.0 GiB.*offloaded weights.*--guardrails off", result.stdout)
    assert "Generator nvidia" in run("doctor --guardrails off", "L4", ram=15).stdout


def test_only_the_files_that_the_engines_read_and_the_cache_lacks_are_counted(run):
    assert "download 10 MB" in run("doctor", "L4").stdout
    huggingface_hub.snapshot_download(EDGE)
    assert "download 6 MB" in run("doctor", "L4").stdout


def fill_the_cache():
    for name in (SMALL, EDGE, "Qwen/Qwen3Guard-Gen-0.6B"):
        huggingface_hub.snapshot_download(name)
    huggingface_hub.snapshot_download(GUARDRAIL, allow_patterns=["blocklist/*", "face_blur_filter/*"])


def test_a_cache_that_the_engines_can_load_is_enough_with_no_hub_or_no_token(run, hub, monkeypatch, tmp_path):
    fill_the_cache()
    hub.gated |= hub.repositories.keys()
    line = f"doctor --reasoner {SMALL} --generator {EDGE}"
    assert blocked(run(line, "L4")) == []
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert blocked(run(line, "L4")) == []

    next(tmp_path.glob("cache/*Edge/snapshots/*/vae/a.safetensors")).unlink()
    incomplete = run(line, "L4")
    assert blocked(incomplete) == ["Model"]
    assert f"hf download {EDGE}" in incomplete.stdout


def test_a_look_at_a_newer_commit_leaves_the_cache_usable_offline(run, hub, monkeypatch):
    fill_the_cache()
    hub.commit = "1" * 40
    line = f"doctor --reasoner {SMALL} --generator {EDGE}"
    assert blocked(run(line, "L4")) == []
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert blocked(run(line, "L4")) == []


def test_a_read_only_cache_blocks_only_if_it_lacks_weights(run, hub, monkeypatch, tmp_path):
    # Tests may run as root, whom no mode keeps out.
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: "models--" not in str(path) and access(path, mode))
    line = f"doctor --reasoner none --generator {EDGE} --guardrails off"
    empty = run(line, "L4")
    assert blocked(empty) == ["Model"]
    assert re.search("cannot be written.*HF_HOME", empty.stdout)

    fill_the_cache()
    hub.repositories[EDGE]["assets/example.mp4"] = b"no engine reads this"
    hub.commit = "1" * 40
    assert "Nothing is left to download" in run(line, "L4").stdout


def test_a_cache_with_only_edge_s_reasoner_starts_without_the_default_generator(run, hub, monkeypatch):
    hub.repositories[EDGE]["config.json"] = hub.repositories[SMALL]["config.json"]
    hub.repositories[EDGE]["model.safetensors"] = b"weights"
    huggingface_hub.snapshot_download(EDGE, allow_patterns=["config.json", "model.safetensors"])
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    result = run(f"doctor --reasoner {EDGE}", "A100")
    assert blocked(result) == []
    assert f"The default generator, {EDGE}, is left out" in result.stdout


def test_each_named_model_that_cannot_be_had_is_listed_once(run):
    assert blocked(run("doctor --reasoner acme/typo --generator acme/missing --guardrails off", "L4")) == ["Model"] * 2


def test_the_tools_are_looked_for_where_triton_looks(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "sh")
    monkeypatch.setenv("VLLM_ENABLE_CUDA_COMPATIBILITY", "1")
    monkeypatch.setattr(hardware.sysconfig, "get_path", lambda *_: tmp_path)
    assert hardware.missing_tools() - {"libnuma"} == {"python_headers"}
    monkeypatch.setenv("CC", "no-such-compiler")
    (tmp_path / "Python.h").touch()
    assert hardware.missing_tools() - {"libnuma"} == {"compiler"}

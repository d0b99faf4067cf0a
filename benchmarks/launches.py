"""The command of each server. Whatever bears on an engine's speed is given to both sides from one place."""

import os
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from app.config.settings import DEMO_GENERATOR
from app.planning.catalog import Role
from benchmarks.options import FOLDER, ROOT, Options
from benchmarks.processes import Launch

MODELS, VIDEOS = FOLDER / "models", FOLDER / "videos"
GATEWAY = [str(Path(sys.executable).with_name("cosmos-gateway")), "serve"]
ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "benchmarks" / "hook")]),
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "VLLM_OMNI_SERVER_STORAGE__PATH": str(FOLDER / "omni-storage"),
}
ON_A_CPU = {
    "OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))),
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "TORCH_COMPILE_DISABLE": "1",
}
ON_A_GPU = {"VLLM_USE_FLASHINFER_SAMPLER": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
# A sixth of the default, so that a render of a tiny model saves several times.
CHECKPOINT_SECONDS = 5
EAGER_FLOAT32 = ["--enforce-eager", "--dtype", "float32"]
# The plugins that stock may load. Of ours that is only the CPU platform, which stands back on a GPU.
OMNI_PLUGINS = {"VLLM_PLUGINS": "vllm_omni_register_models,cosmos_gateway_cpu"}
NO_PLUGINS = {"VLLM_PLUGINS": ""}
BUILD_GENERATOR = (
    "import pathlib, sys, engines.cpu.tiny_cosmos3 as tiny; tiny.build_if_missing(pathlib.Path(sys.argv[1]))"
)


@dataclass(frozen=True)
class Launches:
    options: Options
    on_gpu: bool

    def model(self, role: Role) -> str:
        if role == "reasoner":
            return self.options.reasoner or _built(MODELS / "tiny-reason2", "-m", "tests.real.tiny_reasoners", MODELS)
        folder = MODELS / "tiny-cosmos3"
        return self.options.generator or _built(folder, "-c", BUILD_GENERATOR, folder)

    def stock(self, role: Role, roles: Collection[Role]) -> Launch:
        command = [sys.executable, "-m"]
        if role == "reasoner":
            command += ["vllm.entrypoints.openai.api_server", "--model", self.model(role), *self._reasoning(roles)]
            return Launch("stock-vllm", command, self._env | NO_PLUGINS)
        command += ["vllm_omni.entrypoints.cli.main", "serve", self.model(role), "--omni", "--no-guardrails"]
        command += ["--model-class-name", "Cosmos3OmniDiffusersPipeline"]
        command += ["--init-timeout", "3600", "--stage-init-timeout", "3600", *self._generating]
        return Launch("stock-omni", command, self._env | OMNI_PLUGINS)

    def gateway(self, roles: Collection[Role], data_dir: Path) -> Launch:
        command = [*GATEWAY, "--data-dir", str(data_dir), "--guardrails", "off"]
        for role in ("reasoner", "generator"):
            command += [f"--{role}", self.model(role) if role in roles else "none"]
        if "reasoner" in roles:
            command += self._reasoning(roles)
        if "generator" in roles:
            command += ["--generator-replicas", "1", "--checkpoint-seconds", str(CHECKPOINT_SECONDS)]
            command += [f"--generator-{word[2:]}" if word.startswith("--") else word for word in self._generating]
        return Launch("gateway", command, self._env, "/v1/health/ready")

    @property
    def _env(self) -> dict[str, str]:
        tuning = ON_A_GPU if self.on_gpu else ON_A_CPU
        return ENVIRONMENT | {name: os.environ.get(name, value) for name, value in tuning.items()}

    @property
    def _generating(self) -> list[str]:
        return [*([] if self.on_gpu else EAGER_FLOAT32), *self.options.generator_flags]

    def _reasoning(self, roles: Collection[Role]) -> list[str]:
        flags = {"--max-model-len": "8192", "--max-num-batched-tokens": "8192", "--max-num-seqs": "16"}
        if self.on_gpu:
            engines = len(roles) * (1 if self.options.in_turn else 2)
            flags["--gpu-memory-utilization"] = f"{0.8 / engines:.2f}"
        else:
            flags |= {"--distributed-executor-backend": "uni", "--dtype": "float32"}
        given = {word.partition("=")[0] for word in self.options.reasoner_flags}
        words = [word for pair in flags.items() if pair[0] not in given for word in pair]
        words += ["--enable-prompt-tokens-details", "--allowed-local-media-path", str(VIDEOS)]
        return [*words, *([] if self.on_gpu else ["--enforce-eager"]), *self.options.reasoner_flags]


def gateway_without_engines(name: str, data_dir: Path, *flags: str) -> Launch:
    """It takes jobs, and leaves them to workers that never come."""
    command = [*GATEWAY, "--data-dir", str(data_dir), "--reasoner", "none", "--generator", DEMO_GENERATOR]
    return Launch(name, [*command, "--generator-replicas", "0", "--guardrails", "off", *flags], ENVIRONMENT)


def gateway_with_a_double(name: str, folder: Path) -> Launch:
    """Its generator is the tests' double, which paints a flat colour at once."""
    make = "import pathlib, sys, tests.doubles.checkpoints as it; it.generator_folder(pathlib.Path(sys.argv[1]))"
    generator = _built(folder / "generator", "-c", make, folder / "generator")
    command = [sys.executable, "-m", "tests.doubles.gateway", "serve", "--data-dir", str(folder / "data")]
    command += ["--reasoner", "none", "--generator", generator, "--generator-replicas", "1", "--guardrails", "off"]
    return Launch(name, command, ENVIRONMENT | {"PYTHONPATH": str(ROOT)}, "/v1/health/ready")


def _built(checkpoint: Path, *arguments: str | Path) -> str:
    done = checkpoint.with_suffix(".built")
    if not done.exists():
        subprocess.run([sys.executable, *arguments], env=os.environ | ENVIRONMENT, cwd=ROOT, check=True)
        done.touch()
    return str(checkpoint)

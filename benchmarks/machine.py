"""What the figures were measured on."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.options import ROOT, Options
from engines.base.hardware import Hardware


def describe(hardware: Hardware, options: Options) -> dict[str, str]:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gpus = _output("nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader") if hardware.on_gpu else ""
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    return {
        "Hardware": f"{cores} cores of {named[1] if named else platform.machine()}, {memory:.0f} GiB, "
        + (gpus.replace("\n", "; ") or "no GPU"),
        "Load before the run": f"{os.getloadavg()[0]:.1f}",
        "Software": f"commit {_output('git', 'describe', '--always', '--dirty') or 'unknown'}, "
        f"vLLM-Omni {version('vllm-omni')} on the {hardware.build} build of vLLM, Python {platform.python_version()}",
        "Models": f"{options.reasoner or 'tiny Qwen3-VL'}, {options.generator or 'tiny Cosmos3'}",
    }


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:
        return ""

"""The programs and libraries of the system that the engines need."""

import ctypes
import os
import shutil
import sysconfig
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

Tool = Literal["compiler", "python_headers", "libnuma", "cuda_compat"]


def missing_tools() -> frozenset[Tool]:
    # Where Triton looks. Debian's own scheme names a folder that holds no headers.
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    headers = sysconfig.get_path("include", sysconfig.get_default_scheme().replace("posix_local", "posix_prefix"))
    found: dict[Tool, bool] = {
        "compiler": any(map(shutil.which, compilers)),
        "python_headers": Path(headers, "Python.h").exists(),
        "libnuma": _library("libnuma.so.1") is not None,
        "cuda_compat": _runs_on_an_old_driver(),
    }
    return frozenset(tool for tool, is_there in found.items() if not is_there)


def _runs_on_an_old_driver() -> bool:
    """With NVIDIA's forward-compatible library, or with engines that were built for CUDA 12."""
    version = ctypes.c_int()
    if cuda := _library("libcuda.so.1"):
        cuda.cuDriverGetVersion(ctypes.byref(version))
    runtimes = [any(distributions(name=f"nvidia-cuda-runtime{suffix}")) for suffix in ("-cu12", "")]
    is_switched_on = os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").lower() in ("1", "true")
    return version.value >= 13000 or is_switched_on or runtimes == [True, False]


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None

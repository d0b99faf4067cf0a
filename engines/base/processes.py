"""The processes that engines run in: their environment, their lifetime, and why one did not start."""

import gc
import logging
import os
import re
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from engines.base.errors import OutOfMemory, StartFailed

OWNER_VARIABLE = "_COSMOS_GATEWAY_OWNER_PID"
FIRST_RENDEZVOUS_PORT = 29600
# What Kubernetes puts in NAME_PORT for each service in a pod's namespace.
SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")
FAULT_FILE_VARIABLE = "_COSMOS_GATEWAY_FAULT_FILE"
ALLOCATION_FAILED = re.compile(
    r"out of memory|OutOfMemoryError|can't allocate memory|CUBLAS_STATUS_ALLOC_FAILED|is less than desired", re.I
)
KV_CACHE_TOO_SMALL = re.compile(r"No available memory for the cache|KV cache is needed|Cannot auto-fit max_model_len")
# Beside a busy thread, this still leaves a tenth of its core.
NICER_BY = 10


def prepare_environment(*, on_gpu: bool, scratch: Path) -> None:
    """Call before importing an engine. What the operator has set wins."""
    defaults = {
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        # Keeps vLLM's and Gloo's own sockets on this host.
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        # Importing vllm_omni creates this folder.
        "VLLM_OMNI_SERVER_STORAGE__PATH": str(scratch / "vllm-omni"),
        # vLLM-Omni then waits for results, where it would look for them every millisecond.
        "VLLM_OMNI_EVENT_DRIVEN_ORCH": "1",
        # vLLM's own constraints for tool calls need the xgrammar backend.
        "VLLM_ENFORCE_STRICT_TOOL_CALLING": "0",
    }
    if on_gpu:
        # FlashInfer's sampler compiles itself at start, and fails on a host that has a driver but no toolkit.
        defaults["VLLM_USE_FLASHINFER_SAMPLER"] = "0"
        # The plan numbers GPUs as nvidia-smi does, and CUDA would put the fastest first.
        defaults["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    else:
        defaults |= {
            "VLLM_CPU_KVCACHE_SPACE": "1",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            # Lets the model run in the engine core's process, which saves starting another.
            "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
            # Even in eager mode vLLM compiles its sampler on first use, which is slow and needs a C++ compiler.
            "TORCH_COMPILE_DISABLE": "1",
        }
    for name in ("VLLM_PORT", "MASTER_PORT"):
        if SERVICE_LINK.match(os.environ.get(name, "")):
            del os.environ[name]
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    # Forking a process that has threads can deadlock.
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
    # An `app` or `engines` folder in the working directory must not shadow ours in child processes.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Kernel builds run `ninja`, which is installed beside us but not on the PATH of an unactivated environment.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    claim_child_processes()


def allow_expandable_segments() -> None:
    """Memory that is free but in fragments is otherwise lost to a large allocation."""
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")


def reserve_rendezvous_port(first: int | None = None) -> socket.socket:
    """Sets MASTER_PORT to one that no other worker on this host gets while the socket is open.

    vLLM-Omni picks a free port seconds before it listens on it. These lie below the ports that the system hands out.
    """
    first = first or int(os.environ.get("MASTER_PORT") or FIRST_RENDEZVOUS_PORT)
    for port in range(first, min(first + 1000, 2**16)):
        claim = socket.socket(socket.AF_UNIX)
        try:
            # An abstract name is shared by just the processes that share ports, and goes when its holder does.
            claim.bind(f"\0cosmos-gateway-rendezvous-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            os.environ["MASTER_PORT"] = str(port)
            return claim
    raise StartFailed(f"No port from {first} on is free for torch's rendezvous. Set MASTER_PORT to another.")


def claim_child_processes() -> None:
    """Engine processes started from here on end when this process does."""
    os.environ[OWNER_VARIABLE] = str(os.getpid())
    os.environ.pop(FAULT_FILE_VARIABLE, None)


def freeze_heap() -> None:
    """Call once an engine has loaded. A full collection would otherwise walk its objects, and stall every request."""
    gc.unfreeze()  # What a dead engine left is garbage.
    gc.collect()
    gc.freeze()


@cache
def watch_owner() -> None:
    """In an engine's child process: end with its owner, and tell it why a start fails."""
    owner = int(os.environ[OWNER_VARIABLE])
    if owner != os.getpid():
        threading.Thread(target=_exit_with, args=(owner,), name="owner-watch", daemon=True).start()
        if FAULT_FILE_VARIABLE in os.environ:
            logging.getLogger("vllm").addHandler(_FaultWriter(logging.ERROR))


def _exit_with(owner: int) -> None:
    """vLLM's engine core would outlive a killed gateway and keep its memory."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


@contextmanager
def explained_start() -> Iterator[None]:
    """Raises OutOfMemory, or StartFailed with a child's cause. For one engine at a time in a process."""
    with tempfile.TemporaryDirectory() as folder:
        faults = Path(folder, "faults")
        faults.touch()
        os.environ[FAULT_FILE_VARIABLE] = str(faults)
        try:
            yield
        except Exception as error:
            in_children = faults.read_text(errors="replace").splitlines()
            for cause in [*in_children, *_causes(error)]:
                if (no_cache := KV_CACHE_TOO_SMALL.search(cause)) or ALLOCATION_FAILED.search(cause):
                    raise OutOfMemory(cause, for_cache=bool(no_cache)) from error
            if in_children:
                raise StartFailed(in_children[0]) from error
            raise
        finally:
            del os.environ[FAULT_FILE_VARIABLE]


class _FaultWriter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The file's folder is gone once the engine has started.
        with suppress(OSError), Path(os.environ[FAULT_FILE_VARIABLE]).open("a") as file:
            file.writelines(f"{cause}\n" for cause in _causes(record.exc_info[1] if record.exc_info else None))


def _causes(error: BaseException | None) -> Iterator[str]:
    while error is not None:
        yield " ".join(f"{type(error).__name__}: {error}".split())
        error = error.__cause__ or error.__context__


def lower_priority(pid: int = 0, times: int = 1) -> None:
    """By default of the calling thread, and those that it starts. Only Linux keeps a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + times * NICER_BY)

"""Whether this host can serve: its GPUs, driver, build, tools and memory, and its port and storage."""

import math
import socket
import sys
from collections.abc import Iterator

from app.config.keys import listed_keys
from app.config.settings import Settings
from app.planning.deployment import Deployment
from app.planning.doctor.findings import Finding, blocker, ok, recording, warning
from engines.base.errors import StartFailed
from engines.base.hardware import BFLOAT16_CAPABILITY, OLDEST_CAPABILITY, Hardware, HostMemory
from engines.memory.footprints import GIB, gib
from storage.data_dir import DataDir
from storage.probes import CannotDelete, probe_bucket, probe_data_dir, probe_database

OLDEST_DRIVER = 580


def check_machine(settings: Settings, hardware: Hardware) -> Iterator[Finding]:
    defaulted = settings.defaulted_roles()
    if not defaulted and all(entry.is_remote for entry in settings.named_models()):
        yield ok("Engines", "None runs on this machine.")
        return
    yield from _gpus(hardware, defaulted)
    yield from _build(hardware, defaulted)
    if hardware.on_gpu:
        yield _driver(hardware)
        yield from _compiler(hardware)


def _gpus(hardware: Hardware, defaulted: list[str]) -> Iterator[Finding]:
    if not hardware.gpus:
        cause = hardware.gpu_fault or "If the machine has one, install its driver: `sudo ubuntu-drivers install`."
        if defaulted:
            yield blocker(
                "GPU",
                f"No NVIDIA GPU was found, and the default models need one. {cause} Use --demo (or `make demo`) to "
                f"try the server on this CPU, or pass a small model or `none` to --{' and --'.join(defaulted)}.",
            )
        elif hardware.gpu_fault:
            yield warning("GPU", hardware.gpu_fault)
        else:
            yield ok("GPU", "There is none, so the models run on the CPU.")
    for index, gpu in enumerate(hardware.gpus):
        text = f"GPU {index} ({gpu.name}) has {gib(gpu.free_bytes)} of {gib(gpu.total_bytes)} free."
        if not hardware.on_gpu or not gpu.is_older_than(BFLOAT16_CAPABILITY):
            yield ok("GPU", text)
        elif not gpu.is_older_than(OLDEST_CAPABILITY):
            yield warning("GPU", f"{text} It has no bfloat16, so a reasoner runs in float16, and Cosmos3 not at all.")
        elif all(other.is_older_than(OLDEST_CAPABILITY) for other in hardware.gpus):
            remedy = "Use a T4 or newer, or try the server on the CPU: `make demo EXTRA=cpu`."
            yield blocker("GPU", f"{text} The CUDA 13 builds of the engines do not support it. {remedy}")
        else:
            yield warning("GPU", f"{text} It is left idle: the CUDA 13 builds of the engines do not support it.")


def _build(hardware: Hardware, defaulted: list[str]) -> Iterator[Finding]:
    extra = "cuda" if hardware.gpus else "cpu"
    remedy = f"Install cosmos-gateway with its `{extra}` extra: `make install EXTRA={extra}`."
    if hardware.build is None:
        yield blocker("Engines", f"vLLM is not installed. {remedy}")
    elif hardware.build == "cuda" and not hardware.gpus:
        first = "Mend nvidia-smi first. To give up the GPU instead: " if hardware.gpu_fault else ""
        yield blocker("Engines", f"The installed vLLM needs a GPU, and none was found. {first}{remedy}")
    elif hardware.build == "cpu" and hardware.gpus:
        mismatch = f"This machine has a GPU, but the CPU build of vLLM is installed. {remedy}"
        yield (blocker if defaulted else warning)("Engines", mismatch)
    else:
        yield ok("Engines", f"The {hardware.build} build.")
    if hardware.build == "cpu" and "libnuma" in hardware.lacks:
        yield blocker("Engines", "vLLM on a CPU needs libnuma. Run `sudo apt-get install libnuma1`.")


def _driver(hardware: Hardware) -> Finding:
    major = (hardware.driver or "").partition(".")[0]
    if major.isdigit() and int(major) < OLDEST_DRIVER and "cuda_compat" in hardware.lacks:
        return blocker(
            "Driver",
            f"The driver is {hardware.driver}, and CUDA 13 needs {OLDEST_DRIVER} or newer. On Ubuntu, run "
            f"`sudo apt-get install nvidia-driver-{OLDEST_DRIVER}-open && sudo reboot`.",
        )
    return ok("Driver", f"{hardware.driver or 'Of unknown version'}.")


def _compiler(hardware: Hardware) -> Iterator[Finding]:
    if "compiler" in hardware.lacks:
        remedy = "Run `sudo apt-get install gcc libc6-dev`, or name one in CC."
        yield blocker("Compiler", f"Triton builds its kernels with a C compiler, and there is none. {remedy}")
    if "python_headers" in hardware.lacks:
        package = "python{}.{}-dev".format(*sys.version_info)
        yield blocker("Compiler", f"Triton needs Python.h, which is missing. Run `sudo apt-get install {package}`.")
    if not hardware.lacks & {"compiler", "python_headers"}:
        yield ok("Compiler", "A C compiler and Python.h are there.")


def check_memory(deployment: Deployment, memory: HostMemory) -> Iterator[Finding]:
    need = deployment.host
    if not need.total:
        return
    text = f"The host has {gib(memory.total_bytes)} of memory, with {gib(memory.available_bytes)} available."
    flags = ["`--guardrails off`"] * bool(need.guardrails) + ["`--generator none`"] * bool(deployment.generators)
    remedy = "Give it more (`docker run --memory`)" + f", or pass {' or '.join(flags)}" * bool(flags)
    if need.total > memory.total_bytes and deployment.settings.memory_check == "on":
        yield blocker("Host memory", f"{text} It needs about {need}. {remedy}. `--memory-check off` tries it as it is.")
    elif need.total > memory.available_bytes:
        yield warning("Host memory", f"{text} It may need {need}. Stop what else holds memory: `ps aux --sort=-rss`.")
    else:
        yield ok("Host memory", f"{text} It needs about {need}.")

    text = f"/dev/shm has {gib(memory.shared_bytes)} free"
    if need.shared > memory.shared_bytes:
        size = f"{2 * math.ceil(need.shared / GIB)}g"
        yield blocker(
            "Shared memory",
            f"{text}, and engines that span GPUs need {gib(need.shared)}. Start the container with "
            f"`docker run --shm-size={size}`, or run `sudo mount -o remount,size={size} /dev/shm`.",
        )
    else:
        yield ok("Shared memory", f"{text}, and {gib(need.shared) if need.shared else 'next to none'} is needed.")


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        message = f"Cannot listen on {host} port {port}: {error.strerror}. Pass another --host or --port."
        raise StartFailed(f"{message} `ss -ltnp sport = :{port}` shows what holds it.") from error


def check_services(settings: Settings, *, listens: bool) -> list[Finding]:
    findings: list[Finding] = []
    if listens:
        with recording(findings, "Keys"):
            listed_keys(settings)
        with recording(findings, "Port"), listen(settings.host, settings.port):
            findings.append(ok("Port", f"{settings.port} on {settings.host} is free."))
    with recording(findings, "Data folder"):
        probe_data_dir(settings.data_dir, alone=listens and settings.database_url is None)
        findings.append(ok("Data folder", f"{settings.data_dir} can be written."))
    with recording(findings, "Database"):
        probe_database(settings.database_url or DataDir(settings.data_dir).database)
        text = "PostgreSQL answers." if settings.database_url else "SQLite, in the data folder."
        findings.append(ok("Database", text))
    if settings.storage_url:
        with recording(findings, "Bucket"):
            try:
                probe_bucket(settings.storage_url)
                findings.append(ok("Bucket", f"{settings.storage_url} can be written."))
            except CannotDelete as error:
                findings.append(warning("Bucket", str(error)))
    return findings

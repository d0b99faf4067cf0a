"""Each check before a start, and what it finds: of the host's GPUs, tools, memory and services, and of the weights."""

import math
import shutil
import socket
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from app.config.keys import listed_keys
from app.config.settings import DEMO_GENERATOR, GeneratorEntry, ReasonerEntry, Settings, SettingsError
from app.planning.deployment import Deployment
from app.planning.models import located, stored_checkpoint
from engines.base import downloads
from engines.base.checkpoints import StoredCheckpoint
from engines.base.downloads import GUARDRAIL_FILES, Download, Files, gigabytes, look_up, nearest_existing
from engines.base.errors import StartFailed
from engines.base.hardware import BFLOAT16_CAPABILITY, OLDEST_CAPABILITY, Hardware, HostMemory
from engines.memory.footprints import GIB, gib
from engines.memory.published import PUBLISHED
from storage.data_dir import DataDir
from storage.faults import StorageUnusable
from storage.probes import CannotDelete, probe_bucket, probe_data_dir, probe_database

OLDEST_DRIVER = 580
# Either extra, unpacked and with its bytecode.
ENGINE_BYTES = 10 * 10**9


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "warning", "blocker"]
    topic: str
    text: str
    """Unless it is ok, with how to fix it."""
    is_bad_setting: bool = False


ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
blocker = partial(Finding, "blocker")


def blockers(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.verdict == "blocker"]


@contextmanager
def recording(findings: list[Finding], topic: str) -> Iterator[None]:
    """What would have stopped a start is added to the findings, so that the other checks still run."""
    try:
        yield
    except (SettingsError, StartFailed, StorageUnusable) as error:
        if all(finding.text != str(error) for finding in findings):
            findings.append(blocker(topic, str(error), isinstance(error, SettingsError)))


def raise_for_blockers(findings: Iterable[Finding]) -> None:
    if found := blockers(findings):
        texts = [finding.text for finding in found]
        listed = "\n- ".join([f"{len(texts)} things stop the start:", *texts])
        kind = SettingsError if any(finding.is_bad_setting for finding in found) else StartFailed
        raise kind(texts[0] if len(texts) == 1 else listed)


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


class Weights:
    """Of one served model, with its adapters and guardrails."""

    def __init__(self, entry: ReasonerEntry | GeneratorEntry) -> None:
        self.findings: list[Finding] = []
        self.downloads: list[Download] = []
        self.to_store: dict[Files, int] = {}
        for topic, files, remedy in _sources(entry):
            try:
                download = look_up(files)
            except StartFailed as error:
                self.findings.append(blocker(topic, f"{error}{remedy}"))
                self.to_store[files] = files.usual_bytes
            else:
                state = f"has {gigabytes(download.size)} to download" if download.missing else "is in the cache"
                self.findings.append(ok(topic, f"{files.repository} {state}."))
                self.downloads.append(download)
                self.to_store[files] = download.size


def check_disk(models: list[Weights], *, installs_engines: bool) -> Iterator[Finding]:
    """A repository that several models use is stored once, and folders on one file system add up."""
    largest: dict[tuple[Path, str], int] = {}
    for files, size in (item for model in models for item in model.to_store.items()):
        place = (files.cache, files.repository)
        largest[place] = max(size, largest.get(place, 0))
    if installs_engines:
        largest[Path(sys.prefix), "engines"] = ENGINE_BYTES
    by_device: dict[int, Counter[Path]] = defaultdict(Counter)
    for (folder, _), size in largest.items():
        by_device[nearest_existing(folder).stat().st_dev][folder] += size
    for sizes in by_device.values():
        needed, free = sum(sizes.values()), shutil.disk_usage(nearest_existing(next(iter(sizes)))).free
        places = " and ".join(f"{gigabytes(size)} in {folder}" for folder, size in sizes.items() if size)
        if needed > free:
            remedy = "Free some, as `hf cache prune` does, or move the cache: `export HF_HOME=/a/larger/disk`."
            text = f"It has yet to download {places}, and that disk has {gigabytes(free)} free."
            yield blocker("Disk", f"{text} {remedy}")
        elif needed:
            yield ok("Disk", f"It has yet to download {places}. That disk has {gigabytes(free)} free.")
        else:
            yield ok("Disk", "Nothing is left to download.")


def _sources(entry: ReasonerEntry | GeneratorEntry) -> Iterator[tuple[str, Files, str]]:
    if entry.is_remote:
        return
    checkpoint = stored_checkpoint(entry)
    is_on_the_hub = entry.model != DEMO_GENERATOR and not Path(checkpoint.source).is_dir()
    # With a load format of the operator's, only the engine knows which files it reads.
    if is_on_the_hub and entry.args.get("load_format", "auto") in ("auto", "safetensors"):
        yield "Model", _own_files(entry, checkpoint), ""
    if isinstance(entry, ReasonerEntry):
        return
    for source in map(located, entry.loras.values()):
        if not Path(source).is_dir():
            yield "Adapter", Files(source, ("*",), ("adapter_model.*",)), ""
    if entry.guardrails != "off":
        for files in GUARDRAIL_FILES:
            yield "Guardrails", files, " The guardrails need it. To run without them, pass --guardrails off."


def _own_files(entry: ReasonerEntry | GeneratorEntry, checkpoint: StoredCheckpoint) -> Files:
    is_reasoner = isinstance(entry, ReasonerEntry)
    try:
        patterns, essential = (downloads.reasoner_patterns if is_reasoner else downloads.generator_patterns)(checkpoint)
    except StartFailed:
        patterns = essential = ("*.safetensors",)  # The look-up then says why.
    cache_dir = entry.args.get("download_dir") if is_reasoner else None
    usual_bytes = PUBLISHED[checkpoint.source].download_bytes if checkpoint.source in PUBLISHED else 0
    return Files(checkpoint.source, patterns, essential, checkpoint.revision, checkpoint.token, cache_dir, usual_bytes)

"""The GPUs that a process may use, as nvidia-smi lists them."""

import os
import re
import subprocess
from dataclasses import dataclass, replace
from typing import NamedTuple
from xml.etree import ElementTree

import psutil

MIB = 2**20
# The oldest that torch's CUDA 13 build has kernels for, and the first with bfloat16.
OLDEST_CAPABILITY, BFLOAT16_CAPABILITY = (7, 5), (8, 0)
FIELDS = "uuid,name,driver_version,mig.mode.current,memory.total,memory.free"


@dataclass(frozen=True)
class Gpu:
    uuid: str
    total_bytes: int
    free_bytes: int
    name: str = ""
    capability: tuple[int, ...] | None = None
    shares_host_memory: bool = False

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")

    def is_older_than(self, capability: tuple[int, int]) -> bool:
        return self.capability is not None and self.capability < capability


class GpuListing(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    fault: str | None = None
    """Why a machine that has NVIDIA's tools shows no GPU, and what mends it."""


def list_gpus() -> GpuListing:
    try:
        rows = _query()
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        driver = rows[0][2] if rows else None
        gpus = [_whole(row) for row in rows]
        sliced = [gpu for gpu, row in zip(gpus, rows, strict=True) if row[3] == "Enabled"]
        return _choose(gpus, sliced, visible)._replace(driver=driver)
    except FileNotFoundError:
        return GpuListing()
    except (OSError, subprocess.SubprocessError, ElementTree.ParseError) as error:
        said = " ".join(str(getattr(error, "output", None) or error).split())
        return GpuListing(
            fault=f"nvidia-smi fails: {said.rstrip('.')}. After a driver update, run `sudo reboot`. "
            "In a container, start it with `docker run --gpus all`."
        )


def _query() -> list[list[str]]:
    try:
        listing = _nvidia_smi(f"--query-gpu={FIELDS},compute_cap", "--format=csv,noheader,nounits")
    except subprocess.CalledProcessError:
        # A driver that is too old to know the last field should be reported as that.
        listing = _nvidia_smi(f"--query-gpu={FIELDS}", "--format=csv,noheader,nounits")
    return [[cell.strip() for cell in line.split(",")] for line in listing.splitlines() if line.startswith("GPU-")]


def _whole(row: list[str]) -> Gpu:
    uuid, name, _, _, total, free, *rest = row
    capability = tuple(map(int, re.findall(r"\d+", "".join(rest)))) or None
    if total.isdigit():
        return Gpu(uuid, int(total) * MIB, int(free if free.isdigit() else total) * MIB, name, capability)
    # Unified-memory machines report "[N/A]".
    host = psutil.virtual_memory()
    return Gpu(uuid, host.total, host.available, name, capability, shares_host_memory=True)


def _choose(gpus: list[Gpu], sliced: list[Gpu], visible: str | None) -> GpuListing:
    """As CUDA does. A process that can see a MIG slice gets the first one, and nothing else."""
    names = [name.strip() for name in (visible or "").split(",") if name.strip()]
    named = [gpu for name in names for index, gpu in enumerate(gpus) if name == str(index) or gpu.uuid.startswith(name)]
    chosen = gpus if visible is None else named
    slices = _slices(sliced) if sliced else []
    candidates = [part for name in names for _, part in slices if part.uuid == name]
    candidates += [part for parent, part in slices if parent in chosen]
    usable = tuple(candidates[:1] or (gpu for gpu in chosen if gpu not in sliced))
    if usable or not gpus:
        return GpuListing(usable)
    if chosen:
        return GpuListing(
            fault="MIG is on, and no slice has been made. Make one with `sudo nvidia-smi mig -cgi 0 -C`, or turn it "
            "off with `sudo nvidia-smi -mig 0`."
        )
    return GpuListing(
        fault=f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides every GPU. Run `unset CUDA_VISIBLE_DEVICES`."
    )


def _slices(parents: list[Gpu]) -> list[tuple[Gpu, Gpu]]:
    """Only the short list has a slice's id, and only the full report its memory."""
    listing, report = _nvidia_smi("-L"), ElementTree.fromstring(_nvidia_smi("-q", "-x"))
    slices = []
    for parent in parents:
        lines = listing.partition(parent.uuid)[2].partition("\nGPU ")[0]
        for profile, size, index, uuid in re.findall(r"MIG (\S*?(\d+)gb\S*) +Device +(\d+): \(UUID: (\S+)\)", lines):
            memory = f"gpu[uuid='{parent.uuid}']/mig_devices/mig_device[index='{index}']/fb_memory_usage"
            amounts = (report.findtext(f"{memory}/{part}", "").removesuffix(" MiB") for part in ("total", "free"))
            # Without the permission to read them, the profile's name gives the size roughly.
            total, free = (int(amount) * MIB if amount.isdigit() else int(size) * 10**9 for amount in amounts)
            name = f"{parent.name} MIG {profile}"
            part = replace(parent, uuid=uuid, name=name, total_bytes=total, free_bytes=free, shares_host_memory=False)
            slices.append((parent, part))
    return slices


def _nvidia_smi(*options: str) -> str:
    return subprocess.check_output(["nvidia-smi", *options], stderr=subprocess.STDOUT, text=True, timeout=30)

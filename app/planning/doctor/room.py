"""Whether the host has the memory and the disk for a deployment."""

import math
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from app.planning.deployment import Deployment
from app.planning.doctor.findings import Finding, blocker, ok, warning
from engines.base.downloads import gigabytes, nearest_existing
from engines.base.hardware import HostMemory
from engines.memory.footprints import GIB, gib

# Either extra, unpacked and with its bytecode.
ENGINE_BYTES = 10 * 10**9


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


def check_disk(downloads: Mapping[Path, int], *, installs_engines: bool) -> Iterator[Finding]:
    """`downloads` has the bytes that each cache will take. Folders on one file system add up."""
    by_device: dict[int, dict[Path, int]] = defaultdict(dict)
    for folder, size in (*downloads.items(), *[(Path(sys.prefix), ENGINE_BYTES)] * installs_engines):
        by_device[nearest_existing(folder).stat().st_dev][folder] = size
    for sizes in by_device.values():
        needed, free = sum(sizes.values()), shutil.disk_usage(nearest_existing(next(iter(sizes)))).free
        places = " and ".join(f"{gigabytes(size)} in {folder}" for folder, size in sizes.items() if size)
        if needed > free:
            remedy = "Free some, as `hf cache prune` does, or move the cache: `export HF_HOME=/a/larger/disk`."
            yield blocker(
                "Disk", f"It has yet to download {places}, and that disk has {gigabytes(free)} free. {remedy}"
            )
        elif needed:
            yield ok("Disk", f"It has yet to download {places}. That disk has {gigabytes(free)} free.")
        else:
            yield ok("Disk", "Nothing is left to download.")

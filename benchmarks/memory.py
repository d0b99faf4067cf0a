"""The memory that a piece of work adds to a server's whole process tree."""

import re
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.processes import Server

SAMPLE_SECONDS = 0.005
SAMPLES_PER_LISTING = 20


def extra_peak(server: Server, work: Callable[[], object]) -> int:
    """In bytes. Memory that an allocator kept from earlier work would be used again unseen, so it is released first."""
    tree = server.tree()
    for process in tree:
        _release(process, required=process.pid == server.pid)
    peak = before = _resident(tree)
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            tree = server.tree()
            for _ in range(SAMPLES_PER_LISTING):
                peak = max(peak, _resident(tree))
                time.sleep(SAMPLE_SECONDS)
        working.result()
    return peak - before


def packets_decoded(server: Server) -> int:
    """By the gateway, since the first such call."""
    return _release(server.tree()[0], required=True)


def _release(process: psutil.Process, *, required: bool) -> int:
    with socket.socket(socket.AF_UNIX) as hook:
        hook.settimeout(120)
        try:
            hook.connect(f"\0cosmos-gateway-bench-{process.pid}")
        except ConnectionRefusedError:
            if required:
                raise
            return 0  # Not a Python process.
        return int(hook.recv(32))


def _resident(tree: list[psutil.Process]) -> int:
    """Without mapped files, whose pages the system can drop."""
    kibibytes = 0
    for process in tree:
        with suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            kibibytes += sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))
    return kibibytes * 1024

"""Runs in each Python process of a measured server. It sleeps until it is asked to give freed memory back.

Its answer is the number of packets that the gateway's decoders have been given since it was first asked.
"""

import ctypes
import gc
import os
import socket
import sys
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

packets = 0


@cache
def count_packets(reader: Any) -> None:
    original = reader._labelled_packets

    def counted(*arguments: Any) -> Iterator[object]:
        global packets
        for packet in original(*arguments):
            packets += 1
            yield packet

    reader._labelled_packets = counted


def release_on_request(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as asker:
            gc.collect()
            loaded = ctypes.CDLL(None)
            # glibc's, and that of tcmalloc, which vLLM may preload on a CPU.
            for name in ("malloc_trim", "MallocExtension_ReleaseFreeMemory"):
                if hasattr(loaded, name):
                    getattr(loaded, name)(0)
            if decoding := sys.modules.get("engines.media.decoding"):
                count_packets(decoding.FrameReader)
            asker.sendall(b"%d" % packets)


listener = socket.socket(socket.AF_UNIX)
listener.bind(f"\0cosmos-gateway-bench-{os.getpid()}")
listener.listen()
threading.Thread(target=release_on_request, args=(listener,), name="bench-hook", daemon=True).start()

"""Runs in each Python process of a measured server. It sleeps until it is asked to give freed memory back."""

import ctypes
import gc
import os
import socket
import threading


def release_on_request(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0]:
            gc.collect()
            loaded = ctypes.CDLL(None)
            # glibc's, and that of tcmalloc, which vLLM may preload on a CPU.
            for name in ("malloc_trim", "MallocExtension_ReleaseFreeMemory"):
                if hasattr(loaded, name):
                    getattr(loaded, name)(0)


listener = socket.socket(socket.AF_UNIX)
listener.bind(f"\0cosmos-gateway-bench-{os.getpid()}")
listener.listen()
threading.Thread(target=release_on_request, args=(listener,), name="bench-hook", daemon=True).start()

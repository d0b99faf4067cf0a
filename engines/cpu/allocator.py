"""Lets one render's tensors reuse the memory of the last, as torch's own allocator does on a GPU."""

import ctypes
import platform

# mallopt's parameters.
TOP_PAD, MMAP_THRESHOLD = -2, -3
# The size of one of a thread's heaps in glibc. Larger blocks always go back to the system.
HEAP_BYTES = 64 << 20


def keep_freed_memory() -> None:
    """glibc otherwise unmaps it, and how much is then faulted in again differs tenfold from one process to the next."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # An older glibc refuses more than half a heap.
    if mallopt(MMAP_THRESHOLD, HEAP_BYTES) or mallopt(MMAP_THRESHOLD, HEAP_BYTES // 2):
        mallopt(TOP_PAD, HEAP_BYTES)

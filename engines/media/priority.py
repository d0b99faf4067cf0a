"""Decoding and encoding fill every core, so they give way to requests and to the model."""

import ctypes
import os
import platform
import struct
import sys
from contextlib import suppress

# Beside a busy thread, this still leaves a tenth of its core.
NICER_BY = 10
# Linux gives a thread at most 3 ms by default.
SLICE_NANOSECONDS = 4_000_000
# Neither Python nor glibc before 2.41 has a function for this call.
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
# Size, policy, flags, nice, priority, runtime, deadline and period.
SCHED_ATTR = struct.Struct("IIQiIQQQ")


def give_way(pid: int = 0) -> None:
    """By default the calling thread, and those that it starts. Only Linux keeps a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + NICER_BY)
            if os.sched_getscheduler(pid) == os.SCHED_OTHER:
                # A codec's threads wake each other all the time, and would cut in on a request each time.
                os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def give_way_to_requests() -> None:
    """For a thread that works beside the event loop.

    Since Linux 6.12, a thread that wakes need not wait for one with a longer slice. Older kernels ignore the slice.
    """
    give_way()
    if sys.platform == "linux" and (call := SCHED_SETATTR.get(platform.machine())):
        policy, nice = os.sched_getscheduler(0), os.getpriority(os.PRIO_PROCESS, 0)
        attributes = SCHED_ATTR.pack(SCHED_ATTR.size, policy, 0, nice, 0, SLICE_NANOSECONDS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)  # A refusal leaves the slice as it was.

"""Decoding and encoding fill every core, so they give way to requests and to the model."""

import os
import sys
from contextlib import suppress

# Beside a busy thread, this still leaves a tenth of its core.
NICER_BY = 10


def give_way(pid: int = 0) -> None:
    """By default the calling thread, and those that it starts. Only Linux keeps a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + NICER_BY)
            if os.sched_getscheduler(pid) == os.SCHED_OTHER:
                # A codec's threads wake each other all the time, and would cut in on a request each time.
                os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))

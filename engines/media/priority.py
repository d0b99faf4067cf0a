"""Decoding and encoding fill every core, so they run at a lower priority than requests and the model."""

import os
import sys
from contextlib import suppress

# Beside a busy thread, this still leaves a tenth of its core.
NICER_BY = 10


def lower_priority(pid: int = 0) -> None:
    """By default of the calling thread, and those that it starts. Only Linux keeps a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + NICER_BY)

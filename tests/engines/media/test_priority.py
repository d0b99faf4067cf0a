import os
import platform
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from engines.media.priority import NICER_BY, SLICE_NANOSECONDS, give_way, give_way_to_requests

SCHEDULING = Path("/proc/thread-self/sched")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a priority for each thread")
@pytest.mark.parametrize("initializer", [give_way, give_way_to_requests])
def test_only_the_thread_that_gives_way_loses_priority(initializer):
    before, policy = os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)
    with ThreadPoolExecutor(1, initializer=initializer) as pool:
        assert pool.submit(os.getpriority, os.PRIO_PROCESS, 0).result() == min(19, before + NICER_BY)
        assert pool.submit(os.sched_getscheduler, 0).result() == {os.SCHED_OTHER: os.SCHED_BATCH}.get(policy, policy)
    assert (os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)) == (before, policy)


def own_slice():
    return int(re.search(r"se\.slice\s*:\s*(\d+)", SCHEDULING.read_text())[1])


def started_thread_slice():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(own_slice).result()


@pytest.mark.skipif(
    not SCHEDULING.exists() or tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 12),
    reason="needs a slice for each thread",
)
def test_a_decoding_thread_and_those_it_starts_have_a_longer_slice_than_requests():
    with ThreadPoolExecutor(1, initializer=give_way_to_requests) as pool:
        assert pool.submit(own_slice).result() == pool.submit(started_thread_slice).result() == SLICE_NANOSECONDS
    assert own_slice() < SLICE_NANOSECONDS

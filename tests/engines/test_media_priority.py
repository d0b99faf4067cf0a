import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from engines.media.priority import NICER_BY, give_way


@pytest.mark.skipif(sys.platform != "linux", reason="needs a priority for each thread")
def test_only_the_thread_that_gives_way_loses_priority():
    before, policy = os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)
    with ThreadPoolExecutor(1, initializer=give_way) as pool:
        assert pool.submit(os.getpriority, os.PRIO_PROCESS, 0).result() == min(19, before + NICER_BY)
        assert pool.submit(os.sched_getscheduler, 0).result() == {os.SCHED_OTHER: os.SCHED_BATCH}.get(policy, policy)
    assert (os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)) == (before, policy)

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from engines.base.processes import NICER_BY, lower_priority


@pytest.mark.skipif(sys.platform != "linux", reason="needs a priority for each thread")
def test_only_the_calling_thread_loses_priority():
    before = os.getpriority(os.PRIO_PROCESS, 0)
    with ThreadPoolExecutor(1, initializer=lower_priority) as pool:
        assert pool.submit(os.getpriority, os.PRIO_PROCESS, 0).result() == min(19, before + NICER_BY)
    assert os.getpriority(os.PRIO_PROCESS, 0) == before

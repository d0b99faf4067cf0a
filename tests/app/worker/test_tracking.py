from types import SimpleNamespace

import pytest

from app.worker.tracking import Tracker
from engines.generator.channel import Event


def test_a_chunk_that_is_counted_again_after_a_call_does_not_slow_the_measured_pace():
    job = SimpleNamespace(result={}, outputs=[], saved_steps=0, rest_done=0, warnings=[], timings={})
    tracker = Tracker(job, SimpleNamespace(n=1, chunks=4), spec=None)
    began = tracker.last_event_at
    for chunks, seconds in ((1, 10), (2, 20), (1, 20)):
        tracker.note(Event("decoded", count=chunks, at=began + seconds))
    assert tracker.other_seconds == pytest.approx(40)

"""Joining a stream at a chosen packet, which a live server leaves to chance."""

import io
from types import SimpleNamespace

import av
import numpy as np
import pytest

from engines.media.camera import _cut
from tests.support.videos import H264, HEVC, SIZE, numbered_video, numbers_in, sample


@pytest.mark.parametrize("options", [H264, HEVC], ids=["h264", "hevc"])
@pytest.mark.parametrize(("gop", "first_frames"), [(12, [24]), (40, range(41, 62))])
def test_a_first_key_frame_without_a_time_shifts_no_window(options, gop, first_frames):
    video, recordings = numbered_video(options.replace("keyint=12", f"keyint={gop}"), count=120), []
    with av.open(io.BytesIO(video)) as file:
        packets = list(file.demux(video=0))
        joined = packets[[place for place, packet in enumerate(packets) if packet.is_keyframe][1] :]
        joined[0].pts = joined[0].dts = None
        _cut(SimpleNamespace(streams=file.streams, demux=lambda _: joined), 1, 0, lambda _: None, recordings.append)
    windows = [sample(it.content, it.start - it.origin + np.arange(10) / 10, SIZE) for it in recordings[:4]]
    seen = [number for window in windows for number in numbers_in(window.frames)]
    assert seen[0] in first_frames
    assert seen == list(range(seen[0], seen[0] + 40))

"""The real FFmpeg gets a signal while a job's frames are on their way to it."""

import signal
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from app.worker.outputs import write_video
from engines.base.errors import RenderFailed
from engines.generator.interface import RenderedVideo
from engines.media import encode
from tests.support.media import decoded

REQUEST = SimpleNamespace(fps=24, extension=None)


class Signalling:
    """Frames that send the next of `signals` each time they are read, once FFmpeg must have begun."""

    shape = (40, 256, 256, 3)

    def __init__(self, signals):
        self.signals = list(signals)
        self._others = psutil.Process().children()

    def __iter__(self):
        for index in range(self.shape[0]):
            if index == 20 and self.signals:
                (ffmpeg,) = (child for child in psutil.Process().children() if child not in self._others)
                ffmpeg.send_signal(self.signals.pop())
            yield np.full(self.shape[1:], 100, np.uint8)


def write(frames, folder):
    write_video(REQUEST, RenderedVideo(frames, None, None), folder, folder / "out.mp4", pytest.fail)
    return (folder / "out.mp4").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_video_is_encoded_again_and_is_whole(tmp_path, number):
    frames = Signalling([number] * 2)
    assert len(decoded(write(frames, tmp_path))) == 40
    assert not frames.signals


def test_the_third_time_fails_with_the_cause(tmp_path):
    with pytest.raises(RenderFailed, match="stopped with status -9") as raised:
        write(Signalling([signal.SIGKILL] * 3), tmp_path)
    assert raised.value.code == "encoding_failed"


@pytest.mark.parametrize("side", [256, 16], ids=["while it is fed", "after the last frame"])
def test_one_that_hangs_is_replaced(tmp_path, monkeypatch, side):
    class Hanging(Signalling):
        def __iter__(self):
            # A healthy FFmpeg can idle for a second on a busy machine, so the limit is short only after the stop.
            unsent = len(self.signals)
            for frame in super().__iter__():
                monkeypatch.setattr(encode, "STALL_SECONDS", 1 if len(self.signals) < unsent else 30)
                yield frame

    frames = Hanging([signal.SIGSTOP])
    frames.shape = (40, side, side, 3)
    assert len(decoded(write(frames, tmp_path))) == 40
    assert not frames.signals


def test_one_that_hangs_each_time_fails_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(encode, "STALL_SECONDS", 0.1)
    with pytest.raises(RenderFailed, match=r"no progress for 0\.1 s"):
        write(Signalling([signal.SIGSTOP] * 3), tmp_path)

"""Sound as samples, and a video's own track in step with its frames. Every call blocks."""

from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np
from numpy.typing import NDArray

from engines.media.containers import open_track
from engines.media.source import FileType, Source, file_type

SAMPLE_RATE = 48_000
# Time stamps are rounded, so sound that is this near its time simply follows on.
JITTER_SAMPLES = SAMPLE_RATE // 50


@dataclass(frozen=True, eq=False)
class Sound:
    samples: NDArray[np.float32]
    """Shaped (channel, time), from -1 to 1."""
    rate: int = SAMPLE_RATE

    def between(self, start: float, end: float) -> NDArray[np.float32]:
        """Stereo at SAMPLE_RATE, with silence where the sound has ended."""
        samples = np.ascontiguousarray(self.samples[[0, -1]])
        if self.rate != SAMPLE_RATE:
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
            frame.sample_rate = self.rate
            resampler = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
            samples = np.hstack([part.to_ndarray() for part in resampler.resample(frame) + resampler.resample(None)])
        first, stop = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        cut = samples[:, first:stop]
        return np.pad(cut, ((0, 0), (0, stop - first - cut.shape[1])))


SILENCE = Sound(np.zeros((2, 0), np.float32))


def read_sound(source: Source, seconds: float) -> Sound | None:
    """From the video's first frame on. What is damaged stays silent."""
    if file_type(source) is FileType.WEBP:
        return None
    with open_track(source) as track:
        if not track.container.streams.audio:
            return None
        stream, resampler = track.container.streams.audio[0], av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
        stream.discard = av.stream.Discard.default
        origin = float((track.stream.start_time or 0) * (track.stream.time_base or 0))
        samples, position = np.zeros((2, round(seconds * SAMPLE_RATE)), np.float32), None
        with suppress(av.FFmpegError):
            for packet in track.container.demux(stream):
                with suppress(av.FFmpegError, ValueError):
                    for part in (part for frame in packet.decode() for part in resampler.resample(frame)):
                        due = (position or 0) if part.time is None else round((part.time - origin) * SAMPLE_RATE)
                        start: int = due if position is None or abs(due - position) > JITTER_SAMPLES else position
                        position = start + part.samples
                        span = samples[:, max(0, start) : max(0, position)]
                        span[:] = part.to_ndarray()[:, max(0, -start) :][:, : span.shape[1]]
        return Sound(samples)

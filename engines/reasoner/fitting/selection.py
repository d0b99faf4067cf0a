"""What may be asked of an image or video, and which frames then stand for it, by presentation time."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.items import MediaItem
from engines.media.videos import ROUNDING_SECONDS

DEFAULT_FPS = 4.0
# What an operator sets here, a request can only lower.
CEILINGS = ("max_frames", "max_pixels", "total_pixels", "max_summed_pixels")
Positions = NDArray[np.intp]
MAX_MOMENTS = 2**20


@dataclass(frozen=True)
class FrameSelection:
    fps: float | None = None
    num_frames: int | None = None
    min_frames: int | None = None
    max_frames: int | None = None
    start: float | None = None
    end: float | None = None
    source_fps: float | None = None
    """The rate of a video that records no times."""

    size: tuple[int, int] | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None
    """Like min_pixels, for one image or frame."""
    total_pixels: int | None = None
    """For a whole video, where frames that share their tokens count once."""
    min_summed_pixels: int | None = None
    max_summed_pixels: int | None = None
    """Like min_summed_pixels, for a whole video, where every frame counts."""

    def given(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def overridden_by(self, other: "FrameSelection") -> "FrameSelection":
        chooses_frames = other.fps is not None or other.num_frames is not None
        base = replace(self, num_frames=None) if chooses_frames else self
        return replace(base, **other.given())

    def within(self, limits: "FrameSelection") -> "FrameSelection":
        lowest = {
            name: min(filter(None, (getattr(self, name), getattr(limits, name))), default=None) for name in CEILINGS
        }
        return replace(self, **lowest)


@dataclass(frozen=True, eq=False)
class Pick:
    positions: Positions
    """In the media item's `times`."""
    interval: float
    """The seconds from one frame to the next: exact for an even timeline, else the mean."""


class Timeline:
    """An even timeline repeats a frame that stays on screen. Any other shows each frame once."""

    def __init__(self, item: MediaItem, selection: FrameSelection, *, even: bool) -> None:
        self._times = item.times
        self._even = even
        self._is_sampled = item.is_sampled
        self.start = max(selection.start or 0.0, float(item.times[0]))
        self.end = min(selection.end or item.seconds, item.seconds)
        if item.kind == "image":
            self.start, self.available = 0.0, 1
            self.asked = Pick(np.zeros(1, np.intp), 0)
            return
        if self.start >= self.end:
            raise BadMedia(
                f"nothing lies between start ({self.start:g} s) and end ({self.end:g} s) in this video of "
                f"{item.seconds:g} s. Choose times within it."
            )
        first = int(self._on_screen_at(np.array([self.start]))[0])
        stop = int(np.searchsorted(self._times, self.end - ROUNDING_SECONDS * (self.end < item.seconds)))
        self._in_window = np.arange(first, max(stop, first + 1))
        self.available = len(self._in_window)
        self.asked = self._as_asked(selection)

    def pick(self, count: int) -> Pick:
        """Exactly `count` frames, which is no more than were asked for."""
        return self.asked if count == len(self.asked.positions) else self._spread(count)

    def _as_asked(self, selection: FrameSelection) -> Pick:
        if selection.num_frames or self._is_sampled:
            return self._spread(min(selection.num_frames or self.available, self.available))
        fewest = min(selection.min_frames or 2, self.available)
        pick = self._at_rate(selection.fps or DEFAULT_FPS)
        return pick if len(pick.positions) >= fewest else self._spread(fewest)

    def _at_rate(self, fps: float) -> Pick:
        count = round((self.end - self.start) * fps)
        if self._even:
            # Frames repeat while the scene stands still, but never faster than the video runs when it moves.
            gaps = np.diff(self._times[self._in_window])
            most = min(round((self.end - self.start) / np.median(gaps)), MAX_MOMENTS) if len(gaps) else 1
            if count > max(most, self.available):
                return self._spread(most if most > 1.1 * self.available else self.available)
            return Pick(self._on_screen_at(self.start + np.arange(count) / fps), 1 / fps)
        # Worked out from the frames, since a video that stands still for days has too many moments to list.
        first_moments = np.ceil((self._times[self._in_window] - ROUNDING_SECONDS - self.start) * fps).clip(min=0)
        moments = np.unique(first_moments[first_moments < count])
        return Pick(np.unique(self._on_screen_at(self.start + moments / fps)), 1 / fps)

    def _spread(self, count: int) -> Pick:
        """From the window's first frame to its last."""
        if count == 1:
            return Pick(self._on_screen_at(np.array([(self.start + self.end) / 2])), self.end - self.start)
        moments, interval = np.linspace(self.start, self._times[self._in_window[-1]], count, retstep=True)
        positions = self._on_screen_at(moments)
        if self._even and self._is_sampled:
            # A client's frames are seldom exactly even, and each stands for the moment nearest to it.
            positions = np.searchsorted((self._times[:-1] + self._times[1:]) / 2, moments)
        if not self._even:
            # Where moments fall on one frame, the later ones move on to its neighbours.
            steps = np.arange(count)
            positions = np.minimum(np.maximum.accumulate(positions - steps), self._in_window[-1] - steps[-1]) + steps
        return Pick(positions, float(interval))

    def _on_screen_at(self, moments: NDArray[np.float64]) -> Positions:
        return np.searchsorted(self._times, moments + ROUNDING_SECONDS + 1e-9, side="right") - 1

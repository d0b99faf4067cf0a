"""What a reply says about a video that could not be read just as it was recorded."""

from collections.abc import Iterator

import numpy as np

from engines.media.videos import VideoInfo

# A gap is longer than both of these: seconds, and usual frames.
GAP_SECONDS, GAP_FRAMES = 2, 10
MOST_LISTED = 3


def video_warnings(info: VideoInfo) -> Iterator[str]:
    if info.is_rate_assumed:
        rate = len(info.times) / info.seconds
        yield f"it records no frame rate, so {rate:.4g} fps was assumed. Send source_fps if that is wrong."
    if not info.is_animation and (gaps := _gaps(info)):
        yield f"it has a gap, with no frames {_listed(gaps)}."
    if info.restarts:
        places = _listed([f"at {seconds:.1f} s" for seconds in info.restarts])
        yield f"its clock jumps {places}, as where recordings are joined. They were taken to follow with no gap."
    if info.index.is_cut_off:
        yield f"it is cut off after {info.seconds:.1f} s, and the rest is missing."
    if info.tracks > 1:
        yield f"it has {info.tracks} video tracks, and only the main one was read. Send another as a file of its own."
    if info.levels:
        yield info.levels.warning


def _gaps(info: VideoInfo) -> list[str]:
    steps = np.diff(info.times)
    if not len(steps):
        return []
    found = np.flatnonzero(steps > max(GAP_SECONDS, GAP_FRAMES * float(np.median(steps))))
    return [f"between {info.times[at]:.1f} s and {info.times[at + 1]:.1f} s" for at in found]


def _listed(places: list[str]) -> str:
    others = len(places) - MOST_LISTED
    return ", ".join(places[:MOST_LISTED]) + (f" and at {others:,} more places" if others > 0 else "")

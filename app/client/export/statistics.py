"""The statistics by which LeRobot's policies normalise what they are given."""

import random
import tempfile
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from app.client.gateway import Json

QUANTILES = (1, 10, 50, 90, 99)
SAMPLED_VIDEOS, SAMPLED_FRAMES, SAMPLED_SIDE = 100, 4, 32


def statistics_of(rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Of each column."""
    rows = rows.astype(np.float64)
    found = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    return found | dict(zip((f"q{share:02}" for share in QUANTILES), np.percentile(rows, QUANTILES, 0), strict=True))


class ActionStatistics:
    """Exact. Each of an action's numbers is kept in a file, so that only one column at a time is in memory."""

    def __init__(self, width: int) -> None:
        self._columns = [tempfile.TemporaryFile() for _ in range(width)]  # noqa: SIM115
        self.count = 0

    def add(self, actions: NDArray[np.float32]) -> None:
        self.count += len(actions)
        for file, column in zip(self._columns, actions.T, strict=True):
            file.write(column.tobytes())

    def close(self) -> Json:
        each = []
        for file in self._columns:
            with file:
                file.seek(0)
                each.append(statistics_of(np.fromfile(file, np.float32)))
        return {name: [float(column[name]) for column in each] for name in each[0]} | {"count": [self.count]}


def pixel_statistics(videos: list[Path]) -> Json:
    """For each colour, from 0 to 1. As in LeRobot itself, they come from a sample."""
    frames, choose = [], random.Random(0)
    for path in videos:
        with av.open(path) as container:
            size: Json = {"width": SAMPLED_SIDE, "height": SAMPLED_SIDE, "interpolation": "POINT"}
            small = [frame.to_ndarray(format="rgb24", **size).copy() for frame in container.decode(video=0)]
        frames += choose.sample(small, min(len(small), SAMPLED_FRAMES))
    found = statistics_of(np.array(frames, np.float64).reshape(-1, 3) / 255)
    return {name: values.reshape(3, 1, 1).tolist() for name, values in found.items()} | {"count": [len(frames)]}

"""Each side's MP4 encoder on the same real frames."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from benchmarks.experiments.base import Skipped, Standalone
from benchmarks.figures import Side, in_order
from benchmarks.footage import FPS, PACKAGE, frames_of, sample
from benchmarks.launches import ENVIRONMENT, OMNI_PLUGINS
from benchmarks.servers import scratch
from engines.media.encode import encode_mp4


class Encoding(Standalone):
    default_rounds = 1

    def run(self) -> None:
        footage = self.options.footage or sample()
        if footage is None:
            raise Skipped(f"{PACKAGE}, which has a sample, could not be fetched. Pass --footage")
        self.results.notes.append(f"the footage is {footage.name}")
        frames = frames_of(footage)
        for number in range(self.rounds):
            for side in in_order(self.options.sides, number):
                with scratch() as folder:
                    self._measure(side, footage, frames, folder / "out.mp4")

    def _measure(self, side: Side, footage: Path, frames: NDArray[np.uint8], mp4: Path) -> None:
        if side == "stock":
            command = [sys.executable, "-m", "benchmarks.stock_encoder", str(footage), str(mp4)]
            seconds = float(subprocess.check_output(command, env=os.environ | ENVIRONMENT | OMNI_PLUGINS).split()[-1])
        else:
            start = time.perf_counter()
            encode_mp4(frames, FPS, mp4)
            seconds = time.perf_counter() - start
        self.results.add(side, "encoding", seconds)
        self.results.add(side, "size", mp4.stat().st_size)
        self.results.add(side, "PSNR", psnr(frames, frames_of(mp4)))
        with av.open(mp4) as container:
            self.results.did(side, "frames", container.streams.video[0].frames)


def psnr(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    """Of the mean squared error over all frames and channels."""
    error = np.mean(
        [np.square(one.astype(np.float32) - other).mean() for one, other in zip(first, second, strict=True)]
    )
    return 10 * math.log10(255**2 / error) if error else math.inf

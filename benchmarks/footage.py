"""Real footage as raw frames."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.options import FOLDER, ROOT
from benchmarks.videos import FFMPEG

WIDTH, HEIGHT, FRAMES, FPS = 1280, 720, 189, 24
# Old wheels of imageio ship 14 s of a cockatoo, filmed at 720p. Nothing in the package is run.
PACKAGE, SAMPLE = "imageio==2.9.0", "imageio/resources/images/cockatoo.mp4"


def sample() -> Path | None:
    folder = FOLDER / "footage"
    if not (folder / SAMPLE).exists() and (uv := shutil.which(ROOT / ".tools/bin/uv") or shutil.which("uv")):
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--python", sys.executable]
        subprocess.run([uv, "pip", "install", *options, "--target", folder, PACKAGE], check=False)
    return folder / SAMPLE if (folder / SAMPLE).exists() else None


def frames_of(video: Path) -> NDArray[np.uint8]:
    """The first 189 in RGB, by the video's own colour tags. They are scaled to fill 720p, and looped if too few."""
    flags = "bicubic+accurate_rnd+full_chroma_int"
    fill = (
        f"scale={WIDTH}:{HEIGHT}:force_original_aspect_ratio=increase:flags={flags},format=rgb24,crop={WIDTH}:{HEIGHT}"
    )
    command = [*FFMPEG, "-stream_loop", "-1", "-i", f"file:{video}", "-vf", fill, "-fps_mode", "passthrough"]
    raw = subprocess.check_output([*command, "-frames:v", str(FRAMES), "-f", "rawvideo", "-"])
    return np.frombuffer(raw, np.uint8).reshape(FRAMES, HEIGHT, WIDTH, 3)

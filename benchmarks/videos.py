"""Ordinary 1080p H.264 videos. Each has an opening of its own, joined to footage that is encoded only once."""

import random
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imageio_ffmpeg

from benchmarks.launches import VIDEOS

FFMPEG = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-y", "-loglevel", "error"]
# In frames. With three of x264's default GOPs they make 30 s.
OPENING, GOP, REST = 15, 250, 135
# All else is x264's default. `stitchable` gives every piece the same headers.
X264 = ["-c:v", "libx264", "-b:v", "6M", "-maxrate", "8M", "-bufsize", "8M", "-x264-params", "stitchable=1"]


@contextmanager
def new_video(times_as_long: int = 1, stretches: int = 1) -> Iterator[Path]:
    """Stretches of 30 s whose first frames no server has seen, so that no cache of bytes or of pixels knows them."""
    body = [_cached(GOP)] * 3 + [_cached(REST)]
    with tempfile.TemporaryDirectory(dir=VIDEOS) as folder:
        listing, video, names = Path(folder, "pieces.txt"), Path(folder, "video.mp4"), []
        for number in range(stretches):
            _encode(OPENING, random.randrange(2**31), opening := Path(folder, f"opening-{number}.mp4"))
            names += [opening.name, *(f"../{piece.name}" for piece in body * times_as_long)]
        listing.write_text("".join(f"file {name}\n" for name in names))
        join = ["-f", "concat", "-safe", "0", "-auto_convert", "0", "-i", str(listing), "-c", "copy"]
        subprocess.run([*FFMPEG, *join, "-movflags", "+faststart", video], check=True)
        yield video


def _cached(frames: int) -> Path:
    piece = VIDEOS / f"piece-{frames}.mp4"
    if not piece.exists():
        _encode(frames, frames, partial := piece.with_suffix(".partial.mp4"))
        partial.rename(piece)
    return piece


def _encode(frames: int, seed: int, destination: Path) -> None:
    """A pan and some grain give the decoder motion and residuals, as a camera would."""
    colours = f"hue=h={seed % 3600 / 10}:b={seed % 101 / 100 - 0.5}"
    scene = f"testsrc2=s=1920x1080:r=30,{colours},scroll=h=0.001:v=0.0005,noise=alls=6:allf=t:all_seed={seed}"
    source = ["-f", "lavfi", "-i", scene, "-frames:v", str(frames), "-pix_fmt", "yuv420p"]
    subprocess.run([*FFMPEG, *source, *X264, destination], check=True)

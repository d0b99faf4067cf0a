"""Writes rendered pixels as files that play everywhere."""

import io
import subprocess
import tempfile
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines.errors import RenderFailed

# FFmpeg converts with BT.601 unless told, while players assume BT.709 for HD. So convert and tag as one.
TO_BT709 = (
    "scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd+full_chroma_int,format=yuv420p,"
    "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv"
)


def encode_picture(picture: Image.Image, file_format: str, quality: int = 100) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **({} if file_format == "png" else {"quality": quality}))
    return buffer.getvalue()


def encode_mp4(frames: NDArray[np.floating], fps: float, destination: Path) -> None:
    """H.264 in yuv420p with the index at the front, from RGB frames in the range 0 to 1."""
    _, height, width, _ = frames.shape
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        *("-y", "-loglevel", "error"),
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", f"{width}x{height}"),
        *("-framerate", str(Fraction(fps).limit_denominator(1001)), "-i", "pipe:0"),
        *("-vf", TO_BT709, "-c:v", "libx264", "-preset", "veryfast", "-crf", "18"),
        *("-movflags", "+faststart", "-f", "mp4", f"file:{destination}"),
    ]
    with tempfile.TemporaryFile() as log:
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as ffmpeg,
        ):
            assert ffmpeg.stdin is not None
            # A frame at a time: a whole 720p clip is 2 GB of floats.
            for frame in frames:
                ffmpeg.stdin.write(_to_bytes(frame))
        if ffmpeg.returncode != 0:
            log.seek(0)
            cause = log.read().decode(errors="replace").strip()
            raise RenderFailed("encoding_failed", f"FFmpeg could not write the MP4: {cause}")


def _to_bytes(frame: NDArray[np.floating]) -> bytes:
    if not np.isfinite(frame).all():
        raise RenderFailed(
            "engine_error", "The model produced invalid pixels. Try a lower guidance_scale or flow_shift."
        )
    return bytes((frame.clip(0, 1) * 255).round().astype(np.uint8).tobytes())

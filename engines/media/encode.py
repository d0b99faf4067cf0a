"""Writes rendered pixels as files that play everywhere."""

import errno
import io
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines.base.errors import RenderFailed, invalid_output
from engines.base.processes import lower_priority
from engines.media.sound import SAMPLE_RATE

# RGB, as bytes or from 0 to 1.
Pixels = NDArray[np.uint8] | NDArray[np.floating]
TO_AAC = ("-c:a", "aac", "-b:a", "192k")
# FFmpeg converts with BT.601 unless told, while players assume BT.709 for HD. So convert and tag as one.
TO_BT709 = (
    "scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd+full_chroma_int,format=yuv420p,"
    "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv"
)

# FFmpeg's exit status after a SIGTERM or SIGINT that it caught.
INTERRUPTED = 255
# Long, since FFmpeg gives way to the model, and the frames of an extension's source are decoded in batches.
STALL_SECONDS = 120.0
STALL_CHECKS = 20


class EncoderStopped(RenderFailed):
    """By a signal, so the same frames may well work again."""


def encode_image(image: Image.Image, file_format: str, quality: int = 100) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, **({} if file_format == "png" else {"quality": quality}))
    return buffer.getvalue()


def encode_mp4(
    frames: Iterable[Pixels], fps: float, destination: Path, sound: NDArray[np.float32] | None = None
) -> None:
    """H.264 in yuv420p with the index at the front. `sound` is stereo at SAMPLE_RATE, and becomes AAC."""
    first = next(rest := iter(frames))
    height, width, _ = first.shape
    with tempfile.NamedTemporaryFile(dir=None if sound is None else destination.parent) as track:
        sound_options: tuple[str, ...] = ()
        if sound is not None:
            track.write(_finite(sound, "sound").clip(-1, 1).T.astype("<f4").tobytes())
            track.flush()
            sound_options = ("-f", "f32le", "-ar", str(SAMPLE_RATE), "-ac", "2", "-i", f"file:{track.name}", *TO_AAC)
        command = [
            imageio_ffmpeg.get_ffmpeg_exe(),
            *("-y", "-loglevel", "error"),
            *("-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", f"{width}x{height}"),
            *("-framerate", str(Fraction(fps).limit_denominator(1001)), "-i", "pipe:0"),
            *sound_options,
            *("-vf", TO_BT709, "-c:v", "libx264", "-preset", "veryfast", "-crf", "18"),
            *("-movflags", "+faststart", "-f", "mp4", f"file:{destination}"),
        ]
        _feed(command, chain([first], rest), destination)


def _kill_if_stalled(ffmpeg: subprocess.Popen[bytes], progress: Callable[[], object], killed: threading.Event) -> None:
    # Checks are counted, and not seconds, so that a pause of the whole host is not held against it.
    seen, idle_checks = None, 0
    while idle_checks < STALL_CHECKS:
        time.sleep(STALL_SECONDS / STALL_CHECKS)
        if ffmpeg.returncode is not None:
            return
        now = progress()
        seen, idle_checks = now, idle_checks + 1 if now == seen else 0
    killed.set()
    ffmpeg.kill()


def _feed(command: list[str], frames: Iterable[Pixels], destination: Path) -> None:
    frames_taken, stalled = 0, threading.Event()

    def progress() -> tuple[int, int]:
        with suppress(OSError):
            return frames_taken, destination.stat().st_mtime_ns
        return frames_taken, 0

    with tempfile.TemporaryFile() as log:
        with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as ffmpeg:
            assert ffmpeg.stdin is not None
            threading.Thread(target=_kill_if_stalled, args=(ffmpeg, progress, stalled), daemon=True).start()
            lower_priority(ffmpeg.pid)
            # A frame at a time: a whole 720p video is 2 GB of floats.
            for frame in frames:
                ffmpeg.stdin.write(_to_bytes(frame))
                frames_taken += 1
        log.seek(0)
        cause = log.read().decode(errors="replace").strip()
        # FFmpeg may exit with 0 after a write that failed, and the log may lie on the same full disk.
        if "No space left" in cause or (destination.exists() and not shutil.disk_usage(destination).free):
            raise OSError(errno.ENOSPC, "No space left on device")
        if stalled.is_set():
            raise EncoderStopped("encoding_failed", f"FFmpeg made no progress for {STALL_SECONDS:g} s. {cause}".strip())
        if ffmpeg.returncode < 0 or ffmpeg.returncode == INTERRUPTED:
            message = f"FFmpeg was stopped with status {ffmpeg.returncode}, perhaps for lack of memory. {cause}"
            raise EncoderStopped("encoding_failed", message.strip())
        if ffmpeg.returncode != 0:
            raise RenderFailed("encoding_failed", f"FFmpeg could not write the MP4: {cause}")


def _to_bytes(frame: Pixels) -> memoryview:
    if frame.dtype != np.uint8:
        frame = (_finite(frame, "pixels").clip(0, 1) * 255).round().astype(np.uint8)
    if frame.flags.c_contiguous:
        return frame.data
    # The engine keeps each colour apart. `tobytes` is far slower to interleave them, and holds the model's GIL.
    packed = np.empty(frame.shape, np.uint8)
    for colour in range(3):
        packed[..., colour] = frame[..., colour]
    return packed.data


def _finite(values: NDArray[Any], what: str) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise invalid_output(what)
    return values

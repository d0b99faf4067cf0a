"""Videos whose frames show their own number, and FFmpeg as the player to compare with."""

import io
import subprocess
from contextlib import contextmanager
from functools import cache
from unittest import mock

import av
import imageio_ffmpeg
import numpy as np

from engines.media.decoding import FrameReader
from engines.media.videos import ROUNDING_SECONDS, probe, read_frames
from tests.support.media import video_of

BITS = 12
SIZE = (96, 32)
H264 = "-c:v libx264 -pix_fmt yuv420p -x264-params keyint=12:scenecut=0:b-adapt=0:bframes=3"
HEVC = "-c:v libx265 -pix_fmt yuv420p -preset ultrafast -x265-params log-level=none:keyint=12:min-keyint=12:bframes=4"

# Frames 0 to 59 last 2 s. The rest come at 2 fps.
RATE_DROP = f"-vf settb=1/3000,setpts=if(lt(N\\,60)\\,N/30\\,2+(N-60)/2)/TB -fps_mode vfr -enc_time_base 1/3000 {H264}"


@cache
def numbered_video(options=H264, suffix=".mp4", *, count=80, fps=10, first=0):
    """Each frame has its number in binary, as bars, which survives any compression."""
    bits = (np.arange(first, first + count)[:, None] >> np.arange(BITS)) & 1
    rows = np.repeat(60 + 130 * bits, SIZE[0] // BITS, axis=1).astype(np.uint8)
    frames = np.broadcast_to(rows[:, None, :, None], (count, SIZE[1], SIZE[0], 3))
    return video_of(frames, "-threads", "1", *options.split(), fps=fps, suffix=suffix)


def numbers_in(frames):
    bars = frames.mean(axis=(1, 3)).reshape(len(frames), BITS, -1).mean(axis=2)
    return ((bars > 125) @ (1 << np.arange(BITS))).tolist()


def played(path, size=SIZE):
    """Every frame that the ffmpeg command shows."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-loglevel", "quiet", "-threads", "1", "-i", path]
    command += ["-fps_mode", "passthrough", "-s", f"{size[0]}x{size[1]}"]
    command += ["-sws_flags", "bicubic+accurate_rnd+full_chroma_int", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True).stdout, np.uint8).reshape(-1, *size[::-1], 3)


def packet_spans(content):
    """Where each video packet lies in an MP4, in file order."""
    with av.open(io.BytesIO(content)) as container:
        return [slice(packet.pos, packet.pos + packet.size) for packet in container.demux(video=0) if packet.size]


def remuxed(content, file_format, edit):
    """With `edit(number, packet)` applied to each packet. It returns whether to keep it."""
    buffer = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(buffer, "w", file_format) as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(source.demux(video=0)):
            if packet.size and edit(number, packet):
                packet.stream = stream
                target.mux(packet)
    return buffer.getvalue()


def sample(source, moments, size):
    """Reads the frame that is on screen at each moment."""
    info = probe(source)
    times, asked = info.times, np.asarray(moments, np.float64)
    before = np.maximum(np.searchsorted(times, asked, "right") - 1, 0)
    after = np.minimum(before + 1, len(times) - 1)
    is_due = times[after] - asked < np.minimum(ROUNDING_SECONDS, asked - times[before])
    return read_frames(source, info, np.where(is_due, after, before).tolist(), size)


@contextmanager
def counting(owner=FrameReader, generator="_labelled_packets"):
    """Collects one item for each that a generator method yields: by default, for each packet decoded."""
    original, seen = getattr(owner, generator), []

    def counted(*arguments):
        for item in original(*arguments):
            seen.append(None)
            yield item

    with mock.patch.object(owner, generator, counted):
        yield seen

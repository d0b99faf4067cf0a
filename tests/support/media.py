import base64
import io
import struct
import subprocess
import tempfile
from pathlib import Path

import av
import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw


def data_url(content):
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


def part(kind, content):
    return {"type": f"{kind}_url", f"{kind}_url": {"url": content if isinstance(content, str) else data_url(content)}}


def text(words):
    return {"type": "text", "text": words}


def saved(image, file_format="png", **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def disc(colour, size=(256, 256)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).circle((size[0] / 2, size[1] / 2), min(size) * 0.4, fill=colour)
    return image


def ffmpeg(*arguments, suffix=".mp4", stdin=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"video{suffix}")
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-loglevel", "error", *arguments, path]
        subprocess.run(command, input=stdin, check=True)
        return path.read_bytes()


def video_of(frames, *options, fps=10, suffix=".mp4"):
    frames = np.stack([np.asarray(frame) for frame in frames])
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{frames.shape[2]}x{frames.shape[1]}", "-r", str(fps)]
    return ffmpeg(*source, "-i", "-", *options, suffix=suffix, stdin=frames.tobytes())


def heic(image, *properties):
    """One picture, with these further (name, content) properties. No library that we install writes HEIC."""
    mp4 = video_of([image], "-c:v", "libx265", "-pix_fmt", "yuv420p", "-x265-params", "log-level=none")
    with av.open(io.BytesIO(mp4)) as container:
        setup, picture = container.streams.video[0].codec_context.extradata, bytes(next(container.demux(video=0)))

    def boxes(*named):
        return b"".join(struct.pack(">I4s", 8 + len(content), name) + content for name, content in named)

    properties = [(b"hvcC", setup), (b"ispe", struct.pack(">4xII", *image.size)), *properties]
    links = struct.pack(">4xIHB", 1, 1, len(properties)) + bytes(0x81 + place for place in range(len(properties)))
    description = boxes(
        (b"hdlr", struct.pack("8x4s13x", b"pict")),
        (b"pitm", struct.pack(">4xH", 1)),
        (b"iinf", struct.pack(">4xH", 1) + boxes((b"infe", struct.pack(">B3xH2x4sx", 2, 1, b"hvc1")))),
        (b"iloc", struct.pack(">B3xBxHHH2xH4xI", 1, 0x44, 1, 1, 1, 1, len(picture))),
        (b"iprp", boxes((b"ipco", boxes(*properties)), (b"ipma", links))),
        (b"idat", picture),
    )
    return boxes((b"ftyp", b"heic\0\0\0\0mif1heic"), (b"meta", bytes(4) + description))


def clock_video(*options, seconds=4, size=(96, 64), suffix=".mp4"):
    """At 10 fps. Each frame's grey level is 50 times its own time."""
    frames = [np.full((size[1], size[0], 3), 5 * index, np.uint8) for index in range(round(seconds * 10))]
    return video_of(frames, *options, suffix=suffix)


def decoded(mp4):
    with av.open(io.BytesIO(mp4)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def luma_psnr(mp4, rendered):
    """On brightness alone, since 4:2:0 discards most of the colour in noise by design."""
    difference = (decoded(mp4) - rendered[0] * 255) @ [0.2126, 0.7152, 0.0722]
    return 10 * np.log10(255**2 / np.mean(difference**2))


def sound_of(mp4):
    """Shaped (channel, time), or None. It must be stereo AAC at 48 kHz."""
    with av.open(io.BytesIO(mp4)) as container:
        for stream in container.streams.audio:
            assert (stream.codec_context.name, stream.sample_rate, stream.channels) == ("aac", 48000, 2)
            assert stream.start_time == container.streams.video[0].start_time == 0
            length = round(stream.duration * stream.time_base * 48000)
            return np.hstack([frame.to_ndarray() for frame in container.decode(stream)])[:, :length]


def frame_rate(mp4):
    with av.open(io.BytesIO(mp4)) as container:
        return float(container.streams.video[0].average_rate)


def assert_plays_everywhere(mp4):
    with av.open(io.BytesIO(mp4)) as container:
        codec = container.streams.video[0].codec_context
        assert "mp4" in container.format.name
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        bt709 = limited_range = 1
        assert (codec.colorspace, codec.color_primaries, codec.color_trc) == (bt709, bt709, bt709)
        assert codec.color_range == limited_range
    assert mp4.index(b"moov") < mp4.index(b"mdat")


def grey_of(image_file):
    return Image.open(io.BytesIO(image_file)).convert("L").getpixel((0, 0))

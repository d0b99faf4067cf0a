"""Small images that stand for a video. Every call blocks."""

import numpy as np
from PIL import Image

from engines.media.encode import encode_image
from engines.media.framing import Size
from engines.media.items import MediaItem, open_video
from engines.media.source import Source

THUMBNAIL_SIDE = 640
SPRITE_SIDE = 320
ROWS, COLUMNS = 4, 4
QUALITY = 85


def thumbnail(source: Source) -> bytes:
    return middle_frame(open_video(source))


def middle_frame(video: MediaItem) -> bytes:
    """As WebP."""
    (frame,) = video.read([len(video.times) // 2], _within(video, THUMBNAIL_SIDE)).frames
    return encode_image(Image.fromarray(frame), "webp", QUALITY)


def spritesheet(source: Source) -> bytes:
    """Always the same grid, so that a client can index it. A short video repeats frames. As JPEG."""
    video = open_video(source)
    positions = np.linspace(0, len(video.times) - 1, ROWS * COLUMNS).round().astype(int).tolist()
    frames = video.read(positions, _within(video, SPRITE_SIDE)).frames
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(frames, ROWS)])
    return encode_image(Image.fromarray(sheet), "jpeg", QUALITY)


def is_whole(preview: bytes) -> bool:
    """A WebP begins with its length, and a JPEG ends with a mark."""
    if preview.startswith(b"RIFF"):
        return int.from_bytes(preview[4:8], "little") == len(preview) - 8
    return preview.endswith(b"\xff\xd9")


def _within(video: MediaItem, side: int) -> Size:
    scale = min(1, side / max(video.size))
    return max(1, round(video.size[0] * scale)), max(1, round(video.size[1] * scale))

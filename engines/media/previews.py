"""Small pictures that stand for a clip. Every call blocks."""

import math

import numpy as np
from PIL import Image

from engines.media.encode import encode_picture
from engines.media.footage import Footage, Size, open_clip
from engines.media.source import Source

THUMBNAIL_SIDE = 640
SPRITE_SIDE = 320
SPRITES, COLUMNS = 16, 4
QUALITY = 85


def thumbnail(source: Source) -> bytes:
    """The middle frame, as WebP."""
    clip = open_clip(source)
    (frame,) = clip.read([len(clip.times) // 2], _within(clip, THUMBNAIL_SIDE)).frames
    return encode_picture(Image.fromarray(frame), "webp", QUALITY)


def spritesheet(source: Source) -> bytes:
    """Always the same grid, so that a client can index it. A short clip repeats frames. As JPEG."""
    clip = open_clip(source)
    width, height = size = _within(clip, SPRITE_SIDE)
    positions = np.linspace(0, len(clip.times) - 1, SPRITES).round().astype(int).tolist()
    sheet = Image.new("RGB", (COLUMNS * width, math.ceil(SPRITES / COLUMNS) * height))
    for index, frame in enumerate(clip.read(positions, size).frames):
        sheet.paste(Image.fromarray(frame), (index % COLUMNS * width, index // COLUMNS * height))
    return encode_picture(sheet, "jpeg", QUALITY)


def is_whole(preview: bytes) -> bool:
    """A WebP begins with its length, and a JPEG ends with a mark."""
    if preview.startswith(b"RIFF"):
        return int.from_bytes(preview[4:8], "little") == len(preview) - 8
    return preview.endswith(b"\xff\xd9")


def _within(clip: Footage, side: int) -> Size:
    scale = min(1, side / max(clip.size))
    return max(1, round(clip.size[0] * scale)), max(1, round(clip.size[1] * scale))

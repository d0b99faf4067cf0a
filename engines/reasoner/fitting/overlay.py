"""Draws the times that Cosmos-Reason1 was trained to read: white on a black strip under each frame."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

FONT_PIXELS = 20
# Pillow's own font is set at a fixed pitch, so that no system font is needed.
PITCH_PIXELS = 12


def with_times(frames: NDArray[np.uint8], timestamps: Sequence[float], strip_height: int) -> NDArray[np.uint8]:
    count, height, width, _ = frames.shape
    font = ImageFont.load_default(FONT_PIXELS)
    stamped = np.empty((count, height + strip_height, width, 3), np.uint8)
    stamped[:, :height] = frames
    for index, seconds in enumerate(timestamps):
        label = f"{seconds:.2f}s"
        # On a narrow frame the strip is drawn wide and then squeezed.
        strip = Image.new("L", (max(width, 2 * PITCH_PIXELS * len(label)), strip_height))
        # Frames are read in pairs, so their labels take different halves.
        centre = strip.width * (0.75 if index % 2 else 0.25)
        draw = ImageDraw.Draw(strip)
        for place, character in enumerate(label):
            x = centre + (place - (len(label) - 1) / 2) * PITCH_PIXELS
            draw.text((x, strip_height / 2), character, fill=255, font=font, anchor="mm")
        stamped[index, height:] = np.asarray(strip.resize((width, strip_height)))[..., None]
    return stamped

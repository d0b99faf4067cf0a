"""Turns decoded frames into 8-bit RGB of one size."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from engines.media.errors import BadMedia
from engines.media.hdr import HDR_TRANSFERS, tone_map

# Without the last two, FFmpeg's fast paths darken the image by a level or two.
SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class RgbScaler:
    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._reformatter = VideoReformatter()

    def scale(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
            # Flattened before scaling, or the colour of unseen pixels would bleed into the edges.
            layer = Image.fromarray(self._convert(frame, "rgba", (frame.width, frame.height)))
            return np.asarray(on_white(layer).resize(self._size, Image.Resampling.BICUBIC))
        if frame.color_trc in HDR_TRANSFERS:
            return tone_map(self._convert(frame, "rgb48le", self._size), frame.color_trc, frame.color_primaries)
        return self._convert(frame, "rgb24", self._size)

    def _convert(self, frame: av.VideoFrame, layout: str, size: tuple[int, int]) -> NDArray[Any]:
        # FFmpeg refuses a matrix that it does not know, where players fall back on the usual one.
        for matrix in (None, Colorspace.ITU709):
            try:
                converted = self._reformatter.reformat(
                    frame, *size, layout, src_colorspace=matrix, dst_colorspace=matrix, interpolation=SCALING
                )
            except av.FFmpegError:
                continue
            return converted.to_ndarray()
        raise BadMedia(f"its {frame.format.name} frames cannot be converted. Encode it as H.264 in yuv420p.")


def on_white(layer: Image.Image) -> Image.Image:
    flat = Image.new("RGB", layer.size, "white")
    flat.paste(layer, mask=layer)
    return flat

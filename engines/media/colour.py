"""Turns decoded frames into 8-bit RGB of one size. HDR is mapped by the constants of ITU-R BT.2100, 2087 and 2408."""

from functools import cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from engines.base.errors import BadMedia

# Without the last two, FFmpeg's fast paths darken the image by a level or two.
SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
WHITE_NITS = 203
HLG_PEAK_NITS = 1000
HLG_SYSTEM_GAMMA = 1.2
SCREEN_GAMMA = 2.4
# Light below this share of white is left alone. All that is brighter is eased into the rest.
KNEE = 0.6
BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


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
            return _tone_map(self._convert(frame, "rgb48le", self._size), frame.color_trc, frame.color_primaries)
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


def _tone_map(signal: NDArray[np.uint16], transfer: int, primaries: int) -> NDArray[np.uint8]:
    # einsum, because a matrix product would start BLAS threads for three columns.
    if transfer == ColorTrc.SMPTE2084:
        light = _pq_light()[signal]
    else:
        light = _hlg_light()[signal]
        luminance = np.einsum("hwc,c->hw", light, BT2020_LUMA)[..., None]
        light *= luminance ** (HLG_SYSTEM_GAMMA - 1) * (HLG_PEAK_NITS / WHITE_NITS)
    planes = np.ascontiguousarray(light.transpose(2, 0, 1))
    if primaries != ColorPrimaries.BT709:
        planes = np.einsum("rc,chw->rhw", BT2020_TO_BT709, planes).clip(min=0)
    # One factor for all three channels keeps the hue.
    brightest = np.maximum(planes.max(axis=0), KNEE)
    excess = (brightest - KNEE) / (1 - KNEE)
    planes *= (KNEE + (1 - KNEE) * excess / (1 + excess)) / brightest
    pixels: NDArray[np.uint8] = (planes ** (1 / SCREEN_GAMMA) * 255 + 0.5).astype(np.uint8)
    return pixels.transpose(1, 2, 0)


@cache
def _pq_light() -> NDArray[np.float32]:
    """For each 16-bit value, as a share of white."""
    root = np.linspace(0, 1, 2**16) ** (1 / 78.84375)
    nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return np.asarray(nits / WHITE_NITS, np.float32)


@cache
def _hlg_light() -> NDArray[np.float32]:
    """For each 16-bit value, as a share of the scene's peak."""
    signal = np.linspace(0, 1, 2**16)
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, upper).astype(np.float32)

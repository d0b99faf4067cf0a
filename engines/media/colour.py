"""Turns decoded frames into 8-bit RGB of one size. HDR is mapped by the constants of ITU-R BT.2100, 2087 and 2408."""

from contextlib import suppress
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


def to_rgb(frame: av.VideoFrame, size: tuple[int, int], reformatter: VideoReformatter) -> NDArray[np.uint8]:
    def convert(layout: str, width: int, height: int) -> NDArray[Any]:
        # FFmpeg refuses a matrix that it does not know, where players fall back on the usual one.
        for matrix in (None, Colorspace.ITU709):
            with suppress(av.FFmpegError):
                return reformatter.reformat(
                    frame, width, height, layout, src_colorspace=matrix, dst_colorspace=matrix, interpolation=SCALING
                ).to_ndarray()
        raise BadMedia(f"its {frame.format.name} frames cannot be converted. Encode it as H.264 in yuv420p.")

    if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
        # Flattened before scaling, or the colour of unseen pixels would bleed into the edges.
        layer = Image.fromarray(convert("rgba", frame.width, frame.height))
        return np.asarray(on_white(layer).resize(size, Image.Resampling.BICUBIC))
    if frame.color_trc in HDR_TRANSFERS:
        return tone_map(convert("rgb48le", *size), frame.color_trc, frame.color_primaries)
    return convert("rgb24", *size)


def on_white(layer: Image.Image) -> Image.Image:
    flat = Image.new("RGB", layer.size, "white")
    flat.paste(layer, mask=layer)
    return flat


def tone_map(signal: NDArray[np.uint16], transfer: int, primaries: int) -> NDArray[np.uint8]:
    # einsum, because a matrix product would start BLAS threads for three columns.
    light = _light_table(transfer)[signal]
    if transfer == ColorTrc.ARIB_STD_B67:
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
def _light_table(transfer: int) -> NDArray[np.float32]:
    """For each 16-bit value: as a share of white for PQ, and of the scene's peak for HLG."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        return np.asarray(nits / WHITE_NITS, np.float32)
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, upper).astype(np.float32)

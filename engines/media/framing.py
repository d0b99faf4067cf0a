"""Fits a frame to the screen as a player does: between black bars if its shape differs, and without combing."""

import math
from collections.abc import Callable
from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]
# Encoders round their sizes, as from 1080 to 1088 or from 720 to 704.
SAME_SHAPE = 0.03


def letterboxed(scaled_to: Callable[[Size], NDArray[np.uint8]], size: Size, widening: float) -> NDArray[np.uint8]:
    """`widening` is the frame's aspect ratio over that of the frames for which `size` was chosen."""
    if math.isclose(widening, 1, rel_tol=SAME_SHAPE):
        return scaled_to(size)
    width, height = max(1, round(size[0] * min(1, widening))), max(1, round(size[1] / max(1, widening)))
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    return np.pad(scaled_to((width, height)), ((top, size[1] - height - top), (left, size[0] - width - left), (0, 0)))


def deinterlaced(frame: av.VideoFrame) -> av.VideoFrame:
    """From this frame alone, so that it is the same whichever others are read."""
    if not frame.interlaced_frame:
        return frame
    try:
        graph = av.filter.Graph()
        source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
        graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
        graph.vpush(frame)
        graph.vpush(None)
        return graph.vpull()
    except av.FFmpegError:  # Such as for a frame of two lines.
        return frame

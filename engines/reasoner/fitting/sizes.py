"""The sizes that an image can take on a model's grid."""

import math

from engines.media.footage import Size
from engines.reasoner.family import Family

# Each size of a model that takes no video is priced by a trial, so there are few of them.
COARSE_STEP = 0.7


def area(size: Size) -> int:
    return size[0] * size[1]


def on_grid(size: tuple[float, float], side: int) -> Size:
    return max(1, round(size[0] / side)) * side, max(1, round(size[1] / side)) * side


def enlarged(size: Size, pixels: int, side: int) -> Size:
    """On the grid, and of at least this many pixels."""
    if area(nearest := on_grid(size, side)) >= pixels:
        return nearest
    scale = math.sqrt(pixels / area(size))
    return math.ceil(size[0] * scale / side) * side, math.ceil(size[1] * scale / side) * side


def ladder(shape: Size, largest: Size, family: Family) -> list[Size]:
    """Rising sizes of about this shape, from one token to `largest`."""
    side = family.token_side
    # Half steps, so that width and height each get their turn to grow.
    scales = (half_steps * side / 2 / max(shape) for half_steps in range(1, 2 * max(largest) // side + 1))
    sizes = (on_grid((shape[0] * scale, shape[1] * scale), side) for scale in scales)
    return [*dict.fromkeys(size for size in sizes if area(size) < area(largest)), largest]


def thinned(sizes: list[Size]) -> list[Size]:
    kept = sizes[-1:]
    for size in reversed(sizes):
        if area(size) <= COARSE_STEP * area(kept[-1]):
            kept.append(size)
    return kept[::-1]

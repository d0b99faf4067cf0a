"""Makes measurements visible: depth and thermal images have more than 8 bits, and fill little of their range."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WHITE_16 = 2**16 - 1
# 16-bit values that all lie below the first look black, and those within the second of each other look flat.
DARK, FLAT = 2**14, 2**12
# A sensor's few stray readings must not set the scale.
PERCENTILES = (0.5, 99.5)


class Levels(NamedTuple):
    """The values that become black and white."""

    black: float
    white: float

    @property
    def warning(self) -> str:
        return f"its values were scaled to be visible: {self.black:g} is black and {self.white:g} is white."

    def to_grey(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        shares = (values.astype(np.float32).clip(self.black, self.white) - self.black) / (self.white - self.black)
        return np.asarray(np.nan_to_num(shares) * 255 + 0.5, np.uint8)


def levels_of(frames: Iterable[NDArray[Any]]) -> Levels | None:
    """One scale for all the frames, or None where they are visible as they are."""
    ends: list[float] = []
    is_16_bit = True
    for values in frames:
        is_16_bit &= values.dtype.itemsize == 2
        # Sensors write these where they have no reading.
        readings = values[np.isfinite(values) & (values != 0) & (values != WHITE_16)]
        if readings.size:
            ends += np.percentile(readings, PERCENTILES, method="nearest").tolist()
    if not ends:
        return None
    low, high = min(ends), max(ends)
    if high < DARK or not is_16_bit:
        return Levels(min(0, low), max(0, high))
    return Levels(low, high) if 0 < high - low < FLAT else None

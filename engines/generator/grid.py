"""The sizes and lengths that Cosmos3 works in."""

import math

Size = tuple[int, int]

# The VAE's grid: sides are multiples of 16, and lengths are 4k+1 frames.
SIDE_STEP = 16
FRAME_STEP = 4

# The sizes that it was trained on, by resolution. Transfer renders no others.
_LANDSCAPES: dict[str, tuple[Size, ...]] = {
    "256": ((256, 256), (320, 256), (320, 192)),
    "480": ((640, 640), (736, 544), (832, 480)),
    "720": ((960, 960), (1104, 832), (1280, 720)),
    "704": ((960, 960), (1088, 832), (1280, 704)),
}
BUCKETS = {name: [*sizes, *((height, width) for width, height in sizes[1:])] for name, sizes in _LANDSCAPES.items()}


def frames_rounded_up(frames: int) -> int:
    return math.ceil((frames - 1) / FRAME_STEP) * FRAME_STEP + 1


def frames_rounded_down(frames: int) -> int:
    return frames - (frames - 1) % FRAME_STEP


def bucket_for(shape: Size, resolution: str) -> Size:
    return min(BUCKETS[resolution], key=lambda size: abs(size[1] / size[0] - shape[1] / shape[0]))


def nearest_aspect_ratio(size: Size) -> str:
    """As a structured prompt spells it."""
    ratios = [(1, 1), (4, 3), (3, 4), (16, 9), (9, 16)]
    return "{},{}".format(*min(ratios, key=lambda ratio: abs(size[0] / size[1] - ratio[0] / ratio[1])))


def resolution_near(size: Size) -> str:
    return min(BUCKETS, key=lambda name: abs(math.log(math.prod(bucket_for(size, name)) / math.prod(size))))

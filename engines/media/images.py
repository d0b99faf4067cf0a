"""Reads an image as a viewer would show it."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from engines.base.errors import BadMedia
from engines.media.colour import HDR_TRANSFERS, on_white, tone_map
from engines.media.levels import WHITE_16, Levels, levels_of
from engines.media.source import MAX_PIXELS, TOO_LARGE, FileType, Source, file_type, open_source

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

# Named, because some of Pillow's other readers run outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# The further images in a JPEG or a TIFF are previews or pages.
ANIMATED_FORMATS = ("PNG", "WEBP", "GIF", "AVIF")
# JPEG's own shrinking is coarse, so it stops this far above the size asked for.
DRAFT_HEADROOM = 2
JPEG_SCAN, JPEG_END = b"\xff\xda", b"\xff\xd9"
# No zeros, which libjpeg fills in itself. With each restart marker, since it skips what comes before one.
JPEG_ENDINGS = [
    filler + b"".join(bytes([0xFF, 0xD0 + (first + step) % 8]) + filler for step in range(8)) + JPEG_END
    for filler, first in ((bytes(range(1, 0xFF, 4)), 0), (bytes(range(0xFE, 0, -4)), 4))
]
# Pillow's modes for one channel of over 8 bits.
DEEP_GREY = ("I", "F", "I;16", "I;16L", "I;16B")

# EXIF's orientations.
UPRIGHT, SIDEWAYS = 1, (5, 6, 7, 8)

SEND_AN_IMAGE = f"Send one of: {', '.join(FORMATS)}."
IS_A_VIDEO = "this is a video, not an image. Send it as a video, or send one of its frames."
DAMAGED = "the image is damaged or cut off. Save it again and resend it."
REFUSALS = {
    FileType.EMPTY: "the file is empty. Check the upload, and send the image again.",
    FileType.HEIC: DAMAGED,
    FileType.JPEG: DAMAGED,
    FileType.WEBP: DAMAGED,
    FileType.IMAGE: DAMAGED,
    FileType.SOUND: f"this is sound, not an image. {SEND_AN_IMAGE}",
    FileType.MP4: IS_A_VIDEO,
    FileType.VIDEO: IS_A_VIDEO,
    FileType.UNKNOWN: f"this is not an image. {SEND_AN_IMAGE}",
}


@dataclass(frozen=True)
class ImageInfo:
    width: int
    height: int
    is_animated: bool
    is_deep_grey: bool = False
    may_lack_detail: bool = False
    """A progressive JPEG that is cut off between two passes cannot be told from one that lacks only its end."""


def probe_image(source: Source) -> ImageInfo:
    """The upright size, from the header."""
    with opened_image(source) as (stored, orientation):
        is_animated = stored.format in ANIMATED_FORMATS and getattr(stored, "is_animated", False)
        may_lack_detail = "progressive" in stored.info and _lacks_end_marker(source)
        return ImageInfo(*_turned(stored.size, orientation), is_animated, stored.mode in DEEP_GREY, may_lack_detail)


def image_levels(sources: Iterable[Source]) -> Levels | None:
    """For images of deep grey, which it decodes."""

    def values(source: Source) -> np.ndarray:
        with opened_image(source) as (stored, _):
            return np.asarray(stored)

    return levels_of(map(values, sources))


def read_image(source: Source, size: tuple[int, int] | None = None, levels: Levels | None = None) -> Image.Image:
    """Upright 8-bit sRGB, whatever the content's label says. Of an animation, the first frame."""
    try:
        with opened_image(source) as (stored, orientation):
            return upright_rgb(stored, orientation, size, levels)
    except BadMedia:
        if file_type(source) is FileType.JPEG and (image := _read_unended(source, size)):
            return image
        raise


def upright_rgb(
    stored: Image.Image, orientation: int, size: tuple[int, int] | None, levels: Levels | None = None
) -> Image.Image:
    width, height = _turned(size, orientation) if size else stored.size
    draft = stored.draft(None, (width * DRAFT_HEADROOM, height * DRAFT_HEADROOM))
    stored.load()
    image = _to_rgb(stored, levels).resize((width, height), Image.Resampling.BICUBIC, draft[1] if draft else None)
    image.info.clear()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


@contextmanager
def opened_image(source: Source) -> Iterator[tuple[ImageFile.ImageFile, int]]:
    try:
        with open_source(source) as file, Image.open(file, formats=FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise BadMedia(TOO_LARGE)
            yield stored, _orientation(stored, file)
    except BadMedia:
        raise
    except Image.DecompressionBombError as error:
        raise BadMedia(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadMedia(REFUSALS[file_type(source)]) from error
    except Exception as error:  # Pillow's readers raise many types on damaged files.
        raise BadMedia(f"the image is damaged ({str(error).strip()}). Save it again and resend it.") from error


def _lacks_end_marker(source: Source) -> bool:
    with open_source(source) as file:
        content = file.read()
    return content.rfind(JPEG_END) < content.rfind(JPEG_SCAN)


def _read_unended(source: Source, size: tuple[int, int] | None) -> Image.Image | None:
    """A JPEG that lacks nothing but its end marker looks the same whatever is put before that."""
    with open_source(source) as file:
        content = file.read().removesuffix(JPEG_END[:1])
    images = []
    for ending in JPEG_ENDINGS:
        with suppress(BadMedia), opened_image(content + ending) as (stored, orientation):
            images.append(upright_rgb(stored, orientation, size))
    return images[0] if len(images) == 2 and images[0].tobytes() == images[1].tobytes() else None


def _orientation(stored: Image.Image, file: IO[bytes]) -> int:
    if stored.format == "TIFF":
        return UPRIGHT  # Pillow turns it while reading.
    with suppress(Exception):  # A viewer shows an image whose EXIF is damaged.
        if stored.format == "PNG" and "exif" not in stored.info and (exif := _late_png_exif(file)):
            stored.info["exif"] = exif
        # The base method, because the PNG reader's own decodes the pixels first.
        return int(Image.Image.getexif(stored).get(ExifTags.Base.Orientation, UPRIGHT))
    return UPRIGHT


def _late_png_exif(file: IO[bytes]) -> bytes | None:
    """Some writers put it after the pixels."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", header)
        if name == b"eXIf":
            return file.read(min(length, ImageFile.SAFEBLOCK))
        if name == b"IEND":
            break
        file.seek(length + 4, io.SEEK_CUR)
    return None


def _turned(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in SIDEWAYS else size


def _to_rgb(image: Image.Image, levels: Levels | None) -> Image.Image:
    profile, tags = image.info.get("icc_profile"), image.info.get("nclx_profile", {})
    if (transfer := tags.get("transfer_characteristics")) in HDR_TRANSFERS and image.mode == "RGB":
        return Image.fromarray(tone_map(np.asarray(image, np.uint16) * 257, transfer, tags["color_primaries"]))
    if image.mode in DEEP_GREY:  # Pillow would clip it to white.
        values = np.asarray(image)
        grey = (levels or Levels(0, WHITE_16)).to_grey(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    is_grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        image = on_white(image.convert("RGBA"))
    if profile:
        with suppress(ImageCms.PyCMSError, OSError):  # A viewer ignores a profile that is damaged or does not fit.
            mode = "CMYK" if image.mode == "CMYK" else "L" if is_grey else "RGB"
            to_srgb = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
            return to_srgb.apply(image.convert(mode))
    return image if image.mode == "RGB" else image.convert("RGB")

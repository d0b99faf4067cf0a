"""Reads an image as a viewer would show it."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from engines.base.errors import BadMedia
from engines.media.colour import on_white
from engines.media.source import MAX_PIXELS, TOO_LARGE, FileType, Source, file_type, open_source

# Named, because some of Pillow's other readers run outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# The further images in a JPEG or a TIFF are previews or pages.
ANIMATED_FORMATS = ("PNG", "WEBP", "GIF", "AVIF")
# JPEG's own shrinking is coarse, so it stops this far above the size asked for.
DRAFT_HEADROOM = 2

# EXIF's orientations.
UPRIGHT, SIDEWAYS = 1, (5, 6, 7, 8)

SEND_AN_IMAGE = f"Send one of: {', '.join(FORMATS)}."
IS_A_VIDEO = "this is a video, not an image. Send it as a video, or send one of its frames."
DAMAGED = "the image is damaged or cut off. Save it again and resend it."
REFUSALS = {
    FileType.EMPTY: "the file is empty. Check the upload, and send the image again.",
    FileType.HEIC: "HEIC images are not supported. Save it as JPEG or PNG.",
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


def probe_image(source: Source) -> ImageInfo:
    """The upright size, from the header."""
    with _opened(source) as (stored, orientation):
        width, height = _turned(stored.size, orientation)
        return ImageInfo(width, height, stored.format in ANIMATED_FORMATS and getattr(stored, "is_animated", False))


def read_image(source: Source, size: tuple[int, int] | None = None) -> Image.Image:
    """Upright 8-bit sRGB, whatever the content's label says. Of an animation, the first frame."""
    with _opened(source) as (stored, orientation):
        width, height = _turned(size, orientation) if size else stored.size
        draft = stored.draft(None, (width * DRAFT_HEADROOM, height * DRAFT_HEADROOM))
        stored.load()
        image = _to_rgb(stored).resize((width, height), Image.Resampling.BICUBIC, draft[1] if draft else None)
    image.info.clear()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


@contextmanager
def _opened(source: Source) -> Iterator[tuple[ImageFile.ImageFile, int]]:
    try:
        with open_source(source) as file, Image.open(file, formats=FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise BadMedia(TOO_LARGE)
            if stored.mode in ("I", "F"):
                raise BadMedia("its 32-bit values have no agreed black and white. Save it with 8 or 16 bits.")
            yield stored, _orientation(stored, file)
    except BadMedia:
        raise
    except Image.DecompressionBombError as error:
        raise BadMedia(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadMedia(REFUSALS[file_type(source)]) from error
    except Exception as error:  # Pillow's readers raise many types on damaged files.
        raise BadMedia(f"the image is damaged ({error}). Save it again and resend it.") from error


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


def _to_rgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white.
        levels = np.asarray(image)
        grey = (levels >> 8).astype(np.uint8)
        if "transparency" in image.info:
            grey[levels == image.info["transparency"]] = 255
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

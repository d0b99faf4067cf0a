"""Reads a picture as a viewer would show it."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from engines.media.errors import BadMedia

# Named, because some of Pillow's other readers run outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
MAX_PIXELS = 80_000_000
TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels. Scale it down."


def read_picture(content: bytes) -> Image.Image:
    """Upright 8-bit RGB, whatever the content's label says."""
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise BadMedia(TOO_LARGE)
            picture = _to_rgb(ImageOps.exif_transpose(opened))
    except BadMedia:
        raise
    except Image.DecompressionBombError as error:
        raise BadMedia(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadMedia(f"this is not a picture. Send one of: {', '.join(FORMATS)}.") from error
    except Exception as error:  # Pillow's readers raise many types on damaged files.
        raise BadMedia(f"the picture is damaged ({error}). Save it again and resend it.") from error
    picture.info.clear()
    return picture


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise BadMedia("its 32-bit values have no agreed black and white. Save it with 8 or 16 bits.")
    if picture.mode.startswith("I;16"):
        # Pillow would clip 16-bit grey to white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")

"""Media in memory or on disk: one reader for both, its identity and its file type. Every call blocks."""

import hashlib
import io
import os
import re
from enum import Enum
from functools import lru_cache
from pathlib import Path

from engines.base.errors import BadMedia

Source = bytes | Path
MAX_PIXELS = 80_000_000
"""For one image or frame."""
TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels, which is the most that max_media_pixels can be. Scale it down."
# A larger file is known by its path and dates, since a question may be about a few seconds of it.
MAX_HASHED_BYTES = 2**29
HEAD_BYTES = 1024
# No frame of a Motion JPEG stream is longer.
JPEG_FRAME_BYTES = 2**24


class _NamelessReader(io.BufferedReader):
    """FFmpeg takes a file's name as a hint of its format."""

    name = ""


def open_source(source: Source) -> io.BytesIO | io.BufferedReader:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    try:
        return _NamelessReader(io.FileIO(source))
    except OSError as error:
        remedy = "Check the path, or whether it was just deleted."
        raise BadMedia(f"the file cannot be read ({error.strerror}). {remedy}") from error


def version_of(path: Path) -> tuple[int, ...]:
    """Changes when the file is rewritten or replaced."""
    with open_source(path) as file:
        status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def identity_of(source: Source) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    version = version_of(source)
    return _digest(source, version) if version[0] <= MAX_HASHED_BYTES else f"{source} {version}"


@lru_cache(maxsize=256)
def _digest(path: Path, _version: tuple[int, ...]) -> str:
    with open_source(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileType(Enum):
    """Each value is a pattern for the start of a file. The first that fits wins."""

    EMPTY = rb"\Z"
    HEIC = rb"....ftyp(hei[cxms]|hev[cxms]|mif1)"
    JPEG = rb"\xff\xd8\xff"
    WEBP = rb"RIFF....WEBP"
    IMAGE = rb"\x89PNG|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|....ftypavif"
    SOUND = rb"ID3|fLaC|RIFF....WAVE|FORM....AIF|#!AMR|caff|....ftypM4A|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]"
    MP4 = rb"....(ftyp|moov|mdat|wide|styp|moof)"
    VIDEO = (
        rb"\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|OggS|\x30\x26\xb2\x75|\0\0\x01\xba|\0\0\0\x01"
        rb"|(G.{187}){4}|(....G.{187}){4}|\0\0\x01[\xb0\xb3]|IMKH|DHAV|DAHUA|DKIF|YUV4MPEG2|\x06\x0e\x2b\x34"
    )
    UNKNOWN = rb""


def file_type(source: Source) -> FileType:
    with open_source(source) as file:
        head = file.read(HEAD_BYTES)
    return next(kind for kind in FileType if re.match(kind.value, head, re.DOTALL))


def has_further_jpegs(source: Source) -> bool:
    """Thumbnails count too, so this only tells where a search for frames is not worth its time."""
    with open_source(source) as file:
        return file.read(JPEG_FRAME_BYTES).count(b"\xff\xd8\xff") > 1


def is_photo(source: Source) -> bool:
    """A camera's JPEG can have further images behind it, such as a gain map, and so pass for Motion JPEG."""
    with open_source(source) as file:
        return re.search(rb"\xff\xe1..Exif\0|\xff\xe2..MPF\0", file.read(HEAD_BYTES), re.DOTALL) is not None

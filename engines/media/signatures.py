"""Tells from its first bytes what a file is, so that a refusal can say what was sent instead."""

import re
from enum import Enum

from engines.media.source import Source, open_source

HEAD_BYTES = 1024


class Kind(Enum):
    """Each value is a pattern for the start of a file. The first that fits wins."""

    EMPTY = rb"\Z"
    HEIC = rb"....ftyp(hei[cxms]|mif1)"
    JPEG = rb"\xff\xd8\xff"
    WEBP = rb"RIFF....WEBP"
    IMAGE = rb"\x89PNG|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|....ftypavif"
    SOUND = rb"ID3|fLaC|RIFF....WAVE|FORM....AIF|#!AMR|caff|....ftypM4A|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]"
    MP4 = rb"....(ftyp|moov|mdat|wide|styp|moof)"
    VIDEO = (
        rb"\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|OggS|\x30\x26\xb2\x75|\0\0\x01\xba|\0\0\0\x01"
        rb"|(G.{187}){4}|(....G.{187}){4}"
    )
    UNKNOWN = rb""


def kind_of(source: Source) -> Kind:
    with open_source(source) as file:
        head = file.read(HEAD_BYTES)
    return next(kind for kind in Kind if re.match(kind.value, head, re.DOTALL))


def is_photo(source: Source) -> bool:
    """A camera's JPEG can have further images behind it, such as a gain map, and so pass for Motion JPEG."""
    with open_source(source) as file:
        return re.search(rb"\xff\xe1..Exif\0|\xff\xe2..MPF\0", file.read(HEAD_BYTES), re.DOTALL) is not None

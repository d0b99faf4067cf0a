import io
import struct
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFile, ImageOps

from engines.base.errors import BadMedia
from engines.media.images import ImageInfo, probe_image, read_image
from engines.media.items import open_image
from tests.support.media import disc, ffmpeg, heic, saved

GREY_16 = Image.fromarray(np.full((4, 4), 0x8000, np.uint16))


def with_orientation(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def marked():
    image = Image.new("RGB", (48, 32), "black")
    image.paste("white", (0, 0, 16, 16))
    return image


def difference(image, other):
    return np.abs(np.asarray(image, int) - np.asarray(other, int)).mean()


def icc_profile(device, space, connection, tags):
    start = 132 + 12 * len(tags)
    table = body = b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(body), len(content))
        body += content
    header = struct.pack(">I4xI4s4s4s12x4s", start + len(body), 0x02100000, device, space, connection, b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def grey_ink_profile():
    """A press on which any ink but black gives 50% lightness and no colour."""
    ramp = bytes(range(256))
    corners = bytes([255, 128, 128, 0, 128, 128] + [128, 128, 128, 0, 128, 128] * 7)
    identity = struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    table = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + identity + ramp * 4 + corners + ramp * 3
    return icc_profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})


@pytest.mark.parametrize(
    ("image", "file_format", "options", "colour"),
    [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "png", {}, (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 128)), "webp", {"lossless": True}, (255, 127, 127)),
        (Image.new("LA", (4, 4), (0, 128)), "png", {}, (127, 127, 127)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "jpeg", {}, (0, 255, 255)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "jpeg", {"icc_profile": grey_ink_profile()}, (119, 119, 119)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "tiff", {"icc_profile": grey_ink_profile()}, (119, 119, 119)),
        (Image.new("RGB", (4, 4), "red"), "png", {"icc_profile": grey_ink_profile()}, (255, 0, 0)),
        (Image.new("RGB", (4, 4), "red"), "png", {"icc_profile": b"damaged"}, (255, 0, 0)),
        (GREY_16, "png", {}, (128, 128, 128)),
        (GREY_16, "tiff", {}, (128, 128, 128)),
        (GREY_16, "png", {"transparency": 0x8000}, (255, 255, 255)),
        (Image.new("RGB", (4, 4), "red"), "gif", {}, (255, 0, 0)),
        (Image.new("P", (4, 4), 0), "gif", {"transparency": 0}, (255, 255, 255)),
        (Image.new("1", (4, 4), 1), "png", {}, (255, 255, 255)),
    ],
)
def test_colours_read_as_a_viewer_shows_them(image, file_format, options, colour):
    for size in (None, (2, 6)):
        read = read_image(saved(image, file_format, **options), size)
        assert (read.mode, read.size, read.info) == ("RGB", size or (4, 4), {})
        assert read.getpixel((0, 0)) == pytest.approx(colour, abs=2)


def test_an_rgb_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    content = saved(Image.new("RGB", (4, 4), "red"), icc_profile=red_for_blue)
    assert read_image(content).getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)


@pytest.mark.parametrize(
    ("layout", "samples", "suffix", "colour"),
    [
        ("rgb48be", [0xC000, 0x8000, 0x4000], ".png", (192, 128, 64)),
        ("rgb48le", [0xC0C0, 0x8080, 0x4040], ".tiff", (192, 128, 64)),
        ("rgba64be", [0xFFFF, 0, 0, 0x8000], ".png", (255, 127, 127)),
        ("ya16be", [0x4000, 0x8000], ".png", (159, 159, 159)),
    ],
)
def test_16_bit_colour_and_alpha(layout, samples, suffix, colour):
    source = ["-f", "rawvideo", "-pix_fmt", layout, "-s", "2x2", "-i", "-"]
    content = ffmpeg(*source, suffix=suffix, stdin=np.array(samples * 4, ">u2").tobytes())
    assert read_image(content).getpixel((0, 0)) == pytest.approx(colour, abs=1)


@pytest.mark.parametrize("file_format", ["jpeg", "png", "webp", "tiff", "avif"])
def test_a_photo_is_turned_upright_once(file_format):
    for orientation in range(1, 9):
        tagged = marked()
        tagged.info["exif"] = with_orientation(orientation).tobytes()
        expected = ImageOps.exif_transpose(tagged)
        content = saved(marked(), file_format, exif=with_orientation(orientation))

        assert probe_image(content) == ImageInfo(*expected.size, is_animated=False)
        assert difference(read_image(content), expected) < 3
        assert difference(read_image(content, (10, 20)), expected.resize((10, 20))) < 3
        assert difference(read_image(saved(read_image(content))), expected) < 3


def test_exif_behind_the_pixels_of_a_png_counts():
    content = saved(marked(), exif=with_orientation(6))
    start, stop = content.index(b"eXIf") - 4, content.index(b"IDAT") - 4
    moved = content[:start] + content[stop:-12] + content[start:stop] + content[-12:]
    assert probe_image(moved) == ImageInfo(32, 48, is_animated=False)
    assert read_image(moved) == read_image(content)


def test_damaged_exif_is_ignored():
    assert read_image(saved(marked(), exif=b"Exif\0\0damaged!")).tobytes() == marked().tobytes()


@pytest.mark.parametrize("file_format", ["jpeg", "png", "gif", "bmp", "tiff", "webp"])
def test_probing_decodes_no_pixels(file_format):
    content = saved(marked(), file_format)
    with mock.patch.object(type(Image.open(io.BytesIO(content))), "load") as load:
        assert probe_image(content) == ImageInfo(48, 32, is_animated=False)
    load.assert_not_called()


@pytest.mark.parametrize(
    ("file_format", "is_animated"), [("gif", True), ("png", True), ("webp", True), ("tiff", False), ("mpo", False)]
)
def test_pages_and_previews_are_not_animation(file_format, is_animated):
    content = saved(marked(), file_format, save_all=True, append_images=[Image.new("RGB", (48, 32), "red")])
    assert probe_image(content).is_animated is is_animated
    assert difference(read_image(content), marked()) < 3


def test_a_jpeg_that_shrinks_much_is_never_decoded_at_full_size():
    original = disc("red", (1001, 803))
    decoded_widths, load = set(), ImageFile.ImageFile.load

    def noting_the_width(image):
        decoded_widths.add(image.width)
        return load(image)

    with mock.patch.object(ImageFile.ImageFile, "load", noting_the_width):
        small = read_image(saved(original, "jpeg", quality=95), (60, 48))
    assert decoded_widths == {126}
    assert difference(small, original.resize((60, 48))) < 1


def test_a_heic_photo_is_turned_upright_and_hdr_is_tone_mapped():
    photo = marked().resize((96, 64), Image.Resampling.NEAREST)
    content = heic(photo, (b"irot", b"\1"))
    assert probe_image(content) == ImageInfo(64, 96, is_animated=False)
    assert difference(read_image(content), photo.rotate(90, expand=True)) < 3
    with pytest.raises(BadMedia, match="damaged"):
        read_image(content[:-20])

    # In PQ, 96 of 255 is 25 nits, which is 106 on a screen whose white is 203.
    hdr = heic(Image.new("RGB", (64, 64), (96, 96, 96)), (b"colr", b"nclx" + struct.pack(">3HB", 9, 16, 9, 0)))
    assert read_image(hdr).getpixel((0, 0)) == pytest.approx((106, 106, 106), abs=3)


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 1}, {"progressive": True}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else_goes_missing_silently(options):
    content = saved(disc("red", (48, 16)), "jpeg", **options)
    whole = read_image(content)
    assert read_image(content[:-2]) == read_image(content[:-1]) == whole
    assert not open_image(content).warnings
    for end in range(content.index(b"\xff\xda"), len(content)):
        with suppress(BadMedia):
            assert read_image(content[:end]) == whole or "may be cut off" in "".join(open_image(content[:end]).warnings)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("file_format", ["jpeg", "png"])
def test_a_image_that_is_cut_off_is_refused(file_format):
    content = saved(disc("red"), file_format)
    with pytest.raises(BadMedia, match="damaged"):
        read_image(content[: len(content) // 2])

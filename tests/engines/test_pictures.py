import numpy as np
import pytest
from PIL import Image

from engines.media.errors import BadMedia
from engines.media.pictures import read_picture
from tests.support.media import saved


@pytest.mark.parametrize(
    ("picture", "file_format", "colour"),
    [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "jpeg", (0, 255, 255)),
        (Image.fromarray(np.full((4, 4), 0x8000, np.uint16)), "png", (128, 128, 128)),
        (Image.new("RGB", (4, 4), "red"), "gif", (255, 0, 0)),
    ],
    ids=["alpha", "cmyk", "16-bit", "palette"],
)
def test_colours_read_as_a_viewer_shows_them(picture, file_format, colour):
    assert read_picture(saved(picture, file_format)).getpixel((0, 0)) == pytest.approx(colour, abs=2)


def test_a_photo_is_turned_upright_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = read_picture(saved(Image.new("RGB", (40, 20)), "jpeg", exif=exif))
    assert upright.size == read_picture(saved(upright)).size == (20, 40)


@pytest.mark.parametrize("mode", ["F", "I"])
def test_values_with_no_agreed_range_are_refused(mode):
    with pytest.raises(BadMedia, match="8 or 16 bits"):
        read_picture(saved(Image.new(mode, (4, 4)), "tiff"))


def test_a_huge_picture_is_refused_before_it_is_decoded():
    with pytest.raises(BadMedia, match="Scale it down"):
        read_picture(saved(Image.new("1", (9000, 9000))))

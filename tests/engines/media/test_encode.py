import numpy as np
import pytest

from engines.base.errors import RenderFailed
from engines.media.encode import encode_mp4
from tests.support.media import assert_plays_everywhere, decoded, frame_rate


@pytest.mark.parametrize("colour", [(230, 20, 20), (20, 200, 40), (0, 0, 0), (255, 255, 255)])
def test_colours_survive_a_decoder_that_follows_the_tags(tmp_path, colour):
    encode_mp4(np.broadcast_to(np.float32(colour) / 255, (5, 32, 48, 3)), 29.97, tmp_path / "out")
    mp4 = (tmp_path / "out").read_bytes()

    assert_plays_everywhere(mp4)
    assert (decoded(mp4).shape, frame_rate(mp4)) == ((5, 32, 48, 3), pytest.approx(29.97))
    assert decoded(mp4)[2, 16, 24].tolist() == pytest.approx(colour, abs=3)


@pytest.mark.parametrize("as_bytes", [False, True])
def test_the_order_of_pixels_in_memory_does_not_change_the_file(tmp_path, as_bytes):
    planes = np.random.default_rng(0).random((3, 5, 32, 48), np.float32)
    planar = ((planes * 255).astype(np.uint8) if as_bytes else planes).transpose(1, 2, 3, 0)
    encode_mp4(planar, 24, tmp_path / "planar")
    encode_mp4(np.ascontiguousarray(planar), 24, tmp_path / "packed")
    assert (tmp_path / "planar").read_bytes() == (tmp_path / "packed").read_bytes()


def test_invalid_pixels_fail_instead_of_making_a_black_video(tmp_path):
    with pytest.raises(RenderFailed, match="invalid pixels"):
        encode_mp4(np.full((1, 16, 16, 3), np.nan, np.float32), 24, tmp_path / "out")


def test_a_file_that_cannot_be_written_fails_with_ffmpeg_s_cause(tmp_path):
    with pytest.raises(RenderFailed, match="No such file"):
        encode_mp4(np.zeros((50, 256, 256, 3), np.float32), 24, tmp_path / "missing" / "out")

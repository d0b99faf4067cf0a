"""What kind of media a file is taken for, and what the reply says was assumed."""

import numpy as np
import pytest
from PIL import Image

from engines.base.errors import BadMedia
from engines.media import animations
from engines.media.items import open_frames, open_media, open_video
from tests.support.media import disc, ffmpeg, saved
from tests.support.videos import HEVC, SIZE, numbered_video, numbers_in


def greys(media):
    return media.read(range(len(media.times)), media.size).frames[:, 0, :, 0].tolist()


def row(values, dtype, file_format="tiff"):
    return saved(Image.fromarray(np.array([values], dtype)), file_format)


@pytest.mark.parametrize(
    ("content", "shown", "scale"),
    [
        (row([0, 400, 2000, 65535], np.uint16, "png"), [0, 51, 255, 255], "0 is black and 2000 is white"),
        (row([400] * 299 + [2000] * 100 + [60000], np.uint16), [51] * 299 + [255] * 101, "and 2000 is white"),
        (row([29000, 29200, 30000], ">u2"), [0, 51, 255], "29000 is black and 30000 is white"),
        (row([np.nan, 0.5, 2.5, np.inf], np.float32), [0, 51, 255, 255], "0 is black and 2.5 is white"),
        (row([-20, 0, 80], np.int32), [0, 51, 255], "-20 is black and 80 is white"),
        (row([0, 257, 51400], np.uint16, "png"), [0, 1, 200], None),
        (row([0, 0], np.uint16, "png"), [0, 0], None),
    ],
    ids=["millimetres", "a stray reading", "thermal", "metres", "signed", "a photo", "no readings"],
)
def test_measurements_are_scaled_to_be_visible(content, shown, scale):
    image = open_media(content)
    assert greys(image) == [shown]
    assert [scale in warning for warning in image.warnings] == [True] * bool(scale)


def test_all_frames_of_a_depth_video_share_one_scale():
    depths = np.array([[0, 0], [400, 800], [400, 2000]], "<u2")
    raw = ["-f", "rawvideo", "-pix_fmt", "gray16le", "-s", "2x1", "-i", "-"]
    video = open_video(ffmpeg(*raw, "-c:v", "ffv1", suffix=".mkv", stdin=depths.tobytes()))
    for media in (video, open_frames([row(frame, np.uint16) for frame in depths], [0, 1, 2], 3)):
        assert greys(media) == [[0, 0], [51, 102], [51, 255]]
        assert media.warnings == ["its values were scaled to be visible: 0 is black and 2000 is white."]


@pytest.mark.parametrize(
    ("options", "suffix"), [("", ".mjpeg"), ("-f mpjpeg", ".cgi"), (f"{HEVC}:vui-timing-info=0", ".hevc")]
)
def test_a_stream_with_no_rate_says_so_and_takes_one(options, suffix):
    content = numbered_video(options, suffix, count=20)
    assert "25 fps was assumed" in open_media(content, prefer_image=True).warnings[0]
    timed = open_media(content, source_fps=5)
    video = timed.read([1, 19], SIZE)
    assert (timed.seconds, timed.warnings, video.timestamps, numbers_in(video.frames)) == (4, [], [0.2, 3.8], [1, 19])


def test_a_camera_s_stream_is_told_from_a_photo_with_more_behind_it():
    exif = Image.Exif()
    exif[0x010F] = "camera"
    photo, small = saved(disc("red", (64, 64)), "jpeg", exif=exif), saved(disc("red", (16, 16)), "jpeg")
    assert len(open_media(photo * 6).times) == 6
    for content in (photo * 2, photo + small * 5, saved(disc("red"), "jpeg") + small, photo + numbered_video()):
        assert open_media(content).kind == "image"


def test_an_animated_webp_has_the_times_that_a_browser_gives_it(monkeypatch):
    pages = [Image.new("RGBA", (2, 2), colour) for colour in ("black", (100, 100, 100), (0, 0, 0, 0))]
    content = saved(pages[0], "webp", save_all=True, append_images=pages[1:], duration=[250, 0, 3000], lossless=True)
    video = open_media(content)
    assert (video.times.tolist(), video.seconds) == ([0, 0.25, 0.35], 3.35)
    assert greys(video) == [[0, 0], [100, 100], [255, 255]]
    assert "only the first frame" in open_media(content, prefer_image=True).warnings[0]
    monkeypatch.setattr(animations, "MOST_PIXELS_IN_ALL", 11)
    with pytest.raises(BadMedia, match="12 pixels in all"):
        open_video(content)


def test_a_dashcam_s_second_track_and_a_recording_that_lost_power_are_reported():
    assert "it has 2 video tracks" in open_video(numbered_video("-map 0 -map 0", count=2)).warnings[0]
    whole = numbered_video("", ".avi")
    assert "it is cut off after" in open_video(whole[: len(whole) * 2 // 3]).warnings[0]

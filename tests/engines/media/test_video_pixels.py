"""A frame's shape and colours."""

import numpy as np
import pytest
from PIL import Image

from engines.media.items import open_frames, open_video
from engines.media.videos import probe
from tests.support.media import ffmpeg, saved, video_of
from tests.support.videos import played, sample

COLOURS = np.array([(200, 30, 30), (30, 200, 30), (30, 30, 200), (10, 10, 10), (128, 128, 128), (245, 245, 245)])
BARS = np.tile(np.repeat(COLOURS, 16, axis=0), (32, 1, 1)).astype(np.uint8)


def bar_colours(frame):
    return frame[16, 8::16].astype(int)


def first_frame(source):
    info = probe(source)
    return sample(source, [0], (info.width, info.height)).frames[0]


@pytest.mark.parametrize("mirror", [[], ["-display_hflip"]])
@pytest.mark.parametrize("degrees", ["0", "90", "180", "270"])
def test_a_turned_or_mirrored_video_reads_as_ffmpeg_shows_it(tmp_path, degrees, mirror):
    frame = np.zeros((64, 96, 3), np.uint8)
    frame[:32, :32] = 255
    Image.fromarray(frame).save(tmp_path / "flat.png")
    tagged = tmp_path / "tagged.mov"
    tagged.write_bytes(
        ffmpeg("-display_rotation", degrees, *mirror, "-i", tmp_path / "flat.png", "-c", "copy", suffix=".mov")
    )
    assert np.array_equal(first_frame(tagged), played(tagged, (64, 96) if degrees in ("90", "270") else (96, 64))[0])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_non_square_pixels_widen_the_image(suffix):
    frame = first_frame(video_of([BARS] * 2, "-vf", "setsar=2", "-c:v", "libx264", "-qp", "1", suffix=suffix))
    assert frame.shape == (32, 192, 3)
    assert bar_colours(frame[:, ::2]) == pytest.approx(COLOURS, abs=3)


def test_non_square_pixels_are_widened_before_they_are_turned(tmp_path):
    (tmp_path / "wide.mp4").write_bytes(video_of([BARS], "-vf", "setsar=2", "-qp", "1"))
    frame = first_frame(ffmpeg("-display_rotation", "90", "-i", tmp_path / "wide.mp4", "-c", "copy"))
    assert frame.shape == (192, 32, 3)
    assert bar_colours(np.rot90(frame, -1)[:, ::2]) == pytest.approx(COLOURS, abs=3)


def test_a_recording_that_turns_is_padded_and_never_stretched():
    wide, tall = np.full((32, 64, 3), 255, np.uint8), np.full((64, 32, 3), 255, np.uint8)
    first, turned = (video_of([frame] * 2, "-c:v", "libx264", "-bf", "0", suffix=".ts") for frame in (wide, tall))
    expected = np.zeros((16, 32))
    expected[:, 12:20] = 255
    for video in (
        open_video(first + turned),
        open_frames([saved(Image.fromarray(f)) for f in (wide, tall)], [0, 1], 2),
    ):
        frames = video.read([0, len(video.times) - 1], (32, 16)).frames[..., 0]
        assert frames[0].min() > 250
        assert frames[1] == pytest.approx(expected, abs=3)

    anamorphic = video_of([tall] * 2, "-vf", "setsar=4", "-c:v", "libx264", "-bf", "0", suffix=".ts")
    assert open_video(first + anamorphic).read([3], (32, 16)).frames.min() > 250


@pytest.mark.parametrize("is_interlaced", [True, False])
def test_only_an_interlaced_video_loses_its_combing(is_interlaced):
    combed = np.zeros((32, 32, 3), np.uint8)
    combed[::2] = 200
    fields = ["-vf", "setfield=tff", "-flags", "+ildct"] * is_interlaced
    lines = first_frame(video_of([combed] * 2, *fields, "-qp", "1"))[4:28, 16, 0]
    assert lines.tolist() == pytest.approx([200, 200 * is_interlaced] * 12, abs=4)


def test_odd_sizes():
    content = video_of([BARS[:31, :95]], "-c:v", "libvpx-vp9", "-lossless", "1", "-pix_fmt", "yuv420p", suffix=".webm")
    assert first_frame(content).shape == (31, 95, 3)
    assert bar_colours(first_frame(content)) == pytest.approx(COLOURS, abs=3)


@pytest.mark.parametrize(("levels", "layout"), [("tv", "yuv420p"), ("pc", "yuv420p"), ("pc", "yuv420p10le")])
@pytest.mark.parametrize("matrix", ["bt470bg", "bt709", "bt2020nc"])
def test_the_colour_matrix_and_range_are_honoured(matrix, levels, layout):
    convert = f"scale=out_color_matrix={matrix}:out_range={levels}:flags=accurate_rnd,format={layout}"
    assert bar_colours(first_frame(video_of([BARS], "-vf", convert, "-qp", "1"))) == pytest.approx(COLOURS, abs=3)


def test_an_untagged_video_reads_as_ffmpeg_shows_it(tmp_path):
    (tmp_path / "video").write_bytes(video_of([BARS], "-pix_fmt", "yuv420p"))
    assert bar_colours(first_frame(tmp_path / "video")) == pytest.approx(
        bar_colours(played(tmp_path / "video")[0]), abs=1
    )


def test_a_matrix_that_ffmpeg_refuses_is_taken_as_bt709():
    options = ["-vf", "scale=out_color_matrix=bt709,format=yuv420p", "-qp", "1"]
    content = video_of([BARS], *options, "-bsf:v", "h264_metadata=matrix_coefficients=10", "-f", "h264")
    assert bar_colours(first_frame(content)) == pytest.approx(COLOURS, abs=3)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_comes_back_as_the_ordinary_image_it_was_made_from(transfer):
    # To linear light with white at 203 nits, on a screen that peaks at 1000.
    convert = (
        "format=gbrpf32le,zscale=tin=bt709:pin=bt709:t=linear:p=bt2020,"
        "colorchannelmixer=rr=0.203:gg=0.203:bb=0.203,"
        f"zscale=t={transfer}:m=bt2020nc:r=tv:npl=1000,format=yuv420p10le"
    )
    colours = bar_colours(first_frame(video_of([BARS], "-vf", convert, "-qp", "1")))
    assert colours[3:5] == pytest.approx(COLOURS[3:5], abs=3)
    assert colours[5] == pytest.approx(COLOURS[5], abs=20)  # White is dimmed to leave room for highlights.
    if transfer == "smpte2084":  # zscale applies HLG's gamma to each channel, so only its greys are BT.2100's.
        assert colours[:3] == pytest.approx(COLOURS[:3], abs=6)


def test_hlg_keeps_its_colours():
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    screen = 0.203 * (BARS / 255) ** 2.4 @ to_bt2020.T
    scene = screen * (screen @ [0.2627, 0.6780, 0.0593])[..., None] ** (1 / 1.2 - 1)
    upper = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    signal = (np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper) * 255).round().astype(np.uint8)
    tag = "scale=out_color_matrix=bt2020nc,format=yuv420p10le,setparams=color_trc=arib-std-b67:color_primaries=bt2020"
    assert bar_colours(first_frame(video_of([signal], "-vf", tag, "-qp", "1")))[:5] == pytest.approx(
        COLOURS[:5], abs=10
    )


def test_what_is_transparent_in_a_gif_is_white():
    pages = [Image.new("RGBA", (32, 32), (0, 0, 0, 0)) for _ in range(2)]
    pages[0].paste("red", (0, 0, 16, 32))
    pages[1].paste("blue", (16, 0, 32, 32))
    content = saved(pages[0], "gif", save_all=True, append_images=pages[1:], duration=100, disposal=2)
    corners = sample(content, [0, 0.1], (16, 16)).frames[:, 0, ::15].tolist()
    assert corners == [[[255, 0, 0], [255, 255, 255]], [[255, 255, 255], [0, 0, 255]]]

import numpy as np
import pytest

from engines.media.clips import probe, sample
from engines.media.errors import BadMedia
from tests.support.media import clip_of, clock_clip, ffmpeg


def shown_times(clip):
    return clip.frames.mean(axis=(1, 2, 3)) / 50


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mp4", []),
        (".mp4", ["-pix_fmt", "yuv420p10le"]),
        (".mp4", ["-movflags", "frag_keyframe+empty_moov"]),
        (".mov", []),
        (".mkv", []),
        (".webm", ["-c:v", "libvpx", "-pix_fmt", "yuv420p", "-live", "1"]),
        (".avi", ["-q:v", "2"]),
        (".ts", ["-c:v", "libx264", "-output_ts_offset", "100"]),
        (".gif", ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse"]),
    ],
)
def test_frames_are_the_ones_on_screen_at_the_chosen_moments(suffix, options):
    content = clock_clip(*options, suffix=suffix)
    info = probe(content)
    clip = sample(content, [0.05, 1.55, 3.95], (48, 32))

    assert (info.width, info.height, info.frame_count, info.seconds) == (96, 64, 40, pytest.approx(4, abs=0.01))
    assert clip.frames.shape == (3, 32, 48, 3)
    assert clip.timestamps == pytest.approx([0, 1.5, 3.9], abs=0.01)
    assert shown_times(clip) == pytest.approx([0, 1.5, 3.9], abs=0.06)


def test_a_variable_frame_rate_keeps_true_times():
    content = clock_clip("-vf", "select='lt(t,1)+not(mod(n,10))'", "-fps_mode", "vfr")
    clip = sample(content, [0.55, 1.2, 1.8, 2.5], (48, 32))
    assert clip.timestamps == pytest.approx([0.5, 1, 2])
    assert shown_times(clip) == pytest.approx([0.5, 1, 2], abs=0.06)


def test_a_single_frame_is_a_clip():
    content = clock_clip(seconds=0.1)
    assert (probe(content).frame_count, sample(content, [0.05], (32, 32)).timestamps) == (1, [0])


@pytest.mark.parametrize("offset", ["0", "500"])
def test_joined_transport_streams_play_one_after_the_other(offset):
    first, second = (clock_clip("-c:v", "libx264", "-output_ts_offset", at, suffix=".ts") for at in ("20", offset))
    assert probe(first + second).seconds == pytest.approx(8, abs=0.01)
    clip = sample(first + second, [3.05, 5.05], (48, 32))
    assert clip.timestamps == pytest.approx([3, 5], abs=0.01)
    assert shown_times(clip) == pytest.approx([3, 1], abs=0.06)


@pytest.mark.parametrize("mirror", [[], ["-display_hflip"]])
@pytest.mark.parametrize("degrees", ["0", "90", "180", "270"])
def test_a_turned_or_mirrored_clip_reads_as_ffmpeg_shows_it(tmp_path, degrees, mirror):
    frame = np.zeros((64, 96, 3), np.uint8)
    frame[:32, :32] = 255
    (tmp_path / "flat.mp4").write_bytes(clip_of([frame] * 2))
    tagged = ffmpeg("-display_rotation", degrees, *mirror, "-i", tmp_path / "flat.mp4", "-c", "copy")
    (tmp_path / "tagged.mp4").write_bytes(tagged)
    baked = ffmpeg("-i", tmp_path / "tagged.mp4")

    assert probe(tagged) == probe(baked)
    size = probe(baked).width, probe(baked).height
    assert np.abs(sample(tagged, [0], size).frames.astype(int) - sample(baked, [0], size).frames).mean() < 2


def test_non_square_pixels_widen_the_picture():
    assert probe(clock_clip("-vf", "setsar=2")).width == 192


def test_what_is_not_a_clip_says_so(tmp_path):
    (tmp_path / "other.ts").write_bytes(clock_clip(suffix=".ts"))
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{tmp_path}/other.ts\n#EXT-X-ENDLIST\n".encode()
    sound_only = ffmpeg("-f", "lavfi", "-i", "sine=d=0.2")
    for content in (b"", b"plain text", clock_clip()[:500], playlist, sound_only):
        with pytest.raises(BadMedia, match="video"):
            probe(content)

"""Which frame is on screen when."""

import io

import av
import numpy as np
import pytest
from PIL import Image

from engines.media.items import open_video
from engines.media.videos import probe
from tests.support.media import ffmpeg, saved
from tests.support.videos import H264, HEVC, SIZE, numbered_video, numbers_in, packet_spans, played, remuxed, sample

OPEN_GOP = f"{H264}:open-gop=1"
VP8 = "-c:v libvpx -pix_fmt yuv420p -g 12 -cpu-used 8"
FORMATS = {
    "mp4": (H264, ".mp4"),
    "open GOP": (OPEN_GOP, ".mp4"),
    "intra refresh": ("-c:v libx264 -pix_fmt yuv420p -x264-params keyint=12:scenecut=0:intra-refresh=1", ".mp4"),
    "10-bit HEVC": (f"{HEVC} -pix_fmt yuv420p10le", ".mov"),
    "AV1": ("-c:v libaom-av1 -usage realtime -cpu-used 8 -g 12 -pix_fmt yuv420p", ".mp4"),
    "fragments with no index": (f"{H264} -movflags frag_keyframe+empty_moov+skip_trailer", ".mp4"),
    "late mp4": (f"{H264} -output_ts_offset 100", ".mp4"),
    "late mkv": (f"{OPEN_GOP} -output_ts_offset 100", ".mkv"),
    "webm with no duration or index": (f"{VP8} -live 1", ".webm"),
    "avi with H.264 B-frames": (OPEN_GOP, ".avi"),
    "avi with MPEG-4 B-frames": ("-bf 2", ".avi"),
    "avi with a palette": ("-c:v rawvideo -pix_fmt pal8", ".avi"),
    "late ts": (f"{OPEN_GOP} -output_ts_offset 100", ".ts"),
    "ts whose clock wraps": (f"{H264} -output_ts_offset 95439", ".ts"),
    "mpg with few times": (H264, ".mpg"),
    "flv": (H264, ".flv"),
    "raw H.264": (OPEN_GOP, ".h264"),
    "raw HEVC": (HEVC, ".hevc"),
    "raw MPEG-4": ("-c:v mpeg4 -f m4v", ".m4v"),
    "ivf": (VP8, ".ivf"),
    "y4m": ("-pix_fmt yuv420p", ".y4m"),
    "gif": ("", ".gif"),
    "apng": ("", ".apng"),
}


def assert_shows(source, numbers, times=None, seconds=None):
    """Read straight through, and also by jumping to single frames."""
    times = np.arange(len(numbers)) / 10 if times is None else np.array(times)
    info = probe(source)
    assert info.times.dtype == np.float64
    assert info.times == pytest.approx(times)
    assert info.seconds == pytest.approx(seconds or times[-1] + 0.1)

    whole = sample(source, info.times, SIZE)
    assert numbers_in(whole.frames) == list(numbers)
    assert whole.timestamps == list(info.times)
    for chosen in (slice(-1, None), slice(-10, -8), slice(-22, -18), slice(1, None, 37)):
        part = sample(source, info.times[chosen], SIZE)
        assert part.timestamps == whole.timestamps[chosen]
        assert np.array_equal(part.frames, whole.frames[chosen])


@pytest.fixture
def on_disk(tmp_path):
    def write(content):
        (tmp_path / "video").write_bytes(content)
        return tmp_path / "video"

    return write


@pytest.mark.parametrize("name", FORMATS)
def test_every_frame_has_its_true_time(name, on_disk):
    path = on_disk(numbered_video(*FORMATS[name]))
    assert (probe(path).width, probe(path).height) == SIZE
    assert_shows(path, range(80))
    assert not open_video(path).warnings


def test_motion_jpeg_has_no_clock_and_plays_at_25_fps():
    assert_shows(numbered_video("", ".mjpeg", fps=25), range(80), np.arange(80) / 25, 3.2)


def test_each_moment_gets_one_frame():
    video = sample(numbered_video(), [-1, 0, 0.05, 0.05, 0.198, 0.2, 7.95, 100], (192, 48))
    assert (video.frames.shape, video.frames.dtype) == ((8, 48, 192, 3), np.uint8)
    assert numbers_in(video.frames) == [0, 0, 0, 0, 1, 2, 79, 79]
    assert video.timestamps == [0, 0, 0, 0, 0.1, 0.2, 7.9, 7.9]
    with pytest.raises(ValueError, match="must not fall"):
        sample(numbered_video(), [1, 0], SIZE)


@pytest.mark.parametrize(("fps", "rate"), [(30, 30), ("30000/1001", 30000 / 1001), (1000, 1000)])
def test_times_rounded_to_milliseconds_still_give_their_frame(fps, rate):
    content = numbered_video(f"{H264} -output_ts_offset 1.01", ".mkv", fps=fps)
    assert numbers_in(sample(content, np.arange(80) / rate, SIZE).frames) == list(range(80))


@pytest.mark.parametrize(("codec", "suffix"), [(H264, ".mp4"), (H264, ".ts"), (VP8, ".webm"), ("", ".avi")])
def test_a_rate_that_drops_from_30_to_2_fps_keeps_true_times(codec, suffix):
    content = numbered_video(f"{codec} -vf select='lt(t,2)+not(mod(n,15))' -fps_mode vfr", suffix, count=121, fps=30)
    video = sample(content, [1.01, 2.4, 2.6, 3.9, 4], SIZE)
    assert numbers_in(video.frames) == [30, 60, 75, 105, 120]
    assert video.timestamps == pytest.approx([1, 2, 2.5, 3.5, 4])
    assert len(probe(content).times) == 65


def test_the_last_frame_lasts_as_long_as_it_says():
    pages = [Image.new("L", (8, 8), level) for level in (0, 100, 200)]
    gif = saved(pages[0], "gif", save_all=True, append_images=pages[1:], duration=[0, 500, 2000])
    assert (list(probe(gif).times), probe(gif).seconds) == ([0, 0.1, 0.6], 2.6)
    assert sample(gif, [0.05, 0.59, 2.5], (1, 1)).frames[:, 0, 0, 0].tolist() == [0, 100, 200]

    def hold_the_last(number, packet):
        packet.duration *= 20 if number == 79 else 1
        return True

    assert probe(remuxed(numbered_video(f"{H264}:bframes=0"), "mp4", hold_the_last)).seconds == pytest.approx(9.9)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_single_frame_is_a_video(suffix):
    content = numbered_video(H264, suffix, count=1, first=5)
    video = sample(content, [0, 0.05], SIZE)
    assert (list(probe(content).times), video.timestamps, numbers_in(video.frames)) == ([0], [0, 0], [5, 5])
    assert 0 < probe(content).seconds <= 0.1


@pytest.mark.parametrize("offset", [0, 20, 5000])
def test_joined_transport_streams_play_one_after_the_other(offset, on_disk):
    first = numbered_video(f"{H264} -output_ts_offset 20", ".ts", count=40)
    second = numbered_video(f"{H264}:bframes=0 -output_ts_offset {offset}", ".ts", count=40, first=40)
    assert_shows(on_disk(first + second), range(80))
    assert "clock jumps at 4.0 s" in "".join(open_video(first + second).warnings)


def test_a_gap_in_the_signal_keeps_its_length_and_is_reported(on_disk):
    def lose_the_signal(number, packet):
        if number >= 36:
            packet.pts, packet.dts = (time + round(20 / packet.time_base) for time in (packet.pts, packet.dts))
        return True

    for file_format in ("mpegts", "matroska"):
        path = on_disk(remuxed(numbered_video(), file_format, lose_the_signal))
        assert_shows(path, range(80), [number / 10 + 20 * (number >= 36) for number in range(80)])
        assert open_video(path).warnings == ["it has a gap, with no frames between 3.5 s and 23.6 s."]


def test_a_time_that_jumps_away_and_back_is_no_gap():
    def piece(first, count, offset):
        return numbered_video(f"{H264}:bframes=0 -output_ts_offset {offset}", ".ts", count=count, first=first)

    assert_shows(piece(0, 39, 20) + piece(39, 1, 500) + piece(40, 40, 24), range(80))


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_invisible_frames_are_not_frames(codec, tmp_path, on_disk):
    grain = "testsrc2=s=128x32:r=24,trim=end_frame=1,loop=29:1,setpts=N/24/TB,noise=alls=12:allf=t,crop=96:32:n:0"
    options = f"-f lavfi -i {grain} -c:v {codec} -b:v 60k -auto-alt-ref 1 -lag-in-frames 16 -enc_time_base 1/1000"
    for number in "12":
        content = ffmpeg(*options.split(), "-pass", number, "-passlogfile", tmp_path / "log", suffix=".webm")
    path = on_disk(content if codec == "libvpx" else without_superframes(content))
    video = open_video(path)
    whole = video.read(range(30), SIZE)
    assert len(video.info.index.sizes) > len(video.times) == 30
    assert whole.timestamps == pytest.approx(np.arange(30) / 24, abs=0.002)
    assert np.abs(whole.frames - played(path).astype(int)).max() <= 1


def without_superframes(webm):
    """Each invisible frame in a packet of its own, as early encoders wrote it. The WebM muxer would join them again."""
    buffer = io.BytesIO()
    with av.open(io.BytesIO(webm)) as source, av.open(buffer, "w", "avi") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.time_base, stream.codec_context.codec_tag = source.streams.video[0].time_base, "VP90"
        split = av.BitStreamFilterContext("vp9_superframe_split", source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            time, base, frames = packet.pts, packet.time_base, split.filter(packet)
            for early, frame in zip(range(len(frames) - 1, -1, -1), frames, strict=True):
                frame.stream, frame.time_base, frame.pts, frame.dts = stream, base, time - early, time - early
                target.mux(frame)
    return buffer.getvalue()


def test_a_resolution_that_changes_is_scaled_to_one_size(on_disk):
    first = numbered_video(f"{H264} -output_ts_offset 20", ".ts", count=40)
    path = on_disk(first + numbered_video(f"{H264} -s 192x64", ".ts", count=40, first=40))
    assert (probe(path).width, probe(path).height) == SIZE
    assert_shows(path, range(80))


@pytest.mark.parametrize("start", ["1.5", "1.55"])
def test_an_edit_list_hides_what_it_cuts(start, on_disk):
    path = on_disk(ffmpeg("-ss", start, "-i", on_disk(numbered_video()), "-c", "copy"))
    shown = numbers_in(played(path))
    assert shown[0] in (15, 16)
    assert_shows(path, shown, seconds=probe(path).seconds)
    assert probe(path).seconds == pytest.approx(len(shown) / 10, abs=0.051)


@pytest.mark.parametrize("name", ["late ts", "late mkv"])
def test_a_stream_that_starts_between_key_frames_starts_at_the_first_whole_frame(name, on_disk):
    content = numbered_video(*FORMATS[name])
    path = on_disk(remuxed(content, "mpegts" if name == "late ts" else "matroska", lambda number, _: number > 4))
    assert numbers_in(played(path)) == list(range(12, 80))
    assert_shows(path, range(12, 80))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_time_starts_at_the_first_frame_though_the_sound_starts_earlier(suffix, on_disk):
    sources = ["-f", "lavfi", "-i", "sine=d=3:r=8000", "-itsoffset", "2", "-i", on_disk(numbered_video())]
    assert_shows(on_disk(ffmpeg(*sources, "-c:v", "copy", suffix=suffix)), range(80))


def test_an_mp4_that_gives_b_frames_no_times_of_their_own(on_disk):
    def in_file_order(number, packet):
        packet.pts = packet.dts = number * packet.duration
        return True

    assert_shows(on_disk(remuxed(numbered_video(), "mp4", in_file_order)), range(80))


@pytest.mark.parametrize("codec", [H264, "-c:v mpeg4"])
def test_frames_that_are_falsely_marked_as_key_frames(codec, on_disk):
    assert_shows(on_disk(numbered_video(codec).replace(b"stss", b"free")), range(80))


@pytest.mark.parametrize(
    ("options", "suffix"), [(f"{H264} -movflags +faststart", ".mp4"), FORMATS["late mkv"], FORMATS["late ts"]]
)
def test_a_file_that_is_cut_off_is_read_as_far_as_it_goes(options, suffix):
    whole = numbered_video(options, suffix)
    content = whole[: len(whole) * 5 // 6]
    info = probe(content)
    video = sample(content, info.times, SIZE)
    assert 4 < info.seconds < 7.5
    assert info.index.is_cut_off == (suffix == ".mp4")
    assert video.timestamps[:40] == pytest.approx(np.arange(40) / 10)
    assert numbers_in(video.frames)[:-4] == [round(time * 10) for time in video.timestamps[:-4]]


@pytest.mark.parametrize(("codec", "filler"), [(H264, b"\xff"), ("-c:v mpeg4", b"\0"), ("-c:v png", b"\0")])
def test_a_damaged_packet_leaves_the_frame_before_on_screen(codec, filler, on_disk):
    content = bytearray(numbered_video(codec))
    for span in [packet_spans(content)[number] for number in (15, 48, 78)]:
        content[span] = filler * (span.stop - span.start)
    path = on_disk(content)

    whole = sample(path, probe(path).times, SIZE)
    assert len(whole.frames) == 80
    assert 48 not in np.round(np.array(whole.timestamps) * 10)
    assert whole.timestamps[48] == 4.7
    for intact in (slice(0, 12), slice(24, 48), slice(60, 72)):
        assert numbers_in(whole.frames[intact]) == list(range(80))[intact]
    assert whole.timestamps[-1] == 7.9
    for number in (48, 50, 79):
        assert np.array_equal(sample(path, [number / 10], SIZE).frames[0], whole.frames[number])


def test_damage_that_the_decoder_reports_as_another_kind_of_error():
    content = bytearray(numbered_video("-c:v mjpeg", ".mov"))
    bit_depth = content.index(b"\xff\xc0", packet_spans(content)[5].start) + 4
    content[bit_depth + 5] = 2  # Two colour components: "not implemented", not "invalid data".
    video = sample(bytes(content), [0.4, 0.5, 0.6], SIZE)
    assert (numbers_in(video.frames), video.timestamps) == ([4, 4, 6], [0.4, 0.4, 0.6])


def test_a_damaged_start_does_not_shift_later_times():
    content = bytearray(numbered_video())
    span = packet_spans(content)[0]
    content[span] = bytes(span.stop - span.start)
    video = sample(bytes(content), [0, 5], SIZE)
    assert (probe(bytes(content)).seconds, numbers_in(video.frames), video.timestamps) == (8, [12, 50], [1.2, 5])


def test_the_delay_of_xvid_b_frames_is_no_pause():
    content = numbered_video("-c:v libxvid -bf 2", ".avi")
    assert numbers_in(sample(content, [0, 0.1, 0.2, 7], SIZE).frames) == [0, 1, 2, 70]


@pytest.mark.parametrize("milliseconds", [3050, 30_000])
def test_one_wrong_time_neither_freezes_nor_lengthens_the_video(milliseconds):
    def postpone_one(number, packet):
        packet.pts += milliseconds if number == 5 else 0
        packet.dts = number
        return True

    content = remuxed(numbered_video(f"{VP8} -live 1", ".webm"), "webm", postpone_one)
    assert numbers_in(sample(content, [0.4, 0.6, 2], SIZE).frames) == [4, 6, 20]
    assert probe(content).times[-1] == 7.9

"""Work and memory follow the frames kept."""

import os
import tracemalloc

import numpy as np
import pytest

from engines.media.containers import Track
from engines.media.videos import CACHED_FILES, probe
from tests.support.media import ffmpeg
from tests.support.videos import H264, SIZE, counting, numbered_video, numbers_in, sample

COUNT = 1200
# A group of frames, the margin for streams without times, and what up to 16 decoder threads read ahead.
PACKETS_PER_JUMP = 12 + 32 + 24


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "video"
    path.write_bytes(numbered_video(f"{H264} -preset ultrafast", count=COUNT))
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".h264"])
def test_a_late_window_costs_no_more_than_an_early_one(long_video, tmp_path, suffix):
    path = tmp_path / "video"
    path.write_bytes(ffmpeg("-i", long_video, "-c", "copy", suffix=suffix))
    with counting() as decoded:
        assert len(probe(path).times) == COUNT
    assert len(decoded) < 12

    for first in (50, 1100):
        with counting() as decoded, counting(Track, "packets") as read:
            video = sample(path, np.arange(first, first + 10) / 10, SIZE)
        assert numbers_in(video.frames) == list(range(first, first + 10))
        assert len(decoded) <= len(read) < 10 + 2 * PACKETS_PER_JUMP


def test_the_stretches_between_moments_are_not_decoded(long_video):
    probe(long_video)
    with counting() as decoded:
        assert numbers_in(sample(long_video, [5, 60, 119], SIZE).frames) == [50, 600, 1190]
    assert len(decoded) < 3 * PACKETS_PER_JUMP


def test_a_format_that_cannot_seek_is_skipped_through_without_decoding(long_video):
    content = ffmpeg("-i", long_video, "-c", "copy", "-bsf:v", "h264_mp4toannexb", suffix=".mpg")
    with counting() as decoded:
        assert numbers_in(sample(content, [110], SIZE).frames) == [1100]
    assert len(decoded) < 2 * PACKETS_PER_JUMP


def test_memory_holds_the_kept_frames_once_and_never_the_file(tmp_path):
    path = tmp_path / "video"
    path.write_bytes(numbered_video("-c:v rawvideo -pix_fmt bgr24", ".avi", count=COUNT))
    tracemalloc.start()
    try:
        video = sample(path, range(120), SIZE)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * video.frames.nbytes < path.stat().st_size / 5


def test_a_file_is_measured_once_until_it_changes_or_others_push_it_out(tmp_path):
    path = tmp_path / "video"
    path.write_bytes(numbered_video(count=2))
    assert probe(path) is probe(path)
    path.write_bytes(numbered_video(count=3))
    info = probe(path)
    assert len(info.times) == 3

    os.utime(path, (0, 0))
    assert probe(path) is not info
    info = probe(path)
    for number in range(CACHED_FILES):
        (tmp_path / str(number)).write_bytes(numbered_video(count=2))
        probe(tmp_path / str(number))
    assert probe(path) is not info


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_skipping_frames_that_none_is_built_on_changes_no_pixel(suffix):
    video = ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc2=s=96x64:r=10:d=12",
        "-c:v",
        "libx264",
        "-x264opts",
        "b-adapt=0:keyint=50",
        suffix=suffix,
    )
    times = probe(video).times
    everything = sample(video, times, (96, 64)).frames
    for first in range(4):
        with counting(generator="_images") as decoded:
            some = sample(video, times[first::7], (96, 64)).frames
        assert np.array_equal(some, everything[first::7])
        assert len(decoded) < 90

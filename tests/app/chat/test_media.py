"""What the model is shown, and what the reply says of it."""

import base64

import pytest

from tests.support.gateway import chunks_of, error_of
from tests.support.media import data_url, disc, ffmpeg, part, saved, text
from tests.support.videos import numbered_video

VIDEO = data_url(numbered_video())  # 8 s at 10 fps.
FRAMES = [saved(disc(colour, (64, 64)), "jpeg") for colour in ("red", "green", "blue")]
JPEG_FRAMES = "data:video/jpeg;base64," + ",".join(base64.b64encode(frame).decode() for frame in FRAMES)
PLACES = {
    "top": lambda options: ({}, options),
    "processor": lambda options: ({}, {"mm_processor_kwargs": options | {"do_sample_frames": True}}),
    "io": lambda options: ({}, {"media_io_kwargs": {"video": options}}),
    "part": lambda options: (options, {}),
    "url": lambda options: ({"video_url": {"url": VIDEO} | options}, {}),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({"fps": 0.5}, [0, 20, 40, 60]),
        ({"fps": [1], "video_start": 2, "video_end": 5}, [20, 30, 40]),
        ({"fps": "2", "start": "6s", "end": "1:00"}, [60, 65, 70, 75]),
        ({"num_frames": 3}, [0, 39, 79]),
        ({"nframes": 2, "end": 1}, [0, 9]),
        ({"max_frames": 3}, [0, 39, 79]),
        ({"fps": 0.1, "min_frames": 3}, [0, 39, 79]),
    ],
)
def test_frame_options_choose_the_frames_wherever_they_stand(gateway, place, options, numbers):
    in_part, fields = PLACES[place](options)
    reply = gateway.answer([part("video", VIDEO) | in_part], **fields)
    assert reply["seen"][0]["numbers"] == numbers
    assert reply["media"][0]["timestamps"] == reply["seen"][0]["timestamps"] == [number / 10 for number in numbers]


@pytest.mark.parametrize(
    ("fields", "side"),
    [
        ({}, 1024),
        ({"max_pixels": 128 * 128}, 128),
        ({"total_pixels": 256 * 256}, 256),
        ({"min_pixels": 1280 * 1280}, 1280),
        ({"mm_processor_kwargs": {"size": {"shortest_edge": 4096, "longest_edge": 320 * 320}}}, 320),
        ({"resized_width": 96, "resized_height": 96}, 96),
    ],
)
def test_pixel_options_are_honoured(gateway, fields, side):
    assert gateway.answer([part("image", saved(disc("red", (1024, 1024))))], **fields)["seen"] == [[side, side]]


def test_a_part_s_options_win_over_the_request_s(gateway):
    low = {"type": "image_url", "image_url": {"url": data_url(saved(disc("red", (1024, 1024)))), "detail": "low"}}
    reply = gateway.answer([low, part("video", VIDEO) | {"num_frames": 2}, {"type": "video", "video": VIDEO}], fps=1)
    assert [(item["width"], item["frames"]) for item in reply["media"]] == [(512, 1), (96, 2), (96, 8)]


@pytest.mark.parametrize(
    ("video", "fields", "times"),
    [
        ({"type": "video", "video": list(map(data_url, FRAMES)), "fps": 2}, {}, [0, 0.5, 1]),
        ({"type": "video_url", "video_url": JPEG_FRAMES}, {"fps": 1}, [0, 1, 2]),
        (
            part("video", JPEG_FRAMES),
            {"media_io_kwargs": {"video": {"fps": 1000, "frames_indices": [0, 5, 9]}}},
            [0, 0.005, 0.009],
        ),
        (part("video", JPEG_FRAMES), {"media_io_kwargs": {"video": {"fps": 10, "total_num_frames": 21}}}, [0, 1, 2]),
        (
            part("video", JPEG_FRAMES),
            {"media_io_kwargs": {"video": {"fps": 10, "frames_indices": [5, 6, 30]}}},
            [0.5, 0.6, 3],
        ),
    ],
)
def test_a_list_of_frames_is_a_video(gateway, video, fields, times):
    reply = gateway.answer([video], **fields)
    assert (reply["media"][0]["type"], reply["seen"][0]["timestamps"], reply["warnings"]) == ("video", times, [])


def test_the_rate_of_a_list_s_source_is_not_asked_of_other_videos(gateway):
    listing = {"video": {"fps": 30, "frames_indices": [0, 1, 2]}}
    assert (
        gateway.answer([part("video", JPEG_FRAMES), part("video", VIDEO)], media_io_kwargs=listing)["media"][1][
            "frames"
        ]
        == 32
    )


def test_frames_of_unknown_spacing_earn_a_warning(gateway):
    assert "taken to be 0.25 s apart" in gateway.answer([part("video", JPEG_FRAMES)])["warnings"][0]


def test_source_fps_times_a_raw_stream_whatever_was_cached_before(gateway):
    raw = part("video", numbered_video("", ".mjpeg", count=20))
    assumed = gateway.answer([raw], num_frames=2)
    assert assumed["media"][0]["timestamps"] == [0, 0.76]
    assert "25 fps was assumed. Send source_fps" in assumed["warnings"][0]
    for rate, last in ((10, 1.9), ("20 fps", 0.95)):
        reply = gateway.answer([raw | {"source_fps": rate}], num_frames=2)
        assert (reply["seen"][0]["numbers"], reply["seen"][0]["timestamps"]) == ([0, 19], [0, last])
        assert reply["warnings"] == []
    assert "records its own times" in gateway.answer([part("video", VIDEO)], source_fps=5)["warnings"][0]
    error_of(gateway.chat([part("image", FRAMES[0]) | {"source_fps": 5}]), 400, "messages[0].content[0].source_fps")


def test_a_video_in_an_image_part_is_a_video(gateway):
    recording = VIDEO.replace("application/octet-stream", "video/webm;codecs=vp8,opus")
    reply = gateway.answer([part("image", recording) | {"fps": 0.5}, part("image", JPEG_FRAMES)], fps=1)
    assert [(item["type"], item["frames"]) for item in reply["media"]] == [("video", 4), ("video", 3)]
    assert reply["seen"][0]["numbers"] == [0, 20, 40, 60]


def test_an_animated_webp_is_a_video_also_when_it_is_asked_about_again(gateway):
    webp = part("video", numbered_video("-c:v libwebp_anim", ".webp", count=20))
    assert [gateway.answer([webp], fps=fps)["seen"][0]["numbers"] for fps in (1, 2)] == [[0, 10], [0, 5, 10, 15]]


def test_the_report_comes_whole_or_in_one_chunk(gateway):
    content = [part("image", FRAMES[0]), text("say hi"), part("video", VIDEO) | {"max_frames": 2}]
    image, video = media = gateway.answer(content)["media"]
    assert image == {
        **{"type": "image", "width": 64, "height": 64, "frames": 1, "timestamps": [0], "tokens": 4},
        **{"reduced": {}, "warnings": []},
    }
    assert video["reduced"] == {"frames": {"from": 32, "to": 2, "by": "max_frames"}}
    assert [chunk["media"] for chunk in chunks_of(gateway.chat(content, stream=True)) if "media" in chunk] == [media]
    assert gateway.answer()["media"] == []


def test_sparse_frames_earn_a_warning_that_points_to_windows(gateway):
    long_video = ffmpeg("-f", "lavfi", "-i", "color=s=320x256:r=2:d=600", "-preset", "ultrafast")
    (warning,) = gateway.answer([part("video", long_video)])["warnings"]
    assert warning.startswith("messages[0].content[0].video_url: the frames are sparse")
    assert "ask --window" in warning
    assert gateway.answer([part("video", long_video)], start=300, end=310)["warnings"] == []


def test_the_media_of_every_turn_shares_the_context_and_max_tokens_gets_the_rest(gateway):
    turns = [
        {"role": "user", "content": [part("image", saved(disc(colour, (2000, 2000))))]} for colour in ("red", "blue")
    ]
    reply = gateway.answer(messages=[turns[0], {"role": "assistant", "content": "Red."}, turns[1]], max_tokens=4096)
    tokens = [item["tokens"] for item in reply["media"]]
    assert min(tokens) > 1400
    assert reply["request"]["max_tokens"] == 4096 - sum(tokens) - 34
    assert "max_tokens was lowered from 4096" in reply["warnings"][0]


def test_a_frame_rate_that_is_assumed_earns_a_warning(gateway):
    assert "25 fps was assumed" in gateway.answer([part("video", b"".join(FRAMES))])["warnings"][0]
    assert gateway.answer([part("video", numbered_video("-c:v mjpeg", ".mov"))])["warnings"] == []


def test_timestamps_adds_the_strip_and_says_what_it_is(gateway):
    reply = gateway.answer([part("video", VIDEO)], timestamps=True)
    assert reply["seen"][0]["shape"][1:3] == [64, 96]
    assert "shows its time" in reply["request"]["messages"][0]["content"]
    assert "no effect" in gateway.answer(timestamps=True)["warnings"][0]


@pytest.mark.parametrize(
    ("content", "fields", "param", "cause"),
    [
        ([part("video", VIDEO)], {"start": 9}, "messages[0].content[0].video_url", "video of 8 s"),
        ([part("video", VIDEO)], {"start": 3, "end": 2}, "end", "not after start"),
        ([part("video", VIDEO)], {"min_pixels": 9, "max_pixels": 8}, "min_pixels", "above max_pixels"),
        ([part("video", VIDEO)], {"resized_width": 64}, "resized_height", "together"),
        (
            [part("video", VIDEO)],
            {"media_io_kwargs": {"video": {"duration": 3}}},
            "media_io_kwargs.video.duration",
            "list",
        ),
        ([part("video", VIDEO)] * 5, {}, "messages", "served for 4"),
        ([part("image", FRAMES[0]) | {"fps": 1}], {}, "messages[0].content[0].fps", "no effect"),
        (
            [{"type": "video", "video": [data_url(FRAMES[0]), data_url(b"x")]}],
            {},
            "messages[0].content[0].video",
            "frame 1",
        ),
        ([part("video", b"plain text")], {}, "messages[0].content[0].video_url", "not a"),
        ("x" * 5000, {}, "messages", "5010 tokens"),
    ],
)
def test_a_mistake_names_the_field_and_the_cause(gateway, content, fields, param, cause):
    assert cause in error_of(gateway.chat(content, **fields), 400, param)["message"]

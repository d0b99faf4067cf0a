"""What cannot be read gets its cause and a remedy, and a file's name never counts."""

import pytest
from PIL import Image

from engines.base.errors import BadMedia
from engines.media.images import probe_image, read_image
from engines.media.videos import probe
from tests.support.media import ffmpeg, saved
from tests.support.videos import H264, SIZE, numbered_video, numbers_in, packet_spans, sample

RED = Image.new("RGB", (32, 32), "red")
SOUND = ("-f", "lavfi", "-i", "sine=d=0.1")
COVER = ("-f", "lavfi", "-i", "color=s=16x16:d=0.04", "-map", "0", "-map", "1", "-c:v", "png")
HEIC_HEADER = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def blanked():
    content = bytearray(numbered_video(count=2))
    for span in packet_spans(content):
        content[span] = bytes(span.stop - span.start)
    return bytes(content)


NOT_VIDEOS = {
    "empty": (lambda: b"", "is empty"),
    "text": (lambda: b"<html>Not found</html>", "not a video. Send MP4"),
    "no index": (lambda: numbered_video()[:1500], "no readable index"),
    "half a header": (lambda: numbered_video(H264, ".mkv")[:60], "cut off"),
    "no frames": (blanked, "no frame of this video"),
    "unknown codec": (lambda: numbered_video("", ".avi", count=2).replace(b"FMP4", b"ZZZZ"), "codec is not supported"),
    "huge frames": (lambda: b"GIF89a\x28\x23\x28\x23" + saved(RED, "gif")[10:], "80,000,000 pixels"),
    "wav": (lambda: ffmpeg(*SOUND, suffix=".wav"), "sound but no video"),
    "sound in mp4": (lambda: ffmpeg(*SOUND), "sound but no video"),
    "mp3 with a cover": (lambda: ffmpeg(*SOUND, *COVER, suffix=".mp3"), "sound but no video"),
    "mp4 with a cover": (lambda: ffmpeg(*SOUND, *COVER, "-disposition:v", "attached_pic"), "sound but no video"),
    "jpeg with a second image": (lambda: saved(RED, "mpo", save_all=True, append_images=[RED]), "image, not a"),
    "heic": (lambda: HEIC_HEADER, "image, not a video"),
    **{
        name: (lambda name=name: saved(RED, name), "image, not a video. Send it as an image")
        for name in ("jpeg", "png", "webp", "bmp", "tiff", "avif")
    },
}
NOT_IMAGES = {
    "empty": (lambda: b"", "is empty"),
    "text": (lambda: b"<html>Not found</html>", "not an image. Send one of"),
    "sound": (lambda: ffmpeg(*SOUND, suffix=".wav"), "sound, not an image"),
    "heic": (lambda: HEIC_HEADER, "damaged or cut off"),
    "half a header": (lambda: saved(RED)[:20], "damaged"),
    "huge": (lambda: b"GIF89a\x28\x23\x28\x23" + saved(RED, "gif")[10:], "Scale it down"),
    **{
        suffix: (lambda suffix=suffix: numbered_video(H264, suffix), "video, not an image")
        for suffix in (".mp4", ".mkv", ".avi", ".ts")
    },
}


@pytest.mark.parametrize("name", NOT_VIDEOS)
def test_what_is_not_a_video_says_what_it_is(name):
    make, message = NOT_VIDEOS[name]
    content = make()
    with pytest.raises(BadMedia, match=message):
        probe(content)
    with pytest.raises(BadMedia, match=message):
        sample(content, [0], SIZE)


@pytest.mark.parametrize("name", NOT_IMAGES)
def test_what_is_not_an_image_says_what_it_is(name):
    make, message = NOT_IMAGES[name]
    content = make()
    for read in (probe_image, read_image):
        with pytest.raises(BadMedia, match=message):
            read(content)


@pytest.mark.parametrize("read", [probe, probe_image, read_image])
def test_a_path_that_is_no_file(tmp_path, read):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(BadMedia, match="Check the path"):
            read(path)


def test_a_list_of_other_files_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.ts").write_bytes(numbered_video(H264, ".ts"))
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\nother.ts\n#EXT-X-ENDLIST\n")
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile other.ts\n")
    for name in ("list.m3u8", "list.ffconcat"):
        with pytest.raises(BadMedia, match="not a video"):
            probe(tmp_path / name)


@pytest.mark.parametrize("name", ["a.m3u8", "a%03d.png", "concat:a|b", "a.mp3"])
def test_a_file_is_told_by_its_content(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(numbered_video(H264, ".ts"))
    assert numbers_in(sample(path, [5], SIZE).frames) == [50]
    path.write_bytes(saved(RED, "bmp"))
    assert read_image(path).getpixel((0, 0)) == (255, 0, 0)

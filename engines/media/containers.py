"""Opens a file's video track and reads its packets, or says why it cannot."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from engines.base.errors import BadMedia
from engines.media.source import MAX_PIXELS, TOO_LARGE, FileType, Source, file_type, open_source

# No playlists or concat scripts: they would make FFmpeg open other files.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,gif,apng,flv,ogg,asf,h264,hevc,mjpeg,jpeg_pipe"
MAX_READ_ERRORS_IN_A_ROW = 100

IS_AN_IMAGE = "this is an image, not a video. Send it as an image."
ONLY_SOUND = "this file has sound but no video. Send a file with a video track."
NO_FRAMES = (
    f"no frame of this video can be decoded: it is damaged, cut off, encrypted or over {MAX_PIXELS:,} pixels a frame. "
    "Encode it again and resend it."
)
REFUSALS = {
    FileType.EMPTY: "the file is empty. Check the upload, and send the video again.",
    FileType.HEIC: "this is a HEIC image, not a video. Save it as JPEG and send it as an image.",
    FileType.JPEG: IS_AN_IMAGE,
    FileType.WEBP: "this is a WebP image, not a video. Send it as an image, or convert an animation to MP4 or GIF.",
    FileType.IMAGE: IS_AN_IMAGE,
    FileType.SOUND: ONLY_SOUND,
    FileType.MP4: (
        "this MP4 or MOV video has no readable index, as when a recording or an upload is cut off. "
        "Send the whole file, or export it again."
    ),
    FileType.VIDEO: "this video's header is damaged or cut off. Send the whole file, or export it again.",
    FileType.UNKNOWN: "this is not a video. Send MP4, MOV, MKV, WebM, AVI, TS or GIF.",
}


@dataclass(frozen=True)
class Track:
    container: InputContainer
    stream: av.VideoStream

    @property
    def format(self) -> str:
        return self.container.format.name.partition(",")[0]

    def packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        """From the current position, past any damage."""
        errors = 0
        while errors < MAX_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self.container.demux(self.stream):
                    if packet.size:
                        errors = 0
                        yield packet
                return
            except av.FFmpegError:
                errors += 1
            except IndexError:  # PyAV's way to end a file in which new tracks turned up.
                return


@contextmanager
def open_track(source: Source) -> Iterator[Track]:
    kind = file_type(source)
    with ExitStack() as stack:
        try:
            container = av.open(
                stack.enter_context(open_source(source)),
                "r",
                options={"max_pixels": str(MAX_PIXELS)},
                container_options={"format_whitelist": CONTAINERS},
                metadata_errors="ignore",
            )
        except (av.FFmpegError, ValueError, OSError) as error:
            raise BadMedia(REFUSALS[kind]) from error
        stack.enter_context(container)
        # HEIC and AVIF images are MP4 inside, so they open.
        if kind in (FileType.HEIC, FileType.IMAGE) and container.format.name != "apng":
            raise BadMedia(REFUSALS[kind])
        stream = _main_video(container, kind)
        for other in container.streams:
            if other is not stream:
                other.discard = Discard.all
        yield Track(container, stream)


def _main_video(container: InputContainer, kind: FileType) -> av.VideoStream:
    moving = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not moving:
        raise BadMedia(ONLY_SOUND if container.streams.audio else REFUSALS[kind])
    readable = [stream for stream in moving if stream.codec_context is not None]
    if not readable:
        raise BadMedia("this video's codec is not supported. Encode it as H.264, HEVC, VP9 or AV1.")
    best = container.streams.best("video")
    stream = next((stream for stream in readable if stream is best), readable[0])
    if stream.width * stream.height > MAX_PIXELS:
        raise BadMedia(TOO_LARGE)
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    return stream
